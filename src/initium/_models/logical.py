"""Between a stored array and its logical weights, whose axes are (out, in, *kernel)."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from _initium_backends import Memory
from initium._models.parameter import Parameter
from initium._spec import keys, runs

Values = np.ndarray[Any, Any]


def shapes(parameter: Parameter) -> dict[str, tuple[int, ...]]:
    """The shape of each logical weight. Its rows and columns are the stream's."""
    geometry = parameter.geometry
    unnamed = geometry.axes("batch")[parameter.name.count(keys.BATCH) :]
    matrices = math.prod(geometry.shape[axis] for axis in unnamed) * geometry.layout.groups
    return {
        name: (
            matrices * geometry.rows_per_matrix(weight),
            *(() if weight.fan_in is None else (weight.inputs, *weight.kernel)),
        )
        for name, (weight, _, _) in zip(parameter.part_names, geometry.parts, strict=True)
    }


def split(parameter: Parameter, stored: Values) -> dict[str, Values]:
    logical = {name: np.empty(shape, stored.dtype) for name, shape in shapes(parameter).items()}
    for index, view in _views(parameter, logical):
        view[...] = stored[index]
    return logical


def join(parameter: Parameter, logical: Mapping[str, Values]) -> Values:
    own = {name: np.ascontiguousarray(logical[name]) for name in parameter.part_names}
    stored = np.empty(parameter.shape, np.result_type(*{values.dtype for values in own.values()}))
    for index, view in _views(parameter, own):
        stored[index] = view
    return stored


def _views(parameter: Parameter, logical: Mapping[str, Values]) -> Iterator[tuple[Any, Values]]:
    """Each box of the stored array, with the same elements as a view of a logical weight."""
    geometry, names = parameter.geometry, parameter.part_names
    for box in runs.all_boxes(geometry):
        whole = logical[names[box.part]]
        offset, *strides = (
            (row * geometry.parts[box.part].weight.columns + column) * whole.itemsize
            for row, column, _ in (box.start, *(run.step for run in box.runs))
        )
        memory = Memory(whole.ctypes.data + offset, tuple(strides))
        yield box.subscript, memory.view([len(run.at) for run in box.runs], whole.dtype)
