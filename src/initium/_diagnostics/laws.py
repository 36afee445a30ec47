"""How far the figures of n values may stray by chance, for any distribution that initium draws.

The limits are Chernoff bounds, computed from the distribution on a grid. Unlike a normal
approximation they hold for every n, so a bias of three values is no special case.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from initium._models.logical import Values
from initium._spec.distributions import Distribution, Formula, Normal, Sparse, Uniform

_CELLS = 2048
_REACH = 8.5  # standard deviations, beyond any draw
_SLOPES = np.geomspace(1e-6, 1e6, 121)

Interval = tuple[float, float]


class Law:
    """The shape of a distribution: masses on points, shifted and scaled to mean 0 and variance 1.

    Attributes:
        cell: How far a value may lie from its point. Infinite if the tails are not known.
        error: The uncertainty of the moments, in standard deviations.
    """

    def __init__(self, points: Values, masses: Values, cell: float, error: float = 1e-4) -> None:
        order = np.argsort(points)
        points, self.masses = points[order], masses[order] / masses.sum()
        points = points - points @ self.masses
        std = math.sqrt(points**2 @ self.masses) or 1.0
        self.points, self.cell, self.error = points / std, cell / std, error

    def mean(self, count: float, risk: float) -> Interval:
        """The mean of `count` values lies beyond each end with at most the probability `risk`."""
        return _limits(self._cumulants[0], count, risk)

    def rms(self, count: float, risk: float) -> Interval:
        low, high = _limits(self._cumulants[1], count, risk)
        return math.sqrt(max(low, 0)), math.sqrt(high)

    def largest(self, count: int, risk: float, sign: int) -> Interval:
        """The limits of the maximum, or with `sign` -1 those of the negated minimum."""
        points, tail = sign * self.points[::-sign], np.cumsum(self.masses[::-sign])
        shares = [-math.expm1(math.log(risk) / count), risk / count]
        low, high = points[np.searchsorted(tail, shares).clip(max=len(tail) - 1)]
        return low - self.cell, high + self.cell

    @functools.cached_property
    def _cumulants(self) -> list[list[Values]]:
        return [
            [_log_mean_exp(sign * values, self.masses) for sign in (-1, 1)]
            for values in (self.points, self.points**2)
        ]


class Term(NamedTuple):
    law: Law
    std: float


def law_of(distribution: Distribution, outputs: int) -> Law:
    """Orthogonal entries stray less than independent normal ones, which stand in for them."""
    if isinstance(distribution, Uniform) or getattr(distribution, "flat", False):
        return _normal(-1e-6, 1e-6)
    if isinstance(distribution, Normal):
        return _normal(*(float(f"{cut:.9g}") for cut in distribution.cuts))
    if isinstance(distribution, Sparse):
        return _sparse(distribution.zeros / outputs)
    if isinstance(distribution, Formula):
        drawn = np.ravel(distribution.sample(float))
        return Law(drawn, np.ones(drawn.size), math.inf, 8 / math.sqrt(drawn.size))
    return _normal(-math.inf, math.inf)


@functools.lru_cache(maxsize=16)
def summed(first: Term, second: Term) -> Law:
    def coarse(term: Term) -> tuple[Values, Values, float]:
        law, step = term.law, len(term.law.points) // 64 + 1
        starts = np.arange(0, len(law.points), step)
        masses = np.add.reduceat(law.masses, starts)
        points = np.add.reduceat(law.points * law.masses, starts) / masses
        return points * term.std, masses, law.cell * step * term.std

    (a, p, cell), (b, q, other) = coarse(first), coarse(second)
    error = max(first.law.error, second.law.error, 1e-2)
    return Law(np.add.outer(a, b).ravel(), np.outer(p, q).ravel(), cell + other, error)


@functools.lru_cache(maxsize=64)
def _normal(low: float, high: float) -> Law:
    low, high = max(low, min(high, 0) - _REACH), min(high, max(low, 0) + _REACH)
    cell = (high - low) / _CELLS
    points = low + cell * (np.arange(_CELLS) + 0.5)
    return Law(points, np.exp(-(points**2) / 2), cell)


@functools.lru_cache(maxsize=64)
def _sparse(share: float) -> Law:
    dense = _normal(-math.inf, math.inf)
    if not share:
        return dense
    return Law(np.append(dense.points, 0), np.append(dense.masses * (1 - share), share), dense.cell)


def _log_mean_exp(values: Values, masses: Values) -> Values:
    top = values.max()
    with np.errstate(under="ignore"):
        return np.asarray(_SLOPES * top + np.log(np.exp(np.outer(_SLOPES, values - top)) @ masses))


def _limits(cumulants: list[Values], count: float, risk: float) -> Interval:
    low, high = (float(((one - math.log(risk) / count) / _SLOPES).min()) for one in cumulants)
    return -low, high
