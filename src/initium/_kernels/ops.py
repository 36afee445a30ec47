"""Operations that the Array API lacks.

Each has a definition in standard operations. A namespace may offer a faster one, or ask for a
safer one, through optional attributes, none of which changes a value:

- `traced`: it builds a graph of immutable arrays, for a compiler that fuses `a * b + c`.
- `bitcast(x, dtype)`: it can reinterpret bits.
- `make_complex(real, imaginary)`: it can pair parts without complex arithmetic.
- `where_rarely(condition, compute, otherwise)`: it can skip `compute` where nothing needs it.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Array: TypeAlias = Any
Namespace: TypeAlias = Any


def is_traced(xp: Namespace) -> bool:
    return "traced" in xp.__dict__  # `getattr` is slow to fail on NumPy's module


def device_of(xp: Namespace, x: Array) -> Any:
    return None if is_traced(xp) else x.device


def rounded(xp: Namespace, x: Array) -> Array:
    """`x`, rounded to its dtype before the next operation sees it.

    XLA fuses a product into the following sum and merges adjacent constants, even across its own
    optimization barrier, and TensorFlow's Grappler regroups three terms or factors. None of that
    crosses a minimum that they cannot prove to be idle.
    """
    if not is_traced(xp):
        return x
    return xp.minimum(x, 1.7976931348623157e308 if x.dtype == xp.float64 else 3.4028234e38)


def multiply_add(xp: Namespace, a: Array, b: Array, c: Array) -> Array:
    """`a * b + c`, with two roundings."""
    return rounded(xp, a * b) + c


def polynomial(xp: Namespace, x: Array, coefficients: Sequence[float]) -> Array:
    """An even number of coefficients, from the highest power down.

    Horner's rule in x² over pairs of terms has half the depth of Horner's rule in x, and the
    depth is what a CPU waits for.
    """
    pairs = zip(coefficients[::2], coefficients[1::2], strict=True)
    result, *terms = (multiply_add(xp, x, slope, level) for slope, level in pairs)
    square = x * x
    for term in terms:
        result = multiply_add(xp, result, square, rounded(xp, term))
    return result


def shift_right(xp: Namespace, x: Array, count: int) -> Array:
    """The logical shift of a signed word. Unsigned words are missing from PyTorch."""
    return xp.bitwise_right_shift(x, count) & ((1 << (32 - count)) - 1)


def frexp(xp: Namespace, x: Array) -> tuple[Array, Array]:
    """Split float32 values from 2⁻¹²⁰ to below 1 into m·2ᵉ, with m in [0.5, 1) and e an int32."""
    if "bitcast" in vars(xp):
        bits = xp.bitcast(x, xp.int32)
        mantissa = xp.bitcast((bits & 0x007FFFFF) | 0x3F000000, xp.float32)
        return mantissa, xp.bitwise_right_shift(bits, 23) - 126
    exponent = 0
    for step in (64, 32, 16, 8, 4, 2, 1):
        small = x < 2.0**-step
        x = xp.where(small, x * 2.0**step, x)
        exponent = exponent - xp.astype(small, xp.int32) * step
    return x, exponent


def where_rarely(
    xp: Namespace, condition: Array, compute: Callable[[], Array], otherwise: Array
) -> Array:
    """`where(condition, compute(), otherwise)`, for a condition that is seldom true."""
    if "where_rarely" in vars(xp):
        return xp.where_rarely(condition, compute, otherwise)
    return xp.where(condition, compute(), otherwise)


def make_complex(xp: Namespace, real: Array, imaginary: Array) -> Array:
    if "make_complex" in vars(xp):
        return xp.make_complex(real, imaginary)
    dtype = xp.complex128 if real.dtype == xp.float64 else xp.complex64
    return xp.astype(real, dtype) + xp.astype(imaginary, dtype) * 1j


def bfloat16_bits(xp: Namespace, x: Array) -> Array:
    """The int32 whose low half is `x` in bfloat16: the top half of float32, rounded to even."""
    bits = xp.bitcast(x, xp.int32)
    return shift_right(xp, bits + ((shift_right(xp, bits, 16) & 1) + 0x7FFF), 16)


def cast(xp: Namespace, x: Array, dtype: Any) -> Array:
    """`astype`. XLA's own cast to bfloat16 can stop a loop from vectorizing, and stall LLVM."""
    if is_traced(xp) and dtype == xp.bfloat16:
        return xp.bitcast(xp.astype(bfloat16_bits(xp, x), xp.uint16), dtype)
    return xp.astype(x, dtype)


def signed(word: int) -> int:
    """The int32 with the low 32 bits of `word`."""
    return (word + 2**31) % 2**32 - 2**31
