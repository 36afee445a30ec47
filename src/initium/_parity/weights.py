"""`weights` and `fingerprint`: a model's values, in a form that no framework shapes."""

from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import Any

import numpy as np

from _initium_backends import numpy_dtype
from initium._models import faults, logical
from initium._models.logical import Values
from initium._models.model import Array, Model
from initium._models.naming import Names
from initium._models.reading import Layouts, open_reader, read
from initium._spec import dtypes


class Weights(dict[str, Values]):
    """NumPy copies of a model's logical weights, by name."""

    deltas: Mapping[str, Values] = {}  # each w that appears as 1 + w, which has fewer of its bits

    def __repr__(self) -> str:
        values = sum(array.size for array in self.values())
        return f"<{len(self):,} logical weights, {values:,} values>"


def weights(
    model: Any,
    *,
    inputs: Any = None,
    variables: Any = None,
    prefix: str | None = None,
    names: Names | None = None,
    layouts: Layouts | None = None,
) -> Weights:
    """A dict with a copy of each logical weight. The options are those of `initium.initialized`.

    A weight has the axes (out, in, *kernel), and a bias or scale has one. The two biases of a
    recurrent cell appear as their sum. A norm that computes 1 + w appears as 1 + w. Counters, and
    buffers without a role, are left out.

    >>> import torch
    >>> sorted(weights(torch.nn.RNNCell(3, 2)))
    ['input.bias', 'input.weight', 'recurrent.weight']
    """
    found = read(open_reader(model, inputs=inputs, variables=variables), prefix, names, layouts)
    faults.report(_unreadable(found))
    result, deltas = Weights(), dict[str, Values]()
    for entry, parameter, _ in compared(found):
        if entry.paths:
            stored = entry.stored.read()
            stored = stored if entry.slot.row is None else stored[entry.slot.row]
        else:  # it is already in the sum
            stored = np.zeros(entry.shape, numpy_dtype(dtypes.resolve(entry.stored.dtype).name))
        parts = logical.split(parameter, stored)
        if shifted(entry):
            deltas |= parts
            parts = {name: added(delta, 1) for name, delta in parts.items()}
        result |= parts
    result.deltas = deltas
    for first, second in redundant_biases(found).items():
        result[first] = added(result[first], result.pop(second))
    return result


def fingerprint(model: Any) -> str:
    """32 hexadecimal digits that depend on every logical weight's name, shape, dtype and bits.

    >>> import initium, torch
    >>> len(fingerprint(initium.initialize(torch.nn.Linear(4, 2), "torch", seed=0)))
    32
    """
    digest = blake2b(digest_size=16, person=b"initium.weights")
    for name, values in sorted(as_weights(model).items()):
        header = f"{name}\0{values.dtype.name}\0{'x'.join(map(str, values.shape))}\0"
        digest.update(header.encode())
        digest.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def as_weights(model: Any) -> Weights:
    return model if isinstance(model, Weights) else weights(model)


def compared(model: Model) -> list[Array]:
    return [
        array
        for array in model.arrays
        if array.entry.role != "count" and (array.entry.role or not array.entry.stored.buffer)
    ]


def shifted(entry: Any) -> bool:
    return bool(entry.role == "scale_delta")


def redundant_biases(model: Model) -> dict[str, str]:
    """Each cell's biases that only ever appear as a sum. A GRU's reset gate stands between two."""
    return {
        model.names[first]: name
        for number, name in enumerate(model.names)
        if (first := model.first_bias(number)) is not None and model.weight(number).label != "n"
    }


def added(values: Values, other: Any) -> Values:
    """The sum, rounded as `initialize` rounds it."""
    wide = np.result_type(values.dtype, np.float32) if values.itemsize > 2 else np.float32
    return np.asarray(values.astype(wide) + np.asarray(other).astype(wide)).astype(values.dtype)


def _unreadable(model: Model) -> Iterator[str]:
    for entry, parameter, _ in compared(model):
        stored = entry.stored
        if stored.abstract:
            yield f'"{entry.name}" is abstract, and has no values yet.'
        elif stored.obstacle and (not parameter.shape or "int" in str(stored.dtype)):
            yield f'"{entry.name}" {stored.obstacle}'
