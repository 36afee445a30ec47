"""Initializers whose scale is stated outright: constants, uniforms and normals."""

import math
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from initium._spec import arguments
from initium._spec.distributions import MAX_CUT, Constant, Distribution, Normal, Uniform
from initium._spec.gaussian import truncation
from initium._spec.geometry import Weight
from initium._spec.initializer import Initializer, register


class _Fixed(Initializer):
    """One distribution, whatever the weight."""

    _distribution: Distribution
    _part: Distribution | None  # of both parts of a complex value, where bounds are given outright

    def __init__(
        self, scheme: str, whole: Distribution, part: Distribution | None, /, **options: Any
    ) -> None:
        super().__init__(scheme, **options)
        vars(self).update(_distribution=whole, _part=part)

    def distribution(self, weight: Weight) -> Distribution:
        return self._distribution

    def complex_parts(self, weight: Weight) -> tuple[Distribution, Distribution]:
        return (self._part, self._part) if self._part else super().complex_parts(weight)


class _Constant(Initializer):
    random = False
    _value: np.ndarray[Any, Any]

    def __init__(self, value: np.ndarray[Any, Any]) -> None:
        value.flags.writeable = False
        text = repr(value.tolist()) if value.size <= 16 else _summary(value)
        vars(self).update(scheme="constant", _value=value, _identity=f"constant({text})")
        vars(self).update(cacheable=value.size <= 2**12)

    @property
    def options(self) -> dict[str, Any]:
        return {"value": self._value.tolist()}

    def distribution(self, weight: Weight) -> Distribution:
        return Constant(self._value)


@register
def constant(value: Any) -> Initializer:
    """Every element is `value`. An array broadcasts against the stored shape.

    >>> constant(0.25)
    constant(0.25)
    """
    try:
        array = np.asarray(value.tolist() if hasattr(value, "detach") else value)
    except ValueError as error:
        raise ValueError(f"value must be a number or a rectangular array: {error}") from None
    kinds = (np.int64, np.float64, np.complex128) if array.size else ()
    wide = next((kind for kind in kinds if np.can_cast(array.dtype, kind)), None)
    if wide is None:
        raise TypeError(f"value must be a number or a non-empty array of numbers, got {value!r}.")
    array = array.astype(wide)
    if np.isnan(array).any():
        raise ValueError(f"value must not be NaN, got {value!r}.")
    return _Constant(array)


def zeros() -> Initializer:
    """Every element is 0."""
    return _ZEROS


def ones() -> Initializer:
    """Every element is 1."""
    return _ONES


_ZEROS, _ONES = _Constant(np.array(0.0)), _Constant(np.array(1.0))


@register
def uniform(
    *, bound: float | None = None, low: float | None = None, high: float | None = None
) -> Initializer:
    """Uniform on [low, high), or on [-bound, bound). `high` never occurs, in any dtype.

    >>> uniform(bound=0.05)
    uniform(low=-0.05, high=0.05)
    """
    if bound is not None and low is None and high is None:
        high = arguments.non_negative("bound", bound)
        if high == 0:
            return zeros()
        low = -high
    elif bound is not None or low is None or high is None:
        raise TypeError("uniform takes either bound=, or both low= and high=.")
    low, high = arguments.interval(low, high)
    return _Fixed("uniform", Uniform(low, high), Uniform(low, high), low=low, high=high)


@register
def normal(*, std: float, mean: float = 0.0) -> Initializer:
    """Normal with this standard deviation and mean. Values reach 6.2 standard deviations.

    >>> normal(std=0.02)
    normal(std=0.02, mean=0.0)
    """
    std, mean = arguments.non_negative("std", std), arguments.number("mean", mean)
    return _Fixed("normal", Normal(mean, std), None, std=std, mean=mean)


@register
def truncated_normal(
    *,
    std: float,
    mean: float = 0.0,
    cut: float | Sequence[float] | None = None,
    low: float | None = None,
    high: float | None = None,
    corrected: bool = False,
) -> Initializer:
    """A normal restricted to an interval, both ends included.

    Args:
        std: The standard deviation before the cut, which narrows it: to 0.88 `std` at `cut=2`.
        mean: The mean before the cut.
        cut: The interval in standard deviations from the mean: `c` for (-c, c), or a signed pair.
            It is 2 unless `low` or `high` is given.
        low: An absolute lower bound, instead of `cut`.
        high: An absolute upper bound, instead of `cut`.
        corrected: Widen the normal so that `std` is that of the result.

    >>> truncated_normal(std=0.02, cut=3)
    truncated_normal(std=0.02, mean=0.0, cut=(-3.0, 3.0), corrected=False)
    """
    std, mean = arguments.non_negative("std", std), arguments.number("mean", mean)
    corrected = arguments.flag("corrected", corrected)
    if low is None and high is None:
        cut = _cuts(2 if cut is None else cut)
        whole = cut_normal(mean, std, cut, corrected)
        return _Fixed(
            "truncated_normal", whole, None, std=std, mean=mean, cut=cut, corrected=corrected
        )
    if cut is not None or corrected:
        raise TypeError("low= and high= are absolute bounds; they go without cut= and corrected=.")
    given = {key for key, bound in (("low", low), ("high", high)) if bound is not None}
    low, high = arguments.interval(
        low if "low" in given else -math.inf, high if "high" in given else math.inf, finite=False
    )
    if max(low - mean, mean - high) > MAX_CUT * std:
        raise _too_far(f"low={low} and high={high}, with mean={mean} and std={std}")
    bounds = {key: bound for key, bound in (("low", low), ("high", high)) if key in given}
    whole, part = Normal(mean, std, low, high), Normal(mean, std * math.sqrt(0.5), low, high)
    return _Fixed("truncated_normal", whole, part, std=std, mean=mean, **bounds)


def cut_normal(mean: float, std: float, cut: tuple[float, float], corrected: bool) -> Normal:
    if std == 0:
        return Normal(mean, std)
    if corrected:
        flat = Normal(0.0, 1.0, *cut).flat
        std /= (cut[1] - cut[0]) / math.sqrt(12) if flat else truncation(*cut).std
    return Normal(mean, std, mean + cut[0] * std, mean + cut[1] * std)


def _cuts(cut: Any) -> tuple[float, float]:
    if not isinstance(cut, list | tuple) and not getattr(cut, "ndim", 0):
        half = arguments.number("cut", cut, finite=False)
        if half <= 0:
            raise ValueError(f"cut must be positive, got {cut!r}.")
        return -half, half
    ends = [arguments.number("cut", end, finite=False) for end in cut]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"cut must be one number or a rising pair such as (-2, 3), got {cut!r}.")
    if max(ends[0], -ends[1]) > MAX_CUT:
        raise _too_far(f"cut={cut!r}")
    return ends[0], ends[1]


def _too_far(given: str) -> ValueError:
    return ValueError(
        f"The interval must come within {MAX_CUT} standard deviations of the mean; got {given}."
    )


def _summary(value: np.ndarray[Any, Any]) -> str:
    return (
        f"<{value.dtype}{list(value.shape)} {blake2b(value.tobytes(), digest_size=16).hexdigest()}>"
    )
