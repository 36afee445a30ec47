"""What each logical weight should look like, and the ways in which its values may differ."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from initium._diagnostics.laws import Interval, Law, Term, law_of, summed
from initium._dispatch import sample
from initium._models import logical
from initium._models.logical import Values
from initium._models.parameter import Parameter
from initium._models.writes import whole
from initium._spec.distributions import Formula, Moments, Orthogonal
from initium._spec.dtypes import DType
from initium._spec.geometry import Weight
from initium._spec.initializer import Initializer

LIMITS = 8  # a lower and an upper one for the mean, the std, the minimum and the maximum


class Expected(NamedTuple):
    """The moments of a weight, with either their `law` or the `exact` values.

    Attributes:
        rigid: The sum of squares is not left to chance.
        taps: Only one value in so many is drawn.
    """

    moments: Moments
    law: Law | None = None
    exact: Values | None = None
    rigid: bool = False
    taps: int = 1

    def plus(self, other: "Expected") -> "Expected":
        """For a cell that stores the sum of its two biases."""
        a, b = self.moments, other.moments
        name = b.distribution if not a.std else a.distribution if not b.std else "sum"
        std = math.hypot(a.std, b.std)
        moments = Moments(name, a.mean + b.mean, std, a.low + b.low, a.high + b.high)
        if self.exact is not None and other.exact is not None:
            return Expected(moments, exact=self.exact + other.exact)
        if self.law and other.law:
            return Expected(
                moments, summed(Term(self.law, a.std / std), Term(other.law, b.std / std))
            )
        return Expected(moments, None if a.std and b.std else self.law or other.law)


def parts(parameter: Parameter, stored: Values) -> list[tuple[str, Values]]:
    """The name and the values of each part. A block without a label goes by its outputs."""
    geometry, split = parameter.geometry, logical.split(parameter, stored)
    found = []
    for name, (weight, _, _) in zip(parameter.part_names, geometry.parts, strict=True):
        values, span = split[name], weight.span
        if not geometry.labelled and len(geometry.blocks) > 1 and values.size:
            values = values.reshape(-1, weight.fused_outputs, weight.columns)
            name, values = f"{name}[{span.start}:{span.stop}]", values[:, span.start : span.stop]
        found.append((name, values))
    return found


def expectations(
    parameter: Parameter, inits: Sequence[Initializer | None], dtype: DType
) -> list[Expected | None]:
    """For each part. Of a complex weight, they describe the real parts."""
    weights = [part.weight for part in parameter.geometry.parts]
    if 0 in parameter.shape:
        return [None] * len(weights)
    pairs = zip(inits, weights, strict=True)
    found = [_expected(init, weight, dtype) if init else None for init, weight in pairs]
    if any(one and not one.law for one in found):  # whatever the seed, these are the same
        shape, layout, name = parameter.shape, parameter.layout, parameter.name
        array = sample(whole(inits), shape, layout=layout, seed=0, name=name, dtype=dtype.name)
        drawn = parts(parameter, array)
        for at, (one, (_, values)) in enumerate(zip(found, drawn, strict=True)):
            if one and not one.law:
                exact = real(values)
                figures = (exact.mean(), exact.std(), exact.min(), exact.max())
                found[at] = Expected(
                    Moments(one.moments.distribution, *map(float, figures)), None, exact
                )
    return found


def real(values: Values) -> Values:
    return np.real(values).astype(np.float64)


def differences(values: Values, expected: Expected, dtype: DType, risk: float) -> Iterator[str]:
    """Chance alone crosses each of the `LIMITS` with at most the probability `risk`."""
    (_, mean, std, low, high), law, count = expected.moments, expected.law, values.size

    def rounding(size: Any) -> Any:
        return 0.0 if dtype.kind == "integer" else abs(size) * 2.0**-dtype.mantissa + dtype.tiny

    exact = expected.exact
    if exact is not None and (wrong := int((abs(values - exact) > rounding(exact)).sum())):
        yield f"{wrong:,} of {count:,} values differ"
    if law is None:
        return
    least, most = float(values.min()), float(values.max())

    def side(value: float, limits: Interval, size: float) -> int:
        slack = law.error * std + rounding(size)
        return int(value > limits[1] * std + slack) - int(value < limits[0] * std - slack)

    size, offset = math.hypot(mean, std), float(values.mean()) - mean
    if shifted := side(offset, law.mean(count, risk), size):
        yield f"mean too {'high' if shifted > 0 else 'low'}"
    # About the expected mean, unless that is already known to be wrong.
    rms = math.hypot(float(values.std()), 0 if shifted else offset)
    limits = (1.0, 1.0) if expected.rigid else law.rms(count / expected.taps, risk)
    if (scaled := side(rms, limits, size)) and not (shifted and count == 1):
        yield f"std too {'large' if scaled > 0 else 'small'}"
    if least < low - rounding(low) or most > high + rounding(high):
        yield "out of bounds"
    elif not (shifted or scaled or "orthogonal" in expected.moments.distribution):
        for word, sign, value in (("min", -1, least), ("max", 1, most)):
            if far := side(sign * (value - mean), law.largest(count, risk, sign), value):
                yield f"{word} too {'high' if far * sign > 0 else 'low'}"


def _expected(init: Initializer, weight: Weight, dtype: DType) -> Expected:
    is_complex = dtype.kind == "complex"
    distribution = init.complex_parts(weight)[0] if is_complex else init.distribution(weight)
    moments = distribution.moments(weight)
    if not (init.random and moments.std):
        return Expected(moments)
    law = law_of(distribution, weight.outputs)
    if isinstance(distribution, Formula):  # its moments come from a sample, which bounds nothing
        moments = moments._replace(low=-math.inf, high=math.inf)
    if not isinstance(distribution, Orthogonal):
        return Expected(moments, law)
    if is_complex:
        return Expected(moments._replace(std=moments.std / math.sqrt(2)), law, taps=weight.taps)
    # A framework draws one matrix for all gates, and a gate of that has no fixed sum of squares.
    rigid = weight.outputs == weight.fused_outputs
    return Expected(moments, law, rigid=rigid, taps=weight.taps if distribution.delta else 1)
