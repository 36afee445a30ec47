"""`describe`: what an initializer would draw, without drawing it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from initium._spec import arguments
from initium._spec.geometry import Geometry, Weight
from initium._spec.initializer import Initializer, check_initializer
from initium._spec.layout import Layout, LayoutLike, as_layout


@dataclass(frozen=True)
class Description:
    """The distribution of a weight's values.

    `mean` and `std` are those of the result, after any truncation, and `low` and `high` bound it.
    A fan is None where the layout does not tell it. For a fused weight the figures are pooled, a
    fan that differs between blocks is None, and `blocks` describes each by label or position.
    """

    distribution: str
    fan_in: float | None
    fan_out: float | None
    mean: float
    std: float
    low: float
    high: float
    blocks: dict[str | int, "Description"] = field(default_factory=dict, repr=False, hash=False)

    @property
    def variance(self) -> float:
        return self.std * self.std


def describe(
    init: Initializer, shape: int | Sequence[int], *, layout: LayoutLike | None = None
) -> Description:
    """The fans, moments and bounds that `init` gives a weight of this shape and layout.

    >>> from initium import he_normal
    >>> d = describe(he_normal(), (128, 3, 5, 5), layout="out in ...")
    >>> d.distribution, d.fan_in, d.fan_out, round(d.std, 4)
    ('normal', 75, 3200, 0.1633)
    """
    init, shape, given = check_initializer(init), arguments.shape(shape), as_layout(layout)
    geometry = Geometry(given or default_layout(init, shape, named=False), shape)
    each = [_describe(init, weight, given is not None) for weight in geometry.weights]
    if geometry.layout.blocks is None:
        return each[0]
    shares = [(w.outputs or 1) / (w.fused_outputs or len(each)) for w in geometry.weights]
    pairs = list(zip(shares, each, strict=True))
    mean = math.fsum(share * d.mean for share, d in pairs)
    variance = math.fsum(share * (d.variance + (d.mean - mean) ** 2) for share, d in pairs)
    return Description(
        each[0].distribution,
        each[0].fan_in,
        each[0].fan_out if len({d.fan_out for d in each}) == 1 else None,
        mean,
        math.sqrt(variance),
        min(d.low for d in each),
        max(d.high for d in each),
        {w.label or i: d for i, (w, d) in enumerate(zip(geometry.weights, each, strict=True))},
    )


def default_layout(init: Initializer, shape: tuple[int, ...], named: bool) -> Layout:
    """The layout of a draw that was given none: an error wherever a guess could be wrong."""
    example = {0: "", 1: "out", 2: "out in"}.get(len(shape), "out in ...")
    fix = f'Say what each axis of shape {shape} is, as in layout="{example}".'
    if init.needs_layout:
        raise ValueError(f"layout is required, because {init} depends on it. {fix}")
    if len(shape) > 1 and named and init.random:
        raise ValueError(
            "layout is required for a named draw of two or more axes, so that the values are "
            f"the same however a framework stores them. {fix}"
        )
    return Layout(["out", *["in"] * len(shape)][: len(shape)])


def _describe(init: Initializer, weight: Weight, laid_out: bool) -> Description:
    moments = init.distribution(weight).moments(weight)
    stated: dict[str, Any] = {} if init.scheme == "constant" else init.options
    fan_in, fan_out = (
        stated.get(fan, getattr(weight, fan) if laid_out else None) for fan in ("fan_in", "fan_out")
    )
    return Description(moments.distribution, fan_in, fan_out, *moments[1:])
