"""The plan that copies given values bit for bit, subnormals and NaNs included."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from _initium_backends import Memory
from initium._kernels.ops import Array, Namespace
from initium._kernels.threefry import Key
from initium._plans.base import Plan
from initium._spec.mixed import Verbatim


class VerbatimPlan(Plan):
    init: Verbatim

    def write(self, memory: Memory, keys: Sequence[int], threads: int) -> None:
        values = self.init.values
        memory.view(self.shape, values.dtype)[...] = values[self.region.subscript]

    def compute(self, xp: Namespace, device: Any, keys: Key) -> Array:
        values = self.init.values[self.region._replace(dropped=()).subscript]
        return xp.asarray(values.astype(np.float32) if self.dtype.narrow else values, device=device)
