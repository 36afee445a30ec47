"""NumPy."""

import sys
from typing import Any

import numpy as np

from _initium_backends.base import Backend, Shape, Target, unknown_device
from _initium_backends.memory import Memory, numpy_dtype


class NumPy(Backend):
    name = "numpy"

    def owns(self, array: Any) -> bool:
        return isinstance(array, np.ndarray)

    def dtype(self, name: str) -> Any:
        return numpy_dtype(name)

    def device(self, device: Any) -> Any:
        if device is not None and str(device).strip().lower() not in ("cpu", "cpu:0"):
            raise unknown_device(device, 'NumPy has only "cpu".')
        return None

    def devices(self) -> list[Any]:
        return ["cpu"]

    def key(self, seed: Any) -> Any:
        if isinstance(seed, np.ndarray) and seed.dtype == np.uint32 and seed.shape in ((2,), (4,)):
            return seed  # a raw JAX key
        if "numpy.random" not in sys.modules:
            return None
        if isinstance(seed, np.random.Generator | np.random.RandomState):
            return int.from_bytes(seed.bytes(8), "little")
        return None

    def on_host(self, device: Any) -> bool:
        return True

    def allocate(self, shape: Shape, dtype: str) -> tuple[Any, Memory]:
        array = np.empty(shape, numpy_dtype(dtype))
        return array, Memory.of(array)

    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        return np.asarray(array)

    def inspect(self, array: Any) -> Target:
        if not array.flags.writeable:
            raise ValueError("array is read-only. Fill a copy, or make a new one with sample.")
        return Target(array.shape, array.dtype, None, Memory.of(array))


BACKEND = NumPy(np)
