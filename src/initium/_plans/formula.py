"""The plan of a user's own initializer: their function, over our draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from _initium_backends import Memory, numpy_dtype
from initium._compile.threads import each
from initium._kernels.ops import Array, Namespace
from initium._kernels.threefry import Key, substream, substream_bits
from initium._plans.base import Plan
from initium._plans.elementwise import ElementwisePlan
from initium._spec.custom import Draws
from initium._spec.distributions import Formula
from initium._spec.dtypes import DTYPES
from initium._spec.initializer import Initializer

_CHUNK = 2**17
_PEAK = 4  # about how many standard deviations the largest of a sample lies out


class FormulaPlan(Plan):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._source_dtype = DTYPES[self.dtype.compute.__name__]
        self._blocks: dict[Any, list[int]] = {}  # the blocks that share fans, and so a formula
        self._formulas = []
        for number, weight in enumerate(self.geometry.weights):
            formula = self.init.distribution(weight)
            assert isinstance(formula, Formula)
            if weight.fan_out not in self._blocks:
                self._formulas.append(formula.function)
                self._check(formula.sample(self.dtype.compute))
            self._blocks.setdefault(weight.fan_out, []).append(number)

    def write(self, memory: Memory, keys: Sequence[int], threads: int) -> None:
        """NumPy evaluates the function, so every framework gets the same bits on the host."""
        target = memory.view(self.shape, numpy_dtype(self.dtype.name))

        def write_chunk(chunk: Any) -> None:
            index, region = chunk
            plan = Plan(self.init, self.geometry, region, self.dtype)
            kept = tuple(map(len, region.ranges))

            def source(init: Initializer, number: int) -> Array:
                values = np.empty(region.shape, self.dtype.compute)
                streams = [substream_bits(key, number) for key in keys]
                self._source(init, plan).write(Memory.of(values), streams, 1)
                return values.reshape(kept)

            values = np.broadcast_to(self._evaluate(np, None, plan, source), kept)
            with np.errstate(under="ignore"):
                target[index] = values.reshape(region.shape)

        each(write_chunk, list(self.region.chunks(_CHUNK)), threads)

    def compute(self, xp: Namespace, device: Any, keys: Key) -> Array:
        def source(init: Initializer, number: int) -> Array:
            values = self._source(init, self).compute(xp, device, substream(keys, number))
            return xp.broadcast_to(values, tuple(map(len, self.region.ranges)) or (1,))

        return self._evaluate(xp, device, self, source)

    def _source(self, init: Initializer, plan: Plan) -> Plan:
        return ElementwisePlan(init, self.geometry, plan.region, self._source_dtype)

    def _evaluate(self, xp: Namespace, device: Any, plan: Plan, source: Any) -> Array:
        wide = self.dtype.name if self.dtype.kind == "complex" else self._source_dtype.name
        real = getattr(xp, self._source_dtype.name)
        user = xp.for_users(real) if "for_users" in vars(xp) else xp
        result, count = None, len(self.geometry.weights)
        for function, blocks in zip(self._formulas, self._blocks.values(), strict=True):
            value = function(user, Draws(lambda *which: user.asarray(source(*which))))
            if isinstance(value, int | float | complex):
                value = xp.asarray(np.asarray(value, wide), device=device)
            value = xp.astype(value, getattr(xp, wide), copy=False)
            if result is not None:
                mine = [part % count in blocks for part in range(len(self.geometry.parts))]
                value = xp.where(plan.by_part(xp, device, mine), value, result)
            result = value
        if self.dtype.itemsize < 4:  # a value rarer than any in the sample must not overflow
            result = xp.clip(result, self.dtype.min, self.dtype.max)
        return result

    def _check(self, sample: np.ndarray[Any, Any]) -> None:
        if sample.dtype.kind == "c" and self.dtype.kind != "complex":
            raise TypeError(f"{self.init} gives complex values; dtype is {self.dtype.name}.")
        if (largest := abs(sample).max()) > self.dtype.max:
            raise ValueError(f"{self.init} reaches {largest:.3g}, beyond dtype {self.dtype.name}.")
        if 0 < largest < self.dtype.tiny * _PEAK:
            raise ValueError(
                f"{self.init} reaches only {largest:.3g}: {self.dtype.name} underflows."
            )
