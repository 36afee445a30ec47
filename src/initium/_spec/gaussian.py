"""The mass and moments of a truncated unit normal.

These numbers scale every value, so they must not depend on the platform's `erfc` and `exp`.
Decimal arithmetic gives the same digits everywhere, and enough of them to survive cancellation.
"""

import functools
from decimal import Context, Decimal, localcontext
from typing import NamedTuple

_INFINITE = 13  # a cut beyond this changes no float64 result
_ROOT_TWO_PI = Decimal(
    "2.506628274631000502415765284811045253006986740609938316629923576342293654607841974946595838378"
)


class Truncation(NamedTuple):
    below: float  # the mass cut off on each side
    above: float
    mass: float
    mean: float
    std: float


@functools.lru_cache(maxsize=1024)
def truncation(low: float, high: float) -> Truncation:
    """The unit normal restricted to [low, high]."""
    with localcontext(Context(prec=90)):
        (below, density_low, edge_low), (upto, density_high, edge_high) = _at(low), _at(high)
        mass = upto - below
        mean = (density_low - density_high) / mass
        variance = 1 + (edge_low - edge_high) / mass - mean * mean
        return Truncation(*map(float, (below, 1 - upto, mass, mean, variance.sqrt())))


def _at(point: float) -> tuple[Decimal, Decimal, Decimal]:
    """Φ(x), φ(x) and xφ(x), by the series Φ(x) = 1/2 + φ(x) (x + x³/3 + x⁵/(3·5) + ...)."""
    if abs(point) > _INFINITE:
        return Decimal(point > 0), Decimal(0), Decimal(0)
    x = Decimal(point)
    total, term, odd = Decimal(0), x, 1
    while total + term != total:
        total, odd = total + term, odd + 2
        term = term * x * x / odd
    density = (-x * x / 2).exp() / _ROOT_TWO_PI
    return Decimal("0.5") + density * total, density, x * density
