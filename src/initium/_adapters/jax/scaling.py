"""`variance_scaling` of `jax.nn.initializers`, and its six presets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.nn.initializers import Initializer

from initium._adapters.jax import rules, scales
from initium._adapters.jax.adapter import adapt
from initium._spec import arguments, scaling
from initium._spec.layout import LayoutLike

Axes = int | Sequence[int]


def variance_scaling(
    scale: Any,
    mode: str,
    distribution: str,
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
    *,
    layout: LayoutLike | None = None,
) -> Initializer:
    """Centred values of variance `scale / fan`.

    Args:
        scale: The factor on the variance.
        mode: The fan: `"fan_in"`, `"fan_out"`, `"fan_avg"` or `"fan_geo_avg"`.
        distribution: `"normal"`, `"uniform"`, or `"truncated_normal"`, which is cut at two
            standard deviations and widened so that the variance still holds.
        in_axis: The axis or axes of the inputs.
        out_axis: The axis or axes of the outputs.
        batch_axis: Axes that count towards neither fan. All the others are kernel axes.
        dtype: The dtype of a call that gives none.
        layout: What each axis is, as in `"out in"`. It replaces the three axis arguments.

    >>> variance_scaling(2.0, "fan_in", "truncated_normal") == he_normal()
    True
    """
    number, factor, shown = scales.split("scale", scale)
    if isinstance(factor, np.ndarray) and (factor.real < 0).any():
        raise ValueError(f"scale must not be negative, got {scale!r}.")
    init = scaling.variance_scaling(scale=number, mode=mode, distribution=distribution)
    given = {"in_axis": in_axis, "out_axis": out_axis, "batch_axis": batch_axis}
    axes = {key: arguments.integers(key, x, least=-arguments.MAX_RANK) for key, x in given.items()}
    rule, root = rules.VarianceScaling(init, **axes), None if factor is None else factor**0.5
    options = init.options | {"scale": shown} | axes
    return adapt("variance_scaling", rule, dtype, layout, root, **options)


def glorot_uniform(
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
    *,
    layout: LayoutLike | None = None,
) -> Initializer:
    """Uniform on ±√(6 / (fan_in + fan_out)). Glorot and Bengio (2010)."""
    axes = in_axis, out_axis, batch_axis
    return variance_scaling(1.0, "fan_avg", "uniform", *axes, dtype, layout=layout)


def glorot_normal(
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
    *,
    layout: LayoutLike | None = None,
) -> Initializer:
    """Truncated normal of variance 2 / (fan_in + fan_out). Glorot and Bengio (2010)."""
    axes = in_axis, out_axis, batch_axis
    return variance_scaling(1.0, "fan_avg", "truncated_normal", *axes, dtype, layout=layout)


def he_uniform(
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
    *,
    layout: LayoutLike | None = None,
) -> Initializer:
    """Uniform on ±√(6 / fan_in). He et al. (2015)."""
    axes = in_axis, out_axis, batch_axis
    return variance_scaling(2.0, "fan_in", "uniform", *axes, dtype, layout=layout)


def he_normal(
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
    *,
    layout: LayoutLike | None = None,
) -> Initializer:
    """Truncated normal of variance 2 / fan_in. He et al. (2015)."""
    axes = in_axis, out_axis, batch_axis
    return variance_scaling(2.0, "fan_in", "truncated_normal", *axes, dtype, layout=layout)


def lecun_uniform(
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
    *,
    layout: LayoutLike | None = None,
) -> Initializer:
    """Uniform on ±√(3 / fan_in). LeCun et al. (1998)."""
    axes = in_axis, out_axis, batch_axis
    return variance_scaling(1.0, "fan_in", "uniform", *axes, dtype, layout=layout)


def lecun_normal(
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
    *,
    layout: LayoutLike | None = None,
) -> Initializer:
    """Truncated normal of variance 1 / fan_in. LeCun et al. (1998)."""
    axes = in_axis, out_axis, batch_axis
    return variance_scaling(1.0, "fan_in", "truncated_normal", *axes, dtype, layout=layout)
