"""Plans whose every element comes from a kernel of its own coordinates."""

from collections.abc import Iterator, Sequence
from typing import Any

from _initium_backends import Memory
from _initium_backends.base import Resident
from initium._compile import launch
from initium._kernels.ops import Array, Namespace
from initium._kernels.threefry import Key
from initium._plans.base import Plan
from initium._plans.lowering import lower
from initium._spec.distributions import Normal, Uniform


class ElementwisePlan(Plan):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        weights = self.geometry.weights
        self.by_group = not isinstance(self.init.distribution(weights[0]), Uniform | Normal)
        blocks = [lower(self.init, weight, self.dtype) for weight in weights]
        self._draws = blocks * (len(self.geometry.parts) // len(blocks))
        self._jobs: dict[tuple[int, ...], list[launch.Job]] = {}

    def write(self, memory: Memory, keys: Sequence[int], threads: int) -> None:
        jobs = self._jobs.get(memory.strides)
        if jobs is None:
            jobs = self._jobs[memory.strides] = [
                launch.job(*self._draws[box.part], self.dtype, axes, box.start, offset, box.part)
                for box, offset, axes in self.boxes(memory.strides)
            ]
        launch.run(jobs, memory.address, keys, threads)

    def launch(self, target: Resident, keys: Sequence[int]) -> bool:
        def boxes(strides: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
            for box, offset, axes in self.boxes(strides):
                yield *self._draws[box.part], axes, box.start, offset, box.part

        self.launch_boxes(target, keys, self.dtype, boxes)
        return True

    def compute(self, xp: Namespace, device: Any, keys: Key) -> Array:
        key, at = self.element_keys(xp, device, keys), self.coordinates(xp, device)
        result = None
        for kernel, example in dict(self._draws).items():  # nearly always one
            rows = [values if other == kernel else example for other, values in self._draws]
            parameters = [self.by_part(xp, device, column) for column in zip(*rows, strict=True)]
            value = kernel(xp, key, at, parameters)
            mine = self.by_part(xp, device, [other == kernel for other, _ in self._draws])
            result = value if result is None else xp.where(mine, value, result)
        return result
