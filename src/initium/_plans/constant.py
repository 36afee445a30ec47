"""The plan of `constant`: a copy, rounded once on the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from _initium_backends import Memory, numpy_dtype
from initium._compile.threads import each
from initium._kernels.ops import Array, Namespace
from initium._kernels.threefry import Key
from initium._plans.base import Plan
from initium._spec.distributions import Constant
from initium._spec.dtypes import DType

_CHUNK = 2**19


class ConstantPlan(Plan):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        wanted, shape = self.init.distribution(self.geometry.weights[0]), self.geometry.shape
        assert isinstance(wanted, Constant)
        value = wanted.value[(None,) * max(len(shape) - wanted.value.ndim, 0)]
        sizes = zip(value.shape, shape, strict=False)
        if value.ndim > len(shape) or any(size not in (1, full) for size, full in sizes):
            raise ValueError(f"value of shape {wanted.value.shape} does not broadcast to {shape}.")
        box = (
            slice(kept.start, kept.stop, kept.step) if size > 1 else slice(None)
            for size, kept in zip(value.shape, self.region.ranges, strict=True)
        )
        self._value = cast(value, self.dtype)[(*box, ...)]

    def write(self, memory: Memory, keys: Sequence[int], threads: int) -> None:
        value = np.squeeze(self._value, self.region.dropped)
        target = memory.view(self.shape, value.dtype)
        if self.dtype.itemsize <= 8:  # NumPy copies its own integers fastest
            value, target = (x.view(f"u{self.dtype.itemsize}") for x in (value, target))
        if self.size <= _CHUNK:
            target[...] = value
            return
        value = np.broadcast_to(value, self.shape)
        shares = [index for index, _ in self.region.chunks(max(_CHUNK, -(-self.size // threads)))]
        each(lambda index: np.copyto(target[index], value[index]), shares, threads)

    def compute(self, xp: Namespace, device: Any, keys: Key) -> Array:
        narrow = self.dtype.kind == "float" and self.dtype.itemsize < 4
        return xp.asarray(np.array(self._value, np.float32 if narrow else None), device=device)


def cast(value: np.ndarray[Any, Any], dtype: DType) -> np.ndarray[Any, Any]:
    """Round by way of the compute format, as every draw is, and refuse what would be lost."""
    if value.dtype.kind == "c" and dtype.kind != "complex":
        raise TypeError(f"value is complex, which dtype {dtype.name} cannot hold.")
    with np.errstate(all="ignore"):
        if dtype.kind == "integer":
            result = value.astype(numpy_dtype(dtype.name))
            lost = result != value
        else:
            size = np.maximum(abs(value.real), abs(value.imag))
            flushed = (size < dtype.tiny) & (size > 0) & (dtype.min_exponent <= -126)
            wide = numpy_dtype(dtype.name) if dtype.kind == "complex" else dtype.compute
            result = np.where(flushed, 0, value).astype(wide).astype(numpy_dtype(dtype.name))
            back = result.astype(wide)
            lost = (np.isfinite(size) & (size > dtype.max)) | (np.isinf(size) & (back != value))
            lost |= (back == 0) & (size > 0) & (not back.any())
    if lost.any():
        raise ValueError(f"value {value[lost].flat[0]} does not fit dtype {dtype.name}.")
    return np.asarray(result)
