"""Raw memory: its address and strides, and what the operating system can do for it."""

import ctypes
import functools
import math
import os
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

_HUGE_PAGE = 2**21
_MADV_HUGEPAGE = 14


class Memory(NamedTuple):
    """Whoever uses this must keep the array that owns it alive."""

    address: int
    strides: tuple[int, ...]  # in bytes

    @staticmethod
    def of(array: np.ndarray[Any, Any]) -> "Memory":
        return Memory(array.ctypes.data, array.strides)

    def select(self, index: Sequence[int | slice]) -> "Memory":
        """The memory of a view. `index` has an entry for each axis, with nothing left out."""
        pairs = list(zip(index, self.strides, strict=True))
        offset = sum(stride * (at if isinstance(at, int) else at.start) for at, stride in pairs)
        strides = tuple(stride * at.step for at, stride in pairs if isinstance(at, slice))
        return Memory(self.address + offset, strides)

    def view(self, shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
        interface = {
            "version": 3,
            "data": (self.address, False),
            "shape": tuple(shape),
            "strides": self.strides,
            "typestr": f"|V{dtype.itemsize}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)

    def check_disjoint(self, shape: tuple[int, ...], itemsize: int) -> None:
        if _span(shape, self.strides, itemsize) is None:
            raise ValueError(
                f"array of shape {shape} and byte strides {self.strides} has elements that overlap "
                "in memory, as a broadcast or expanded view does. Fill a copy."
            )

    def prefer_huge_pages(self, shape: tuple[int, ...], itemsize: int) -> None:
        """Faulting fresh memory in by 4 kB pages costs more than drawing its values."""
        size = math.prod(shape) * itemsize
        if size < 2 * _HUGE_PAGE or sys.platform != "linux" or min(self.strides) < 0:
            return
        if _span(shape, self.strides, itemsize) == size:
            start = -(-self.address // _HUGE_PAGE) * _HUGE_PAGE
            length = (self.address + size - start) // _HUGE_PAGE * _HUGE_PAGE
            _libc().madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), _MADV_HUGEPAGE)


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if not hasattr(np, name):
        import ml_dtypes  # noqa: F401  (teaches NumPy the narrow formats, and is slow to import)
    return np.dtype(name)


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[np.ndarray[Any, Any], Memory]:
    """A new array on a 64-byte boundary, which JAX and TensorFlow adopt without a copy."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    start = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))
    array = np.ndarray(shape, dtype, raw, -start % 64)
    return array, Memory(start + -start % 64, array.strides)


def check_fits(shape: tuple[int, ...], size: int) -> None:
    """An overcommitting system would grant such an array, and kill the process as it is filled."""
    if size > 2**28 and hasattr(os, "sysconf"):
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if size > installed:
            raise MemoryError(
                f"shape {shape} takes {size / 2**30:,.1f} GiB, and this machine has "
                f"{installed / 2**30:,.1f}. Use region= to draw a part of it."
            )


@functools.lru_cache(maxsize=1024)
def _span(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> int | None:
    """The bytes from the first element to the end of the last, or None if axes may overlap."""
    span = itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride < span:
            return None
        span += stride * (size - 1)
    return span


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
