"""The number formats that initium writes, and the values that each can hold."""

import functools
import math
import sys
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from initium._spec import arguments


class DType(NamedTuple):
    """A number format. The limits of a complex one are those of each part."""

    name: str
    kind: str  # "float", "complex" or "integer"
    itemsize: int
    max: float
    min: float
    mantissa: int = 0  # stored bits
    min_exponent: int = 0  # of the smallest normal number

    @property
    def compute(self) -> type[np.floating[Any]]:
        """The format in which values are scaled before their one cast."""
        return np.float64 if self.mantissa > 23 else np.float32

    @property
    def narrow(self) -> bool:
        """Whether it is a float that the array route holds in float32 until its cast."""
        return self.kind == "float" and self.itemsize < 4

    @property
    def tiny(self) -> float:
        """The smallest positive value written. XLA flushes the subnormals of wide formats."""
        flushed = self.min_exponent <= -126
        return 2.0 ** (self.min_exponent - (0 if flushed else self.mantissa))

    @property
    def real(self) -> "DType":
        return DTYPES[f"float{self.itemsize * 4}"] if self.kind == "complex" else self

    def floor(self, value: float) -> float:
        """The largest finite number of this format that is at most `value`."""
        value = min(max(value, self.min), self.max)
        if abs(value) < self.tiny:
            return -self.tiny if value < 0 else 0.0
        exponent = max(math.frexp(value)[1] - 1, self.min_exponent)
        spacing = 2.0 ** (exponent - self.mantissa)
        return float(math.floor(value / spacing) * spacing)

    def ceil(self, value: float) -> float:
        return 0.0 - self.floor(-value)


def _float(name: str, itemsize: int, mantissa: int, min_exponent: int, largest: float) -> DType:
    kind = "complex" if name.startswith("complex") else "float"
    return DType(name, kind, itemsize, largest, -largest, mantissa, min_exponent)


_SINGLE = (23, -126, (2 - 2.0**-23) * 2.0**127)
_DOUBLE = (52, -1022, sys.float_info.max)
DTYPES = {
    dtype.name: dtype
    for dtype in (
        _float("float32", 4, *_SINGLE),
        _float("float64", 8, *_DOUBLE),
        _float("float16", 2, 10, -14, 65504.0),
        _float("bfloat16", 2, 7, -126, (2 - 2.0**-7) * 2.0**127),
        _float("float8_e4m3fn", 1, 3, -6, 448.0),
        _float("float8_e5m2", 1, 2, -14, 57344.0),
        _float("float8_e4m3fnuz", 1, 3, -7, 240.0),
        _float("float8_e5m2fnuz", 1, 2, -15, 57344.0),
        _float("complex64", 8, *_SINGLE),
        _float("complex128", 16, *_DOUBLE),
        DType("bool", "integer", 1, 1, 0),
        *(DType(f"uint{n}", "integer", n // 8, 2**n - 1, 0) for n in (8, 16, 32, 64)),
        *(
            DType(f"int{n}", "integer", n // 8, 2 ** (n - 1) - 1, -(2 ** (n - 1)))
            for n in (8, 16, 32, 64)
        ),
    )
}
_ALIASES = {
    "half": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "single": "float32",
    "fp32": "float32",
    "double": "float64",
    "fp64": "float64",
}


def resolve(dtype: Any) -> DType:
    """The format meant by a name, or by the dtype object of any framework."""
    if not isinstance(dtype, Hashable):
        raise TypeError(f'dtype must be a name such as "float32", or a dtype; got {dtype!r}.')
    return _resolve(dtype)


def inexact(dtype: Any) -> DType:
    """As `resolve`, for a format that weights are to take."""
    found = resolve(dtype)
    if found.kind == "integer":
        raise TypeError(f"dtype must be floating-point or complex, got {dtype!r}.")
    return found


@functools.lru_cache(maxsize=256, typed=True)
def _resolve(dtype: Any) -> DType:
    if isinstance(dtype, type):
        dtype = np.dtype(dtype)
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        raise ValueError(f"dtype {dtype.str!r} is not in this machine's byte order.")
    text = dtype if isinstance(dtype, str) else str(getattr(dtype, "name", dtype))
    name = arguments.word(text).rpartition(".")[2]
    if name == "float":
        raise ValueError(
            'dtype "float" is 32 bits in PyTorch and 64 in NumPy. Use "float32" or "float64".'
        )
    return DTYPES[arguments.choice("dtype", _ALIASES.get(name, name), DTYPES)]
