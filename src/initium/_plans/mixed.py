"""The plan of an array whose parts have different initializers: a plan for each."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from _initium_backends import Memory
from _initium_backends.base import Resident
from initium._kernels.ops import Array, Namespace
from initium._kernels.threefry import Key
from initium._plans.base import Plan
from initium._spec import runs
from initium._spec.dtypes import DType
from initium._spec.geometry import Geometry
from initium._spec.mixed import Mixed
from initium._spec.region import Region


class MixedPlan(Plan):
    init: Mixed

    def __init__(
        self,
        init: Mixed,
        geometry: Geometry,
        region: Region,
        dtype: DType,
        build: Callable[..., Plan],
    ) -> None:
        super().__init__(init, geometry, region, dtype)
        self._build = build
        self._pieces: list[tuple[tuple[slice, ...], Plan]] = []
        for box in runs.boxes(geometry, self.axis_runs) if self.size else ():
            index = box.subscript
            ranges = tuple(kept[cut] for kept, cut in zip(region.ranges, index, strict=True))
            piece = build(init.inits[box.part], geometry, region._replace(ranges=ranges), dtype)
            self._pieces.append((index, piece))
        vars(self).update(
            needs_float64=any(piece.needs_float64 for _, piece in self._pieces),
            divisible=all(piece.divisible for _, piece in self._pieces),
        )

    def within(self, region: Region) -> Plan:
        return self._build(self.init, self.geometry, region, self.dtype)

    def write(self, memory: Memory, keys: Sequence[int], threads: int) -> None:
        for piece, place in self._placed(memory):
            piece.write(place, keys, threads)

    def launch(self, target: Resident, keys: Sequence[int]) -> bool:
        """If one piece cannot be launched, the array route writes all of them again."""
        pieces = self._placed(target.memory)
        return all(piece.launch(target._replace(memory=place), keys) for piece, place in pieces)

    def _placed(self, memory: Memory) -> Iterator[tuple[Plan, Memory]]:
        for index, piece in self._pieces:
            kept = [cut for axis, cut in enumerate(index) if axis not in self.region.dropped]
            yield piece, memory.select(kept)

    def compute(self, xp: Namespace, device: Any, keys: Key) -> Array:
        """Selecting needs no communication between shards, and a compiler shares the draws."""
        result = None
        for init in dict.fromkeys(piece.init for _, piece in self._pieces):
            whole = self._build(init, self.geometry, self.region, self.dtype)
            values = whole.compute(xp, device, keys)
            mine = self.by_part(xp, device, [other == init for other in self.init.inits])
            result = values if result is None else xp.where(mine, values, result)
        return result
