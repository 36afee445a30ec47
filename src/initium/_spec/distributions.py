"""What an initializer asks for, once it knows the weight: plain numbers and their moments."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from initium._spec.gaussian import truncation
from initium._spec.geometry import Weight

MAX_CUT = 8  # how far out, in standard deviations, the kept interval may begin


class Moments(NamedTuple):
    distribution: str
    mean: float
    std: float
    low: float
    high: float


class Uniform(NamedTuple):
    low: float
    high: float
    closed: bool = False  # whether `high` itself may occur

    def moments(self, weight: Weight) -> Moments:
        mean, half = self.low / 2 + self.high / 2, self.high / 2 - self.low / 2
        return Moments("uniform", mean, half / math.sqrt(3), self.low, self.high)

    def scaled(self, factor: float, mean: float) -> "Uniform":
        half = (self.high - self.low) / 2 * factor
        return Uniform(mean - half, mean + half)


class Normal(NamedTuple):
    """A normal of this mean and deviation, restricted to [low, high]."""

    mean: float
    std: float
    low: float = -math.inf
    high: float = math.inf

    @property
    def cuts(self) -> tuple[float, float]:
        return (self.low - self.mean) / self.std, (self.high - self.mean) / self.std

    @property
    def flat(self) -> bool:
        """Whether so thin a slice is kept that a uniform draw is the more accurate one."""
        low, high = self.cuts
        return (high - low) * (high - low) * max(-low, high) <= 4e-5

    def moments(self, weight: Weight) -> Moments:
        if self.std == 0:
            return Moments("constant", self.mean, 0.0, self.mean, self.mean)
        if math.isinf(self.low) and math.isinf(self.high):
            return Moments("normal", self.mean, self.std, self.low, self.high)
        if self.flat:
            _, mean, std, _, _ = Uniform(self.low, self.high).moments(weight)
        else:
            kept = truncation(*self.cuts)
            mean, std = self.mean + self.std * kept.mean, self.std * kept.std
        return Moments("truncated_normal", mean, std, self.low, self.high)

    def scaled(self, factor: float, mean: float) -> "Normal":
        low, high = (mean + (bound - self.mean) * factor for bound in (self.low, self.high))
        return Normal(mean, self.std * factor, low, high)


class Constant(NamedTuple):
    value: Any  # a NumPy array that broadcasts to the stored shape

    def moments(self, weight: Weight) -> Moments:
        value = self.value
        low, high = float(value.real.min()), float(value.real.max())
        std = 0.0 if value.size == 1 else float(value.std())
        return Moments("constant", float(value.real.mean()), std, low, high)


class Band(NamedTuple):
    """`value` on a range of outputs, and zero on the others."""

    value: float
    outputs: range

    def moments(self, weight: Weight) -> Moments:
        return _two_point(self.value, len(self.outputs) / max(weight.outputs, 1), "constant")


class Diagonal(NamedTuple):
    """`value` from input i to output i at the kernel's centre, and zero elsewhere."""

    value: float

    def moments(self, weight: Weight) -> Moments:
        share = 1 / max(max(weight.outputs, weight.inputs) * weight.taps, 1)
        return _two_point(self.value, share, "identity")


class Sparse(NamedTuple):
    """A centred normal, but for `zeros` of each input's outputs."""

    std: float
    zeros: int

    def moments(self, weight: Weight) -> Moments:
        std = self.std * math.sqrt(1 - self.zeros / max(weight.outputs, 1))
        return Moments("sparse", 0.0, std, *((-math.inf, math.inf) if std else (0.0, 0.0)))

    def scaled(self, factor: float, mean: float) -> "Sparse":
        return self._replace(std=self.std * factor)


class Orthogonal(NamedTuple):
    """`gain` times a Haar matrix of outputs × columns, or with `delta` of outputs × inputs."""

    gain: float
    delta: bool = False

    def moments(self, weight: Weight) -> Moments:
        columns = weight.inputs if self.delta else weight.columns
        share = 1 / max(max(weight.outputs, columns) * (weight.taps if self.delta else 1), 1)
        name, bound = "delta_orthogonal" if self.delta else "orthogonal", abs(self.gain)
        return Moments(name, 0.0, bound * math.sqrt(share), -bound, bound)


class Formula(NamedTuple):
    """A user's function of (namespace, draws), with a fixed sample of its values."""

    function: Callable[[Any, Any], Any]
    sample: Callable[[Any], Any]  # from draws of the given dtype

    def moments(self, weight: Weight) -> Moments:
        return Constant(self.sample(float)).moments(weight)._replace(distribution="custom")


Distribution = Uniform | Normal | Constant | Band | Diagonal | Sparse | Orthogonal | Formula


def _two_point(value: float, share: float, name: str) -> Moments:
    taken = [level for level, mass in ((value, share), (0.0, 1 - share)) if mass]
    std = abs(value) * math.sqrt(share * (1 - share))
    return Moments(name, value * share, std, min(taken), max(taken))
