"""`copy_weights`: one model's values into another, whatever their frameworks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from initium._models import faults, logical
from initium._models.convert import rounded
from initium._models.logical import Values
from initium._models.model import Model
from initium._models.naming import Names
from initium._models.obstacles import obstacle
from initium._models.readers import Stored
from initium._models.reading import Layouts, open_reader, read
from initium._models.writes import ZEROS, Step, Write
from initium._parity.compare import mismatch
from initium._parity.weights import Weights, added, as_weights, compared, redundant_biases, shifted
from initium._spec import dtypes
from initium._spec.mixed import Verbatim


def copy_weights(
    source: Any,
    target: Any,
    *,
    inputs: Any = None,
    variables: Any = None,
    prefix: str | None = None,
    names: Names | None = None,
    layouts: Layouts | None = None,
) -> Any:
    """Give `target` the logical weights of `source`, rounded to its own dtypes, and return it.

    For linen and Equinox the result is a new tree, as from `initium.initialized`. The options
    describe `target`; where `source` needs some, pass `weights(source, ...)`. The two must have the
    same weights, and an error leaves `target` as it was.

    >>> import torch
    >>> a = torch.nn.Linear(4, 2)
    >>> torch.equal(copy_weights(a, torch.nn.Linear(4, 2)).weight, a.weight)
    True
    """
    given = as_weights(source)
    values = Weights({name: _inexact(array) for name, array in given.items()})
    reader = open_reader(target, inputs=inputs, variables=variables)
    model = read(reader, prefix, names, layouts)
    seconds = redundant_biases(model)
    faults.report(_misfits(values, model, set(seconds.values())))
    values |= {second: np.zeros_like(values[first]) for first, second in seconds.items()}

    arrays: dict[Stored, list[Any]] = {}
    for entry, parameter, _ in compared(model):
        if entry.paths:
            with faults.naming(entry.name):
                parts = {name: values[name] for name in parameter.part_names}
                if shifted(entry):
                    parts = {name: _delta(x, given.deltas.get(name)) for name, x in parts.items()}
                stored = logical.join(parameter, parts)
                stored = rounded(stored, dtypes.resolve(entry.stored.dtype))
            arrays.setdefault(entry.stored, []).append(stored)
    steps = {
        stored: Verbatim(rows[0] if len(rows) == 1 else np.stack(rows))
        for stored, rows in arrays.items()
    }
    for entry, _, _ in model.arrays:
        if entry.stored.abstract and entry.stored not in steps:
            Write(entry.stored, [Step(_default(entry) or ZEROS)]).run(None)
    for held, init in steps.items():
        Write(held, [Step(init)]).run(None)
    return reader.finish()


def _inexact(array: Any) -> Values:
    """A caller may have put anything into the dict."""
    values = np.asarray(array)
    return values.astype(np.float64) if values.dtype.kind in "biu" else values


def _delta(scale: Values, held: Values | None) -> Values:
    """The w of 1 + w: the one that the source held, unless the scale was changed since."""
    return held if held is not None and np.array_equal(added(held, 1), scale) else added(scale, -1)


def _default(entry: Any) -> Any:
    """The values of an abstract array that is no logical weight."""
    return ZEROS if entry.role == "count" else entry.stored.rebuilt()


def _misfits(values: Weights, model: Model, spare: set[str]) -> Iterator[str]:
    arrays = compared(model)
    for entry, _, _ in arrays:
        stored = entry.stored
        if stored.normalized and not stored.obstacle:
            yield f'"{entry.name}" is divided by its own norm. Copy first, and add the norm after.'
        elif problem := obstacle(entry, [ZEROS]):
            yield f'"{entry.name}" {problem}'
            return
    for entry in {array.entry for array in model.arrays} - {array.entry for array in arrays}:
        if entry.stored.abstract and not _default(entry):
            yield f'"{entry.name}" is an abstract buffer of the target. Build it for real.'
    given = {name: array.shape for name, array in values.items()}
    wanted = {name: x for one in arrays for name, x in logical.shapes(one.parameter).items()}
    wanted = {name: shape for name, shape in wanted.items() if name not in spare}
    for name in given | wanted:
        if problem := mismatch(name, given, wanted, ("source", "target")):
            yield f'"{name}" {problem}'
        elif not model.holders[model.numbers[name]].entry.paths and values[name].any():
            yield f'"{name}" is not zero, and the target\'s cell has no such bias.'
