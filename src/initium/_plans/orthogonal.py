"""The plan of the orthogonal schemes: whole matrices, from which the region is then read."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from _initium_backends import Memory, numpy_dtype
from _initium_backends.base import Resident
from initium._compile.tiling import Axis
from initium._kernels.ops import Array, Namespace
from initium._kernels.threefry import Key
from initium._plans.base import Plan
from initium._plans.lowering import check_range, naming_range_errors
from initium._plans.matrices import Stack
from initium._spec import runs
from initium._spec.distributions import Orthogonal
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
        with naming_range_errors(self.init, self.dtype):
            for weight in self.geometry.weights if wanted.gain else ():
                entry = abs(wanted.gain) / math.sqrt(max(*self._stack(weight, range(1))[:3]))
                check_range(self.dtype, entry, 0.0, abs(wanted.gain))
        self.by_group = True  # so that no run of rows crosses from one matrix into the next
        self._placements: dict[tuple[int, ...], list[tuple[Any, ...]]] = {}
        self._needed = self._needed_matrices() if self.size else {}
        parts = self.geometry.parts
        elements = sum(
            len(matrices) * parts[part].weight.outputs * parts[part].weight.columns
            for part, matrices in self._needed.items()
        )
        if elements > MAX_ELEMENTS:
            raise ValueError(
                f"{self.init} computes whole matrices: {elements} elements, past the limit 2**31."
            )

    def write(self, memory: Memory, keys: Sequence[int], threads: int) -> None:
        dtype = numpy_dtype(self.dtype.name)
        for part, shape, strides, found in self._placed(memory.strides):
            _, offset, axes = found[0]
            if strides:
                target = Memory(memory.address + offset, strides).view(shape, dtype)
                self._draw_into(target, part, keys[part], threads)
                continue
            inner = min(axes, key=lambda axis: (axis.size == 1, abs(axis.stride)))
            order = (0, 2, 1) if inner.step[0] else (0, 1, 2)  # the copy then reads memory in order
            source = np.empty([shape[axis] for axis in order], dtype).transpose(order)
            self._draw_into(source, part, keys[part], threads)
            for box, offset, axes in found:
                place = Memory(memory.address + offset, tuple(axis.stride for axis in axes))
                place.view([axis.size for axis in axes], dtype)[...] = self._read(source, box, axes)

    def launch(self, target: Resident, keys: Sequence[int]) -> bool:
        """Whole matrices are written where they lie. Anything else is gathered by `compute`."""
        placements = self._placed(target.memory.strides)
        if not all(strides for _, _, strides, _ in placements):
            return False
        for part, shape, strides, ((_, offset, _),) in placements:
            stack, matrices, first_row = self._prepared(target.view(offset, shape, strides), part)
            stack.launched(matrices, keys[part], first_row, target)
        return True

    def compute(self, xp: Namespace, device: Any, keys: Key) -> Array:
        parts = self.geometry.parts
        alike: dict[tuple[int, range], list[int]] = {}  # parts that can be computed together
        for part, matrices in self._needed.items():
            alike.setdefault((parts[part].weight.outputs, matrices), []).append(part)
        stacks, rows, numbers = [], 0, np.zeros((4, len(parts)), np.int64) + 1
        for (outputs, matrices), members in alike.items():
            weight = parts[members[0]].weight
            firsts = {part: self._row(part, matrices.start) for part in members}
            stack = self._stack(weight, matrices)
            stacks.append(stack.on_device(xp, device, keys, firsts))
            for part in members:
                numbers[:, part] = firsts[part], stack.period, outputs, rows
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

    def _stack(self, weight: Weight, matrices: range) -> Stack:
        columns = weight.inputs if self._delta else weight.columns
        period = self.geometry.rows_per_matrix(weight) * matrices.step
        return Stack(len(matrices), weight.outputs, columns, period, self._gain, self.dtype)

    def _row(self, part: int, matrix: int) -> int:
        """The counter's row for the first output of a matrix."""
        weight, _, first_row = self.geometry.parts[part]
        return first_row + matrix * self.geometry.rows_per_matrix(weight)

    def _needed_matrices(self) -> dict[int, range]:
        """For each part that the region touches, a range of the matrices that it touches."""
        marks: dict[int, list[int]] = {}  # enough of the matrices to tell their ends and spacing
        for box in runs.boxes(self.geometry, self.axis_runs):
            period = self.geometry.rows_per_matrix(self.geometry.parts[box.part].weight)
            first = box.start[0] - self._row(box.part, 0)
            moves = [(run.step[0], len(run.at) - 1) for run in box.runs if len(run.at) > 1]
            last = first + sum(step * count for step, count in moves)
            rows = [first, last, *(first + step for step, _ in moves)]
            marks.setdefault(box.part, []).extend(row // period for row in rows)
        return {
            part: range(min(seen), max(seen) + 1, math.gcd(*(i - seen[0] for i in seen)) or 1)
            for part, seen in marks.items()
        }

    def _period(self, part: int) -> int:
        """The counter's rows from one needed matrix to the next."""
        return self._row(part, self._needed[part].step) - self._row(part, 0)

    def _placed(self, strides: tuple[int, ...]) -> list[tuple[Any, ...]]:
        if strides not in self._placements:
            self._placements[strides] = list(self._place(strides))
        return self._placements[strides]

    def _place(self, strides: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
        """Each part, the shape of its matrices, their strides if they are whole, and its boxes."""
        boxes: dict[int, list[Any]] = {part: [] for part in self._needed}
        for found in self.boxes(strides):
            boxes[found[0].part].append(found)
        for part, mine in boxes.items():
            weight = self.geometry.parts[part].weight
            shape = len(self._needed[part]), weight.outputs, weight.columns
            whole = self._as_matrices(part, shape, mine[0][2]) if len(mine) == 1 else None
            yield part, shape, whole, mine

    def _draw_into(self, target: Array, part: int, key: int, threads: int) -> None:
        """Fill a NumPy array of (needed matrices, outputs, columns)."""
        stack, matrices, first_row = self._prepared(target, part)
        stack.on_host(matrices, key, first_row, threads)

    def _prepared(self, target: Array, part: int) -> tuple[Stack, Array, int]:
        """A part's stack, the view of `target` that it fills, and its first row. The rest is 0."""
        weight, matrices = self.geometry.parts[part].weight, self._needed[part]
        if self._delta:
            target[...] = 0
            target = target[..., weight.centre :: weight.taps]
        return self._stack(weight, matrices), target, self._row(part, matrices.start)

    def _as_matrices(
        self, part: int, shape: tuple[int, ...], axes: tuple[Axis, ...]
    ) -> tuple[int, ...] | None:
        """The strides that make a box an array of whole matrices, if there are any."""
        period, axes = self._period(part), tuple(a for a in axes if a.size > 1)
        known = {axis.step[:2]: axis.stride for axis in axes}
        strides = known.get((period, 0), 0), known.get((1, 0), 0), known.get((0, 1), 0)
        whole = math.prod(axis.size for axis in axes) == math.prod(shape)
        fits = all(_offset(axis.step, period, strides) == axis.stride for axis in axes)
        return strides if whole and fits else None

    def _read(self, source: Array, box: runs.Box, axes: tuple[Axis, ...]) -> Array:
        """The view of `source` that a box copies."""
        period = self._period(box.part)
        first = box.start[0] - self._row(box.part, self._needed[box.part].start), box.start[1]
        address = source.ctypes.data + _offset(first, period, source.strides)
        memory = Memory(address, tuple(_offset(axis.step, period, source.strides) for axis in axes))
        return memory.view([axis.size for axis in axes], source.dtype)


def _offset(move: Sequence[int], period: int, strides: Sequence[int]) -> int:
    """The bytes that a move of (rows, columns) covers in an array of matrices."""
    matrices, outputs = divmod(move[0], period)
    return matrices * strides[0] + outputs * strides[1] + move[1] * strides[2]
