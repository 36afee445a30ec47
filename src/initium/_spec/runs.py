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

    @property
    def subscript(self) -> tuple[slice, ...]:
        return tuple(slice(run.at.start, run.at.stop, run.at.step) for run in self.runs)


def runs(geometry: Geometry, region: tuple[range, ...], by_group: bool) -> list[list[Run]]:
    """The runs of each axis of a non-empty region. `out` is right only with `by_group`."""
    return [
        [cut for run in _axis_runs(geometry, axis, kept, by_group) if (cut := _cut(run, kept))]
        for axis, kept in enumerate(region)
    ]


def boxes(geometry: Geometry, axes: list[list[Run]]) -> Iterator[Box]:
    for combination in itertools.product(*axes):
        part = sum(run.part for run in combination)
        starts = [(geometry.parts[part].first_row, 0, 0), *(run.start for run in combination)]
        yield Box(part, tuple(map(sum, zip(*starts, strict=True))), combination)


def all_boxes(geometry: Geometry) -> Iterator[Box]:
    """The boxes of a whole array. An empty one has none."""
    if 0 not in geometry.shape:
        yield from boxes(geometry, runs(geometry, tuple(map(range, geometry.shape)), False))


def _axis_runs(geometry: Geometry, axis: int, kept: range, by_group: bool) -> list[Run]:
    """Runs that cover at least the positions `kept`."""
    layout, role, size = geometry.layout, geometry.roles[axis], geometry.shape[axis]
    weight = geometry.weights[0]
    if axis in geometry.part_axes:
        later = math.prod(geometry.shape[other] for other in geometry.part_axes if other > axis)
        parts = later * len(geometry.blocks)
        return [Run(range(i, i + 1), i * parts, _ZERO, _ZERO) for i in kept]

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
    if role == "in" and (channels := layout.channels_last) > 1:
        return _grid(kept, range(channels), channels, step, _times(step, size // channels), 0)
    if axis == peers[0] and role == "out" and layout.blocks is not None:
        turns, found, first = layout.interleave, [], 0
        for part, block in enumerate(geometry.blocks):
            share = block.size // turns
            stretch = range(first, first + share)
            found += _grid(kept, stretch, size // turns, _times(step, share), step, part)
            first += share
        return found
    # Rows run straight through the groups of an out axis; only `out` starts over in each.
    grouped = axis == peers[0] and role == layout.group_axis and layout.groups > 1
    if grouped and (by_group or role == "in"):
        share = size // layout.groups
        return _grid(kept, range(share), share, (weight.outputs, 0, 0), step, 0)
    return [Run(range(size), 0, _ZERO, step)]


def _grid(
    kept: range, stretch: range, period: int, leap: Vector, step: Vector, part: int
) -> list[Run]:
    """A stretch that recurs every `period`, as few runs as possible: along it, or across it."""
    turns = range(kept[0] // period, kept[-1] // period + 1)
    if len(turns) <= len(stretch):
        shifted = (range(stretch.start + i * period, stretch.stop + i * period) for i in turns)
        return [Run(at, part, _times(leap, i), step) for i, at in zip(turns, shifted, strict=True)]
    stop = turns.stop * period
    return [Run(range(s, stop, period), part, _times(step, i), leap) for i, s in enumerate(stretch)]


def _cut(run: Run, kept: range) -> Run | None:
    """The share of `run` that lies in `kept`, with positions counted within `kept`."""
    divisor, period = math.gcd(run.at.step, kept.step), math.lcm(run.at.step, kept.step)
    gap, stride = run.at.start - kept.start, period // kept.step
    # The two meet at every `stride`-th position of `kept`, if at all (Chinese remainder theorem).
    meeting = gap // divisor * pow(kept.step // divisor, -1, stride)
    skipped = max(0, -(-gap // kept.step))
    position = skipped + (meeting - skipped) % stride
    first = kept.start + position * kept.step
    count = len(range(first, min(run.at.stop, kept.stop), period))
    if gap % divisor or not count:
        return None
    passed = _times(run.step, run.at.index(first))
    return Run(
        range(position, position + count * stride, stride),
        run.part,
        tuple(a + b for a, b in zip(run.start, passed, strict=True)),
        _times(run.step, period // run.at.step),
    )


def _times(vector: Vector, factor: int) -> Vector:
    return tuple([entry * factor for entry in vector])
