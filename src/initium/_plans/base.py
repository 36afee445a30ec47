"""What the kinds of plan share: the routes, and where each element lies on them."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from _initium_backends import Memory
from _initium_backends.base import Resident
from initium._compile.tiling import Axis
from initium._kernels.elementwise import Coordinates
from initium._kernels.ops import Array, Namespace, signed
from initium._kernels.threefry import Key
from initium._spec import runs
from initium._spec.dtypes import DType
from initium._spec.geometry import Geometry
from initium._spec.initializer import Initializer
from initium._spec.region import Region


class Plan:
    """A region of a weight. Building a plan raises whatever error its draw would."""

    needs_float64: ClassVar[bool] = False
    divisible: ClassVar[bool] = True  # a share of the region costs only its share of the work
    by_group = False  # the `out` coordinate is used

    def __init__(self, init: Initializer, geometry: Geometry, region: Region, dtype: DType) -> None:
        self.init, self.geometry, self.region, self.dtype = init, geometry, region, dtype
        self.shape = region.shape
        self.size = math.prod(self.shape)
        self.programs: dict[str, Any] = {}  # of the array route, by backend
        self._launches: dict[tuple[Any, ...], Any] = {}

    def within(self, region: Region) -> "Plan":
        return type(self)(self.init, self.geometry, region, self.dtype)

    def write(self, memory: Memory, keys: Sequence[int], threads: int) -> None:
        """The host route: fill memory of this plan's shape, given a 64-bit key for each part."""
        raise NotImplementedError

    def launch(self, target: Resident, keys: Sequence[int]) -> bool:
        """The CUDA route: queue what `write` does, or do nothing and return False."""
        return False

    def launch_boxes(
        self,
        target: Resident,
        keys: Sequence[int],
        dtype: DType,
        boxes: Callable[[tuple[int, ...]], Iterable[tuple[Any, ...]]],
    ) -> None:
        """Queue the `cuda.Box`es that `boxes` gives for the target's strides."""
        from initium._compile import cuda

        address, strides = target.memory
        place = cuda.placement(address, target.stream)
        if (queued := self._launches.get((strides, place))) is None:
            listed = map(cuda.Box._make, boxes(strides))
            queued = self._launches[strides, place] = cuda.launches(listed, dtype, *place)
        cuda.run(queued, address, keys, target.stream)

    def compute(self, xp: Namespace, device: Any, keys: Key) -> Array:
        """The array route: the values before their cast, given the key words of every part.

        The result broadcasts to the region with its dropped axes kept.
        """
        raise NotImplementedError

    @functools.cached_property
    def axis_runs(self) -> list[list[runs.Run]]:
        return runs.runs(self.geometry, self.region.ranges, self.by_group)

    def boxes(self, strides: tuple[int, ...]) -> Iterator[tuple[runs.Box, int, tuple[Axis, ...]]]:
        """Each box, with its byte offset and its axes in memory of these strides."""
        full = list(strides)
        for axis in self.region.dropped:
            full.insert(axis, 0)
        for box in runs.boxes(self.geometry, self.axis_runs):
            pairs = list(zip(box.runs, full, strict=True))
            offset = sum(run.at.start * stride for run, stride in pairs)
            axes = tuple(Axis(len(run.at), run.at.step * stride, run.step) for run, stride in pairs)
            yield box, offset, axes

    @functools.cached_property
    def part_numbers(self) -> np.ndarray[Any, Any]:
        """The part of each element, with length 1 on every axis along which it is constant."""
        total = np.zeros((1,) * len(self.axis_runs), np.int32)
        for axis, found in enumerate(self.axis_runs):
            if len({run.part for run in found}) == 1:
                total = total + found[0].part
            else:
                total = total + self._listed(axis, [(run.part, 0) for run in found])
        return total

    def by_part(self, xp: Namespace, device: Any, values: Any) -> Array:
        """An array that gives each element the value of its part."""
        table = np.asarray(values)
        uniform = (table == table[0]).all()
        chosen = (
            table[:1].reshape((1,) * len(self.axis_runs)) if uniform else table[self.part_numbers]
        )
        return xp.asarray(np.asarray(chosen), device=device)

    def element_keys(self, xp: Namespace, device: Any, keys: Key) -> Key:
        """The key of each element. Its shape is never (), where NumPy would warn of overflow."""
        shape = self.part_numbers.shape or (1,)
        if len(self.geometry.parts) > 1:
            numbers = xp.asarray(self.part_numbers.reshape(-1), device=device)
            keys = xp.take(keys[0], numbers, axis=0), xp.take(keys[1], numbers, axis=0)
        return xp.reshape(keys[0], shape), xp.reshape(keys[1], shape)

    def coordinates(self, xp: Namespace, device: Any) -> Coordinates:
        """Each coordinate as a sum of vectors, which broadcasts only as far as it varies."""
        found = []
        for which in range(len(runs.COORDINATES)):
            terms, first = [], 0
            for axis, along in enumerate(self.axis_runs):
                pairs = [(run.start[which], run.step[which]) for run in along]
                if len(pairs) > 1 and any(pair != (0, 0) for pair in pairs):
                    terms.append(xp.asarray(self._listed(axis, pairs), device=device))
                    continue
                first += pairs[0][0]
                if pairs[0][1]:
                    index = xp.arange(len(along[0].at), dtype=xp.int32, device=device)
                    terms.append(xp.reshape(index * signed(pairs[0][1]), self._along(axis)))
            starts = [first + (0 if which else part.first_row) for part in self.geometry.parts]
            found.append(sum(terms, self.by_part(xp, device, np.array(starts).astype(np.int32))))
        return Coordinates(*found)

    def _listed(self, axis: int, lines: list[tuple[int, int]]) -> np.ndarray[Any, Any]:
        """A vector along `axis`, from the (start, step) of each of its runs."""
        vector = np.empty(len(self.region.ranges[axis]), np.int32)
        for run, (start, step) in zip(self.axis_runs[axis], lines, strict=True):
            vector[run.at.start : run.at.stop : run.at.step] = start + step * np.arange(len(run.at))
        return vector.reshape(self._along(axis))

    def _along(self, axis: int) -> tuple[int, ...]:
        return tuple(len(kept) if i == axis else 1 for i, kept in enumerate(self.region.ranges))
