"""The plan of `constant`: a copy, rounded once on the host."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from _initium_backends import Memory, numpy_dtype
from _initium_backends.base import Resident
from initium._compile.threads import each
from initium._compile.tiling import Axis
from initium._kernels.elementwise import point
from initium._kernels.ops import Array, Namespace
from initium._kernels.threefry import Key
from initium._plans.base import Plan
from initium._plans.lowering import bind, paired
from initium._spec.distributions import Constant
from initium._spec.dtypes import DTYPES, DType
from initium._spec.region import Region

_SHARE = 2**19  # the fewest elements that a thread copies
_CAST = 2**16  # the most that are rounded at once
_PACKED = 2**12  # the most that are kept ready to be copied
_CARRIERS = {1: "uint8", 2: "uint16", 4: "float32", 8: "float64"}  # pass any bits through `point`


class ConstantPlan(Plan):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        wanted, shape = self.init.distribution(self.geometry.weights[0]), self.geometry.shape
        assert isinstance(wanted, Constant)
        value = wanted.value[(None,) * max(len(shape) - wanted.value.ndim, 0)]
        sizes = zip(value.shape, shape, strict=False)
        if value.ndim > len(shape) or any(size not in (1, full) for size, full in sizes):
            raise ValueError(f"value of shape {wanted.value.shape} does not broadcast to {shape}.")
        _check_underflow(value, self.dtype)
        box = (
            slice(kept.start, kept.stop, kept.step) if size > 1 else slice(None)
            for size, kept in zip(value.shape, self.region.ranges, strict=True)
        )
        self._value = value[(*box, ...)]
        self._large = self._value.size > _CAST  # then it is rounded in pieces, twice
        if self._large:
            for index, _ in Region(tuple(map(range, self._value.shape))).chunks(_CAST):
                _rounded(self._value[index], self.dtype)
        else:
            self._value = _rounded(self._value, self.dtype)

    def write(self, memory: Memory, keys: Sequence[int], threads: int) -> None:
        if self.size <= _PACKED and memory.strides == self._packed[0]:  # as most biases are
            ctypes.memmove(memory.address, self._packed[1], len(self._packed[1]))
            return
        value = np.asarray(np.squeeze(self._value, self.region.dropped))
        target = memory.view(self.shape, self._bits)
        if self.size <= _CAST:
            target[...] = value.view(self._bits)
            return
        value = np.broadcast_to(value, self.shape)

        def copy(index: tuple[slice, ...]) -> None:
            piece = _rounded(value[index], self.dtype) if self._large else value[index]
            target[index] = piece.view(self._bits)

        share = _CAST if self._large else max(_SHARE, -(-self.size // threads))
        each(copy, [index for index, _ in self.region.chunks(share)], threads)

    def launch(self, target: Resident, keys: Sequence[int]) -> bool:
        """One value travels as an argument. An array has to be copied from the host anyway."""
        if self._value.size > 1:
            return False
        carrier = DTYPES[_CARRIERS[self.dtype.real.itemsize]]

        def boxes(strides: tuple[int, ...]) -> list[tuple[Any, ...]]:
            parts = self._value.reshape(1).view(carrier.name).astype(carrier.compute, copy=False)
            draws = [bind(point, value=part) for part in parts]
            axes = tuple(Axis(*pair, (0, 0, 0)) for pair in zip(self.shape, strides, strict=True))
            return [(*(paired(*draws) if draws[1:] else draws[0]), axes, (0, 0, 0), 0, 0)]

        stored = self.dtype if self.dtype.kind == "complex" else carrier
        self.launch_boxes(target, keys, stored, boxes)
        return True

    def compute(self, xp: Namespace, device: Any, keys: Key) -> Array:
        value = _rounded(self._value, self.dtype) if self._large else self._value
        return xp.asarray(np.array(value, np.float32 if self.dtype.narrow else None), device=device)

    @functools.cached_property
    def _packed(self) -> tuple[tuple[int, ...], bytes]:
        """The strides and the bytes of the region as a contiguous array."""
        values = np.empty(self.shape, self._value.dtype)
        values[...] = np.squeeze(self._value, self.region.dropped)
        return values.strides, values.tobytes()

    @functools.cached_property
    def _bits(self) -> np.dtype[Any]:
        """NumPy copies its own integers fastest."""
        return np.dtype(f"u{self.dtype.itemsize}" if self.dtype.itemsize <= 8 else np.complex128)


def cast(value: np.ndarray[Any, Any], dtype: DType) -> np.ndarray[Any, Any]:
    """A whole array in `dtype`, or an error if it does not fit."""
    _check_underflow(value, dtype)
    return _rounded(value, dtype)


def _check_underflow(value: np.ndarray[Any, Any], dtype: DType) -> None:
    """Single values may round to zero, but not a whole array. Its extremes tell, with no copy."""
    if value.size == 0 or dtype.kind == "integer":
        return
    parts = (value.real, value.imag) if value.dtype.kind == "c" else (value,)
    peak = max((float(end) for part in parts for end in (part.min(), part.max())), key=abs)
    if 0 < abs(peak) < dtype.tiny and _rounded(np.asarray(peak), dtype) == 0:
        raise ValueError(f"value {peak} does not fit dtype {dtype.name}.")


def _rounded(value: np.ndarray[Any, Any], dtype: DType) -> np.ndarray[Any, Any]:
    """Round by way of the compute format, as every draw is, and refuse what would overflow."""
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
    if lost.any():
        raise ValueError(f"value {value[lost].flat[0]} does not fit dtype {dtype.name}.")
    return np.asarray(result)
