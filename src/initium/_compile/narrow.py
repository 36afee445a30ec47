"""The one cast from the compute format to the stored one, for the LLVM namespace.

LLVM would call a runtime library for formats that the CPU lacks. Integer steps round to nearest
even on every CPU, and in every format.
"""

from initium._compile.namespace import Builder, Value
from initium._kernels.ops import bfloat16_bits, shift_right
from initium._spec.dtypes import DType


def narrow(builder: Builder, x: Value, dtype: DType) -> Value:
    """The stored bits of `x`, which is finite and within the range of `dtype`."""
    xp, width = builder.namespace(), dtype.itemsize * 8
    if dtype.kind == "integer":
        return builder.astype(builder.astype(x, "i64"), f"i{width}")
    if dtype.mantissa >= 23:
        return x
    if dtype.name == "bfloat16":
        return builder.astype(bfloat16_bits(xp, x), "i16")
    bits, dropped = xp.bitcast(x, xp.int32), 23 - dtype.mantissa

    # Adding 2²³ steps of the format's grid at this magnitude leaves the count of steps in the low
    # bits, rounded by the addition itself. Subnormals share the grid of the least exponent.
    magnitude, least = bits & 0x7FFFFFFF, (dtype.min_exponent + 127) << 23
    exponent = xp.maximum(magnitude & 0x7F800000, least)
    shifter = exponent + (dropped << 23)
    total = xp.bitcast(magnitude, xp.float32) + xp.bitcast(shifter, xp.float32)
    steps = xp.bitcast(total, xp.int32) - shifter
    code = steps + shift_right(xp, exponent - least, dropped)
    sign = shift_right(xp, bits, 32 - width) & (1 << (width - 1))
    if dtype.name.endswith("uz"):  # no negative zero: that code is NaN
        sign = xp.where(xp.equal(code, 0), 0, sign)
    return builder.astype(code | sign, f"i{width}")
