"""Where each stored element lies in its logical weight.

An element has three coordinates: `row` and `column`, which are the generator's counter, and `out`,
its output within its group and block. Each is a sum of one term for each stored axis, and each
axis falls into a few runs along which that term is linear. A region is a cut through the runs.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from initium._spec.geometry import Geometry

Vector = tuple[int, ...]
COORDINATES = ("row", "column", "out")
_ZERO = (0, 0, 0)


class Run(NamedTuple):
    """Positions on one axis, with what they add to the part's number and to the coordinates."""

    at: range
    part: int
    start: Vector
    step: Vector


class Box(NamedTuple):
    """One run from every axis: a strided box that lies within one part."""

    part: int
    start: Vector
    runs: tuple[Run, ...]


def runs(geometry: Geometry, region: tuple[range, ...], by_group: bool) -> list[list[Run]]:
    """The runs of each axis of a non-empty region. `out` is right only with `by_group`."""
    return [
        [cut for run in _axis_runs(geometry, axis, by_group) if (cut := _cut(run, kept))]
        for axis, kept in enumerate(region)
    ]


def boxes(geometry: Geometry, axes: list[list[Run]]) -> Iterator[Box]:
    for combination in itertools.product(*axes):
        part = sum(run.part for run in combination)
        starts = [(geometry.parts[part].first_row, 0, 0), *(run.start for run in combination)]
        yield Box(part, tuple(map(sum, zip(*starts, strict=True))), combination)


def _axis_runs(geometry: Geometry, axis: int, by_group: bool) -> list[Run]:
    layout, role, size = geometry.layout, geometry.roles[axis], geometry.shape[axis]
    weight = geometry.weights[0]
    if axis in geometry.part_axes:
        later = math.prod(geometry.shape[other] for other in geometry.part_axes if other > axis)
        parts = later * len(geometry.blocks)
        return [Run(range(i, i + 1), i * parts, _ZERO, _ZERO) for i in range(size)]

    peers = geometry.axes(role)
    unit = math.prod(geometry.shape[other] for other in peers if other > axis)
    step = {
        "batch": (unit * layout.groups * geometry.rows_per_matrix(weight), 0, 0),
        "out": (unit, 0, unit),
        "in": (0, unit * weight.taps, 0),
        "kernel": (0, unit, 0),
    }[role]
    if role == "kernel" and layout.flipped:
        return [Run(range(size), 0, _times(step, size - 1), _times(step, -1))]
    if axis == peers[0] and role == "out" and layout.blocks is not None:
        turns, found, first = layout.interleave, [], 0
        for part, block in enumerate(geometry.blocks):
            share = block.size // turns
            found += _grid(first, turns, size // turns, _times(step, share), share, step, part)
            first += share
        return found
    # Rows run straight through the groups of an out axis; only `out` starts over in each.
    grouped = axis == peers[0] and role == layout.group_axis and layout.groups > 1
    if grouped and (by_group or role == "in"):
        share = size // layout.groups
        return _grid(0, layout.groups, share, (weight.outputs, 0, 0), share, step, 0)
    return [Run(range(size), 0, _ZERO, step)]


def _grid(
    first: int, count: int, period: int, leap: Vector, length: int, step: Vector, part: int
) -> list[Run]:
    """`count` stretches of `length` positions, `period` apart, as few runs as possible."""
    if count <= length:
        starts = range(first, first + count * period, period)
        return [
            Run(range(s, s + length), part, _times(leap, i), step) for i, s in enumerate(starts)
        ]
    stop = first + count * period
    return [Run(range(first + i, stop, period), part, _times(step, i), leap) for i in range(length)]


def _cut(run: Run, kept: range) -> Run | None:
    """The share of `run` that lies in `kept`, with positions counted within `kept`."""
    skipped = max(0, -((kept.start - run.at.start) // kept.step))
    first = next((i for i in kept[skipped : skipped + run.at.step] if i in run.at), None)
    if first is None:
        return None
    period = math.lcm(run.at.step, kept.step)
    count = len(range(first, min(run.at.stop, kept.stop), period))
    position, stride = kept.index(first), period // kept.step
    passed = _times(run.step, run.at.index(first))
    return Run(
        range(position, position + count * stride, stride),
        run.part,
        tuple(a + b for a, b in zip(run.start, passed, strict=True)),
        _times(run.step, period // run.at.step),
    )


def _times(vector: Vector, factor: int) -> Vector:
    return tuple([entry * factor for entry in vector])
