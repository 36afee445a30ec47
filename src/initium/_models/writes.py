"""Decisions as calls of `fill`, all checked before the first is made."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from _initium_backends import Backend, numpy_dtype
from initium._dispatch import fill, prepare, sample
from initium._models import faults
from initium._models.decisions import Decision
from initium._models.parameter import Parameter
from initium._models.readers import Stored
from initium._spec import dtypes, runs
from initium._spec.basic import zeros
from initium._spec.geometry import Geometry
from initium._spec.initializer import Initializer
from initium._spec.layout import Layout
from initium._spec.mixed import Verbatim, mixed

ZEROS = zeros()


class Step(NamedTuple):
    init: Initializer
    layout: Layout | None = None
    name: str | None = None
    region: Any = None


class Write(NamedTuple):
    stored: Stored
    steps: list[Step]

    def run(self, seed: Any) -> None:
        def steps(target: Any) -> None:
            for init, layout, name, region in self.steps:
                fill(target, init, layout=layout, seed=seed, name=name, region=region)

        self.stored.write(steps)


def check(decisions: Sequence[Decision]) -> None:
    """Raise whatever error the draws would."""
    for (entry, parameter, _), inits, _ in decisions:
        if any(inits):
            name, dtype = parameter.name, entry.stored.dtype
            try:
                prepare(whole(inits), parameter.shape, parameter.layout, name, None, dtype)
            except (TypeError, ValueError) as error:
                raise faults.named(name, error) from error


def whole(inits: Sequence[Initializer | None]) -> Initializer:
    """One initializer for an array. What it gives a part that is kept is never written."""
    other = inits[0] or next(filter(None, inits))
    return other if len(inits) == 1 else mixed([init or other for init in inits])


def writes(decisions: Sequence[Decision], seed: Any, tracer: Backend | None) -> list[Write]:
    """`tracer` is the backend that traces `seed`, if one does."""
    by_array: dict[Stored, list[Decision]] = {}
    for decision in decisions:
        by_array.setdefault(decision.array.entry.stored, []).append(decision)
    found = []
    for stored, (first, *others) in by_array.items():
        if first.array.entry.addend:  # nearly always there is nothing to add
            others = [other for other in others if set(other.inits) - {None, ZEROS}]
        if tracer and others and all(first.inits):
            found.append(Write(stored, [Step(Verbatim(_sum([first, *others], seed, tracer)))]))
        elif others and any(any(one.inits) for one in (first, *others)):
            values = _assembled(stored, [first, *others], seed)
            found.append(Write(stored, [Step(Verbatim(values))]))
        elif any(first.inits):
            found.append(Write(stored, list(_steps(first))))
    return found


def _steps(decision: Decision) -> Iterator[Step]:
    (entry, parameter, _), inits, _ = decision
    init = whole(inits)
    for region in [None] if all(inits) else _regions(parameter.geometry, inits):
        yield Step(init, parameter.layout, parameter.name, region)
        if entry.slot.padding is not None:
            axis = entry.row_axis
            cuts = region or (slice(None),) * (axis + 1)
            rows = range(parameter.shape[axis])
            if (row := rows[entry.slot.padding]) in rows[cuts[axis]]:
                yield Step(ZEROS, region=(*cuts[:axis], row, *cuts[axis + 1 :]))


def _regions(geometry: Geometry, wanted: Sequence[Any]) -> list[tuple[slice, ...]]:
    """Few regions that together are the parts for which `wanted` is true."""
    boxes = [[run.at for run in box.runs] for box in runs.all_boxes(geometry) if wanted[box.part]]
    for axis in reversed(range(len(geometry.shape))):
        lines: dict[tuple[range, ...], list[list[range]]] = {}
        for box in boxes:
            line = lines.setdefault((*box[:axis], *box[axis + 1 :]), [])
            last, this = line[-1][axis] if line else None, box[axis]
            if last and last.step == this.step == 1 and last.stop == this.start:
                line[-1][axis] = range(last.start, this.stop)
            else:
                line.append(box)
        boxes = [box for line in lines.values() for box in line]
    return [tuple(slice(at.start, at[-1] + 1, at.step) for at in box) for box in boxes]


def _assembled(stored: Stored, decisions: list[Decision], seed: Any) -> np.ndarray[Any, Any]:
    """The values of a bias that holds two logical ones, as its rows or as their sum."""
    dtype = dtypes.resolve(stored.dtype)
    values = np.zeros(stored.shape, dtype.compute)
    if not all(all(one.inits) for one in decisions) and not stored.abstract:
        values[...] = stored.read()
    for (entry, parameter, _), inits, _ in decisions:
        target = values if entry.slot.row is None else values[entry.slot.row]
        for region in _regions(parameter.geometry, inits):
            with faults.naming(parameter.name):
                drawn = _drawn(whole(inits), parameter, seed, region=region, dtype=dtype.name)
            target[region] = drawn.astype(dtype.compute) + (0 if entry.paths else target[region])
    return values.astype(numpy_dtype(dtype.name))


def _sum(decisions: list[Decision], seed: Any, backend: Backend) -> Any:
    """A cell's only bias, inside a trace."""
    total, dtype = 0, dtypes.resolve(decisions[0].array.entry.stored.dtype)
    for (_, parameter, _), inits, _ in decisions:
        init = mixed([init or ZEROS for init in inits])
        total += _drawn(init, parameter, seed, dtype=dtype.name, backend=backend).astype(
            dtype.compute
        )
    return total


def _drawn(init: Initializer, parameter: Parameter, seed: Any, **options: Any) -> Any:
    shape, layout, name = parameter.shape, parameter.layout, parameter.name
    return sample(init, shape, layout=layout, seed=seed, name=name, **options)
