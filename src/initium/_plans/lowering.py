"""From a distribution and a dtype to a kernel and its parameters, or to why there is none."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from initium._kernels import elementwise
from initium._kernels.elementwise import Coordinates
from initium._kernels.normal import tails_reached
from initium._kernels.ops import Array, Namespace, make_complex
from initium._kernels.threefry import Key, substream
from initium._spec.distributions import (
    MAX_CUT,
    Band,
    Diagonal,
    Distribution,
    Normal,
    Sparse,
    Uniform,
)
from initium._spec.dtypes import DType
from initium._spec.gaussian import truncation
from initium._spec.geometry import Weight
from initium._spec.initializer import Initializer

_REACH = 6.3  # no normal draw lies further than this beyond the nearest kept point


class Kernel(NamedTuple):
    """A kernel's identity: all that decides its code."""

    function: Callable[..., Array]
    names: tuple[str, ...]
    variant: tuple[tuple[str, int], ...]
    stream: int = 0

    def __call__(self, xp: Namespace, key: Key, at: Coordinates, values: Sequence[Array]) -> Array:
        parameters = dict(zip(self.names, values, strict=True), **dict(self.variant))
        return self.function(xp, substream(key, self.stream), at, **parameters)


class ComplexKernel(NamedTuple):
    real: Kernel
    imaginary: Kernel

    def __call__(self, xp: Namespace, key: Key, at: Coordinates, values: Sequence[Array]) -> Array:
        split = len(self.real.names)
        parts = self.real(xp, key, at, values[:split]), self.imaginary(xp, key, at, values[split:])
        return make_complex(xp, *parts)


class Draw(NamedTuple):
    kernel: Any  # a Kernel or a ComplexKernel
    values: tuple[Any, ...]  # NumPy scalars


def bind(function: Callable[..., Array], stream: int = 0, /, **parameters: Any) -> Draw:
    values = {name: value for name, value in parameters.items() if type(value) is not int}
    variant = tuple((name, value) for name, value in parameters.items() if name not in values)
    return Draw(Kernel(function, tuple(values), variant, stream), tuple(values.values()))


def paired(real: Draw, imaginary: Draw) -> Draw:
    return Draw(ComplexKernel(real.kernel, imaginary.kernel), real.values + imaginary.values)


def lower(init: Initializer, weight: Weight, dtype: DType) -> Draw:
    with naming_range_errors(init, dtype):
        if dtype.kind != "complex":
            return lower_real(init.distribution(weight), weight, dtype)
        parts = enumerate(init.complex_parts(weight))
        return paired(*(lower_real(part, weight, dtype, number) for number, part in parts))


def lower_real(wanted: Distribution, weight: Weight, dtype: DType, stream: int = 0) -> Draw:
    real = dtype.compute
    match wanted:
        case Normal(mean, std) if std == 0:
            return bind(elementwise.point, value=level(mean, dtype))
        case Sparse(std) if std == 0:
            return bind(elementwise.point, value=real(0))
        case Normal(_, _, low, high) if wanted.flat:
            return lower_real(Uniform(low, high, closed=True), weight, dtype, stream)
        case Uniform(low, high, closed):
            half, mean = high / 2 - low / 2, low / 2 + high / 2
            check_range(dtype, half, mean, max(-low, high))
            bounds = _bounds(dtype, low, high if closed else math.nextafter(high, -math.inf))
            return bind(
                elementwise.uniform, stream, scale=real(half / 2**24), mean=real(mean), **bounds
            )
        case Normal(mean, std, low, high):
            below, above = wanted.cuts
            if max(below, -above) > MAX_CUT + 1e-6:
                raise RangeError(f"its bounds lie over {MAX_CUT} standard deviations out.")
            ends = max(below, min(above, 0) - _REACH), min(above, max(below, 0) + _REACH)
            check_range(dtype, std, mean, max(abs(mean + std * end) for end in ends))
            placing = {"scale": real(std), "mean": real(mean), **_bounds(dtype, low, high)}
            return bind(elementwise.normal, stream, **placing, **cells(below, above))
        case Sparse(std, zeros):
            check_range(dtype, std, 0.0, std * _REACH)
            counts = {"outputs": np.int32(weight.outputs), "zeros": np.int32(zeros)}
            sizes = {"scale": real(std), "tiny": real(dtype.tiny)}
            return bind(elementwise.sparse, part=stream, **sizes, **counts, **cells())
        case Band(value, outputs):
            span = {"start": np.int32(outputs.start), "stop": np.int32(outputs.stop)}
            return bind(elementwise.band, value=level(value, dtype), **span)
        case Diagonal(value):
            place = {"taps": np.int32(weight.taps), "centre": np.int32(weight.centre)}
            return bind(elementwise.diagonal, value=level(value, dtype), **place)
    raise TypeError(f"{wanted} is not drawn element by element.")


@functools.lru_cache(maxsize=256)
def cells(low: float = -math.inf, high: float = math.inf) -> dict[str, Any]:
    """The parameters of `standard_normal` for cuts in standard deviations."""
    kept = truncation(low, high)
    cell = kept.mass / 2**31
    below, above = kept.below + cell / 2, kept.above + cell / 2
    masses = {"cell": np.float32(cell), "below": np.float32(below), "above": np.float32(above)}
    return {**masses, "tails": tails_reached(min(below, above))}


class RangeError(ValueError):
    """A scale that a dtype cannot hold."""


@contextlib.contextmanager
def naming_range_errors(init: Initializer, dtype: DType) -> Iterator[None]:
    try:
        yield
    except RangeError as error:
        raise ValueError(f"{init} cannot be drawn in {dtype.name}: {error}") from None


def check_range(dtype: DType, scale: float, mean: float, largest: float) -> None:
    # A standard draw can be as small as 2⁻²⁶, and its product must not be subnormal.
    unflushed = 2.0 ** ((-1022 if dtype.compute is np.float64 else -126) + 26)
    if scale < (least := max(dtype.tiny, unflushed)):
        raise RangeError(f"its scale {scale:.3g} is below {least:.3g}, where values underflow.")
    if 0 < abs(mean) < unflushed:
        raise RangeError(f"its mean {mean:.3g} is below {unflushed:.3g}, where values underflow.")
    if (largest := max(largest, scale, abs(mean))) > dtype.max:
        raise RangeError(f"its values reach {largest:.3g}, and the dtype ends at {dtype.max:.3g}.")


def level(value: float, dtype: DType) -> Any:
    """A value that is written as it is."""
    if not dtype.min <= value <= dtype.max:
        raise RangeError(f"{value:.3g} is outside {dtype.min:.3g} to {dtype.max:.3g}.")
    if dtype.kind == "integer" and (value % 1 or abs(value) > 2**24):
        raise RangeError(f"{value!r} is not a whole number up to 2**24.")
    if dtype.kind != "integer" and 0 < abs(value) < dtype.tiny:
        raise RangeError(f"{value:.3g} is below {dtype.tiny:.3g}, where values underflow.")
    return dtype.compute(value)


def _bounds(dtype: DType, low: float, high: float) -> dict[str, Any]:
    """The outermost values of the dtype within [low, high], so that the cast stays inside."""
    if dtype.ceil(low) > dtype.floor(high):
        raise RangeError(f"the dtype has no value from {low!r} to {high!r}.")
    return {"low": dtype.compute(dtype.ceil(low)), "high": dtype.compute(dtype.floor(high))}
