"""The plan of the orthogonal schemes: whole matrices, from which the region is then read."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from _initium_backends import Memory
from initium._compile.tiling import Axis
from initium._kernels.ops import Array, Namespace
from initium._kernels.threefry import Key
from initium._plans.base import Plan
from initium._plans.lowering import RangeError, check_range
from initium._plans.matrices import Stack
from initium._spec import runs
from initium._spec.distributions import Orthogonal
from initium._spec.dtypes import to_numpy
from initium._spec.geometry import Weight

MAX_ELEMENTS = 2**31 - 1  # of the matrices that a region touches


class OrthogonalPlan(Plan):
    needs_float64 = True
    divisible = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        wanted = self.init.distribution(self.geometry.weights[0])
        assert isinstance(wanted, Orthogonal)
        self._gain, self._delta = wanted.gain, wanted.delta
        try:
            for weight in self.geometry.weights if wanted.gain else ():
                entry = abs(wanted.gain) / math.sqrt(max(*self._stack(weight, 1)[:3]))
                check_range(self.dtype, entry, 0.0, abs(wanted.gain))
        except RangeError as error:
            raise ValueError(f"{self.init} cannot be drawn in {self.dtype.name}: {error}") from None
        self.by_group = True  # so that no run of rows crosses from one matrix into the next
        self._needed = self._needed_matrices() if self.size else {}
        parts = self.geometry.parts
        elements = sum(
            len(matrices) * parts[part].weight.outputs * parts[part].weight.columns
            for part, matrices in self._needed.items()
        )
        if elements > MAX_ELEMENTS:
            raise ValueError(
                f"{self.init} computes whole matrices, here {elements} elements; the limit is 2**31."
            )

    def write(self, memory: Memory, keys: Sequence[int], threads: int) -> None:
        dtype = to_numpy(self.dtype)
        boxes: dict[int, list[Any]] = {part: [] for part in self._needed}
        for box, offset, axes in self.boxes(memory.strides):
            boxes[box.part].append((box, offset, axes))
        for part, found in boxes.items():
            inner = min(found[0][2], key=lambda a: (a.size == 1, abs(a.stride)))
            source = self._on_host(part, keys[part], threads, by_columns=inner.step[0] != 0)
            for box, offset, axes in found:
                shape, strides = [axis.size for axis in axes], [axis.stride for axis in axes]
                target = Memory(memory.address + offset, tuple(strides)).view(shape, dtype)
                target[...] = self._read(source, box, axes)

    def compute(self, xp: Namespace, device: Any, keys: Key) -> Array:
        parts = self.geometry.parts
        alike: dict[tuple[int, range], list[int]] = {}  # parts that can be computed together
        for part, matrices in self._needed.items():
            alike.setdefault((parts[part].weight.outputs, matrices), []).append(part)
        stacks, rows, numbers = [], 0, np.zeros((4, len(parts)), np.int64) + 1
        for (outputs, matrices), members in alike.items():
            weight = parts[members[0]].weight
            period = self.geometry.rows_per_matrix(weight)
            firsts = {part: self._row(part, matrices.start) for part in members}
            stack = self._stack(weight, len(matrices))
            stacks.append(stack.on_device(xp, device, keys, firsts))
            for part in members:
                numbers[:, part] = firsts[part], period, outputs, rows
                rows += outputs * len(matrices)

        at, weight = self.coordinates(xp, device), parts[0].weight
        first, step, height, top = (self.by_part(xp, device, x.astype(np.int32)) for x in numbers)
        row = top + (at.row - first) // step * height + at.out
        column = at.column // weight.taps if self._delta else at.column
        index = row * (weight.inputs if self._delta else weight.columns) + column
        flat = xp.concat([xp.reshape(stack, (-1,)) for stack in stacks])
        values = xp.reshape(xp.take(flat, xp.reshape(index, (-1,)), axis=0), index.shape)
        if self._delta:
            values = xp.where(xp.equal(at.column % weight.taps, weight.centre), values, 0.0)
        return values

    def _stack(self, weight: Weight, count: int) -> Stack:
        columns = weight.inputs if self._delta else weight.columns
        period = self.geometry.rows_per_matrix(weight)
        return Stack(count, weight.outputs, columns, period, self._gain, self.dtype)

    def _row(self, part: int, matrix: int) -> int:
        """The counter's row for the first output of a matrix."""
        weight, _, first_row = self.geometry.parts[part]
        return first_row + matrix * self.geometry.rows_per_matrix(weight)

    def _needed_matrices(self) -> dict[int, range]:
        """For each part that the region touches, the span of its matrices that it touches."""
        needed: dict[int, range] = {}
        for box in runs.boxes(self.geometry, self.axis_runs):
            first = box.start[0] - self._row(box.part, 0)
            last = first + sum(run.step[0] * (len(run.at) - 1) for run in box.runs)
            period = self.geometry.rows_per_matrix(self.geometry.parts[box.part].weight)
            span = range(first // period, last // period + 1)
            known = needed.get(box.part, span)
            needed[box.part] = range(min(span.start, known.start), max(span.stop, known.stop))
        return needed

    def _on_host(self, part: int, key: int, threads: int, by_columns: bool) -> Array:
        """An array of (matrices, outputs, columns), laid out in memory as the target is."""
        weight, matrices = self.geometry.parts[part].weight, self._needed[part]
        sides = (weight.columns, weight.outputs) if by_columns else (weight.outputs, weight.columns)
        result = np.zeros((len(matrices), *sides), to_numpy(self.dtype))
        result = result.mT if by_columns else result
        target = result[..., weight.centre :: weight.taps] if self._delta else result
        stack = self._stack(weight, len(matrices))
        stack.on_host(target, key, self._row(part, matrices.start), threads)
        return result

    def _read(self, source: Array, box: runs.Box, axes: tuple[Axis, ...]) -> Array:
        """The view of `source` that a box copies."""
        period = self.geometry.rows_per_matrix(self.geometry.parts[box.part].weight)
        matrix, row, column = source.strides
        first = box.start[0] - self._row(box.part, self._needed[box.part].start)
        address = source.ctypes.data + first // period * matrix + first % period * row
        strides = [
            axis.step[0] // period * matrix + axis.step[0] % period * row + axis.step[1] * column
            for axis in axes
        ]
        memory = Memory(address + box.start[1] * column, tuple(strides))
        return memory.view([axis.size for axis in axes], source.dtype)
