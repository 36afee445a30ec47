"""The dtypes, as sets of Python floats: rounding, neighbours and bytes."""

import math
import struct
from typing import NamedTuple


def f32(x):
    """The nearest float32. After one float64 +, − or · of float32s, it is the float32 result."""
    try:
        return struct.unpack("<f", struct.pack("<f", x))[0]
    except OverflowError:
        return math.copysign(math.inf, x)


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    bias: int
    largest: float
    subnormals: bool = True  # whether they count as values
    negative_zero: bool = True

    def compute(self, x):
        """`x` in the compute format."""
        return x if self.fraction_bits == 52 else f32(x)

    def round(self, x):
        spacing = self._spacing(x)
        rounded = round(x / spacing) * spacing
        return math.copysign(rounded, x) if self.negative_zero else rounded

    @property
    def least_positive(self):
        return self._spacing(0.0) if self.subnormals else self._least_normal

    def at_or_above(self, x):
        if x <= -self.largest:
            return -self.largest
        spacing = self.least_positive if abs(x) < self._least_normal else self._spacing(x)
        return math.ceil(x / spacing) * spacing

    def at_or_below(self, x):
        return 0.0 - self.at_or_above(-x)

    def below(self, x):
        return self.at_or_below(math.nextafter(x, -math.inf))

    def encode(self, x):
        width = 1 + self.exponent_bits + self.fraction_bits
        steps = abs(x) / self._spacing(x)
        assert steps.is_integer(), f"{x} is not a value of {self}"
        # The leading 1 of a normal number carries into the exponent field.
        bits = ((self._exponent(x) + self.bias - 1) << self.fraction_bits) + int(steps)
        sign = math.copysign(1, x) < 0
        return (sign << (width - 1) | bits).to_bytes(width // 8, "little")

    @property
    def _least_normal(self):
        return 2.0 ** (1 - self.bias)

    def _exponent(self, x):
        return math.frexp(max(abs(x), self._least_normal))[1] - 1

    def _spacing(self, x):
        return 2.0 ** (self._exponent(x) - self.fraction_bits)


SINGLE = Format(8, 23, 127, (2 - 2**-23) * 2**127, subnormals=False)
DOUBLE = Format(11, 52, 1023, (2 - 2**-52) * 2**1023, subnormals=False)

# A complex dtype has the format of its parts.
FORMATS = {
    "float32": SINGLE,
    "float64": DOUBLE,
    "float16": Format(5, 10, 15, 65504.0),
    "bfloat16": Format(8, 7, 127, (2 - 2**-7) * 2**127, subnormals=False),
    "float8_e4m3fn": Format(4, 3, 7, 448.0),
    "float8_e5m2": Format(5, 2, 15, 57344.0),
    "float8_e4m3fnuz": Format(4, 3, 8, 240.0, negative_zero=False),
    "float8_e5m2fnuz": Format(5, 2, 16, 57344.0, negative_zero=False),
    "complex64": SINGLE,
    "complex128": DOUBLE,
}


def to_bytes(values, dtype):
    """The values as a little-endian array of that dtype holds them."""
    if dtype.startswith("complex"):
        values = [part for value in values for part in (value.real, value.imag)]
    return b"".join(map(FORMATS[dtype].encode, values))
