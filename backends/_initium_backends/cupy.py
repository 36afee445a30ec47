"""CuPy: an Array API namespace whose memory a launch can reach."""

from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np

from _initium_backends.base import Backend, Shape, Stream, Target, unknown_device
from _initium_backends.memory import Memory


class CuPy(Backend):
    def device(self, device: Any) -> Any:
        """CuPy allocates and computes on its current device, whatever `device=` says."""
        current = cupy.cuda.Device()
        spellings = (str(current), str(current.id), "cuda", f"cuda:{current.id}")
        if device is not None and str(device).strip().lower() not in map(str.lower, spellings):
            reason = f"CuPy works on {current}. Choose another by `with cupy.cuda.Device(n):`."
            raise unknown_device(device, reason)
        return current

    def stream(self, device: Any) -> Stream | None:
        if cupy.cuda.runtime.is_hip:
            return None
        return Stream(device.id, cupy.cuda.get_current_stream().ptr)

    def memory_of(self, array: Any) -> Memory | None:
        return Memory(array.data.ptr, array.strides)

    def array_over(self, array: Any, memory: Memory, shape: Shape) -> Any:
        start = array.data + (memory.address - array.data.ptr)
        return cupy.ndarray(shape, array.dtype, start, memory.strides)

    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        return np.asarray(array.get())

    def inspect(self, array: Any) -> Target:
        return Target(array.shape, array.dtype, self.device(array.device))


BACKEND = CuPy(array_api_compat.cupy)
