"""Variance scaling, and the schemes of Glorot, He and LeCun as its presets."""

import math
from typing import Literal

from initium._spec import arguments
from initium._spec.basic import cut_normal
from initium._spec.distributions import Distribution, Normal, Uniform
from initium._spec.geometry import Weight
from initium._spec.initializer import Initializer, register

_FANS_OF_MODE = {
    "fan_in": ("fan_in",),
    "fan_out": ("fan_out",),
    "fan_avg": ("fan_in", "fan_out"),
    "fan_geo_avg": ("fan_in", "fan_out"),
}


class _VarianceScaling(Initializer):
    @property
    def needs_layout(self) -> bool:
        return any(fan not in self._options for fan in _FANS_OF_MODE[self._options["mode"]])

    def distribution(self, weight: Weight) -> Distribution:
        scale, mode, shape = (self._options[key] for key in ("scale", "mode", "distribution"))
        fans = [self._fan(which, weight) for which in _FANS_OF_MODE[mode]]
        fan = math.sqrt(math.prod(fans)) if mode == "fan_geo_avg" else sum(fans) / len(fans)
        if shape == "normal" or scale == 0:
            return Normal(0.0, math.sqrt(scale / fan))
        if shape == "uniform":
            bound = math.sqrt(3 * scale / fan)
            return Uniform(-bound, bound)
        return cut_normal(0.0, math.sqrt(scale / fan), (-2.0, 2.0), corrected=True)

    def _fan(self, which: str, weight: Weight) -> float:
        fan: float | None = self._options.get(which, getattr(weight, which))
        if fan is None:
            raise ValueError(
                f'layout "{" ".join(weight.roles)}" does not tell {which}, which {self} needs. '
                f"For a bias, state the layer's: {which}=..."
            )
        return fan or 1  # an empty weight has no connections, and nothing to scale


@register
def variance_scaling(
    *,
    scale: float = 1.0,
    mode: str = "fan_in",
    distribution: str = "normal",
    fan_in: float | None = None,
    fan_out: float | None = None,
) -> Initializer:
    """Centred values of variance `scale / fan`.

    Args:
        scale: The factor on the variance.
        mode: The fan: `"fan_in"`, `"fan_out"`, their mean `"fan_avg"`, or their geometric mean
            `"fan_geo_avg"`.
        distribution: `"normal"`, `"uniform"` on ±√(3 variance), or `"truncated_normal"`, which
            is cut at two standard deviations and widened so that the variance still holds.
        fan_in: The fan-in, in place of the layout's.
        fan_out: The fan-out, in place of the layout's.

    >>> variance_scaling(scale=2, mode="fan_out")
    variance_scaling(scale=2.0, mode='fan_out', distribution='normal')
    """
    fans = {"fan_in": fan_in, "fan_out": fan_out}
    return _VarianceScaling(
        "variance_scaling",
        scale=arguments.non_negative("scale", scale),
        mode=arguments.choice("mode", mode, _FANS_OF_MODE),
        distribution=arguments.choice(
            "distribution", distribution, ("uniform", "normal", "truncated_normal")
        ),
        **{key: arguments.positive(key, fan) for key, fan in fans.items() if fan is not None},
    )


def glorot_uniform(
    *, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> Initializer:
    """Uniform on ±gain·√(6 / (fan_in + fan_out)). Glorot and Bengio (2010).

    >>> from initium import describe
    >>> describe(glorot_uniform(), (2, 4), layout="out in").high
    1.0
    """
    return _preset(gain, 1, "fan_avg", "uniform", fan_in, fan_out)


def glorot_normal(
    *,
    gain: float = 1.0,
    truncated: bool = False,
    fan_in: float | None = None,
    fan_out: float | None = None,
) -> Initializer:
    """Normal with std gain·√(2 / (fan_in + fan_out)). Glorot and Bengio (2010).

    `truncated=True` gives the form of JAX and Keras, with the same variance.
    """
    return _preset(gain, 1, "fan_avg", _normal(truncated), fan_in, fan_out)


def he_uniform(
    *,
    gain: float = 1.0,
    mode: str = "fan_in",
    slope: float = 0.0,
    fan_in: float | None = None,
    fan_out: float | None = None,
) -> Initializer:
    """Uniform on ±gain·√(6 / ((1 + slope²) fan)), for a (leaky) ReLU. He et al. (2015)."""
    return _preset(gain, _rectifier(slope), mode, "uniform", fan_in, fan_out)


def he_normal(
    *,
    gain: float = 1.0,
    mode: str = "fan_in",
    slope: float = 0.0,
    truncated: bool = False,
    fan_in: float | None = None,
    fan_out: float | None = None,
) -> Initializer:
    """Normal with std gain·√(2 / ((1 + slope²) fan)), for a (leaky) ReLU. He et al. (2015).

    `truncated=True` gives the form of JAX and Keras, with the same variance.

    >>> from initium import describe
    >>> describe(he_normal(), (64, 8), layout="out in").std
    0.5
    """
    return _preset(gain, _rectifier(slope), mode, _normal(truncated), fan_in, fan_out)


def lecun_uniform(
    *, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> Initializer:
    """Uniform on ±gain·√(3 / fan_in). LeCun et al. (1998)."""
    return _preset(gain, 1, "fan_in", "uniform", fan_in, fan_out)


def lecun_normal(
    *,
    gain: float = 1.0,
    truncated: bool = False,
    fan_in: float | None = None,
    fan_out: float | None = None,
) -> Initializer:
    """Normal with std gain / √fan_in. LeCun et al. (1998).

    `truncated=True` gives the form of JAX and Keras, with the same variance.
    """
    return _preset(gain, 1, "fan_in", _normal(truncated), fan_in, fan_out)


def fan_in_uniform(*, gain: float = 1.0, fan_in: float | None = None) -> Initializer:
    """Uniform on ±gain / √fan_in: the default of PyTorch's layers, for weights and biases.

    >>> from initium import describe
    >>> describe(fan_in_uniform(fan_in=4), (10,)).high
    0.5
    """
    return _preset(gain, 1 / 3, "fan_in", "uniform", fan_in, None)


def _preset(
    gain: float, scale: float, mode: str, shape: str, fan_in: float | None, fan_out: float | None
) -> Initializer:
    gain = arguments.non_negative("gain", gain)
    return variance_scaling(
        scale=gain * gain * scale, mode=mode, distribution=shape, fan_in=fan_in, fan_out=fan_out
    )


def _rectifier(slope: float) -> float:
    slope = arguments.number("slope", slope)
    return 2 / (1 + slope * slope)


def _normal(truncated: bool) -> Literal["normal", "truncated_normal"]:
    return "truncated_normal" if arguments.flag("truncated", truncated) else "normal"
