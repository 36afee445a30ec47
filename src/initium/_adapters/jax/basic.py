"""The initializers of `jax.nn.initializers` that need no fans, and the bridge."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.nn.initializers import Initializer

from initium._adapters.jax import rules, scales
from initium._adapters.jax.adapter import adapt
from initium._adapters.jax.rules import Fixed
from initium._spec import arguments, basic, initializer
from initium._spec.layout import LayoutLike


def bridge(
    init: initializer.Initializer, *, layout: LayoutLike | None = None, dtype: Any = None
) -> Initializer:
    """Any initium initializer, yours included, in the form that JAX, Flax and Equinox call.

    The default layout is Flax's: `"... in out"`, and `"out"` for a vector.

    >>> import initium
    >>> bridge(initium.unit_forget_gate())(jax.random.key(0), (4,)).tolist()
    [0.0, 1.0, 0.0, 0.0]
    """
    init = initializer.check_initializer(init)
    return adapt("bridge", Fixed(init), dtype, layout, None, init=init)


def zeros(key: Any, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None) -> jax.Array:
    """An array of zeros. The key is ignored."""
    return _ZEROS(key, shape, dtype, out_sharding)


def ones(key: Any, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None) -> jax.Array:
    """An array of ones. The key is ignored."""
    return _ONES(key, shape, dtype, out_sharding)


_ZEROS, _ONES = bridge(basic.zeros()), bridge(basic.ones())


def zeros_init() -> Initializer:
    """`zeros`, by the spelling of Flax's `initializers` modules."""
    return zeros


def ones_init() -> Initializer:
    """`ones`, by the spelling of Flax's `initializers` modules."""
    return ones


def constant(value: Any, dtype: Any = None) -> Initializer:
    """Every element is `value`. An array broadcasts against the shape.

    >>> constant(0.5)(jax.random.key(0), (2,)).tolist()
    [0.5, 0.5]
    """
    if scales.is_traced(value):
        _, factor, shown = scales.split("value", value)
        return adapt("constant", Fixed(basic.ones()), dtype, None, factor, value=shown)
    init = basic.constant(value)
    return adapt("constant", Fixed(init), dtype, None, None, value=scales.shown(init))


def uniform(
    scale: Any = 1e-2, dtype: Any = None, *, layout: LayoutLike | None = None
) -> Initializer:
    """Uniform on [0, scale). As in JAX, it is not centred.

    >>> uniform(0.1)
    initium.jax.uniform(scale=0.1)
    """
    end, factor, shown = scales.split("scale", scale)
    init = basic.uniform(low=min(end, 0), high=max(end, 0)) if end else basic.zeros()
    return adapt("uniform", Fixed(init), dtype, layout, factor, scale=shown)


def normal(
    stddev: Any = 1e-2, dtype: Any = None, *, layout: LayoutLike | None = None
) -> Initializer:
    """Normal with mean 0 and this standard deviation."""
    std, factor, shown = scales.split("stddev", stddev)
    return adapt("normal", Fixed(basic.normal(std=abs(std))), dtype, layout, factor, stddev=shown)


def truncated_normal(
    stddev: Any = 1e-2,
    dtype: Any = None,
    lower: Any = -2.0,
    upper: Any = 2.0,
    *,
    layout: LayoutLike | None = None,
) -> Initializer:
    """`stddev` times a standard normal that is cut to [lower, upper].

    The cut narrows it: at ±2 the result has a standard deviation of 0.88 `stddev`. Bounds that
    are traced or arrays get JAX's own initializer.
    """
    if not (scales.is_number(lower) and scales.is_number(upper)):
        if layout is not None:
            raise TypeError(f"layout= needs numbers as lower and upper, got {lower!r}, {upper!r}.")
        return jax.nn.initializers.truncated_normal(stddev, dtype, lower, upper)
    lower = arguments.number("lower", lower, finite=False)
    upper = arguments.number("upper", upper, finite=False)
    if lower >= upper:
        raise ValueError(f"lower must be below upper, got lower={lower} and upper={upper}.")
    std, factor, shown = scales.split("stddev", stddev)
    init = basic.truncated_normal(std=abs(std), cut=(-upper, -lower) if std < 0 else (lower, upper))
    options = {"stddev": shown, "lower": lower, "upper": upper}
    return adapt("truncated_normal", Fixed(init), dtype, layout, factor, **options)


def orthogonal(
    scale: Any = 1.0, column_axis: int = -1, dtype: Any = None, *, layout: LayoutLike | None = None
) -> Initializer:
    """`scale` times a uniformly random matrix with orthonormal rows or columns.

    `column_axis` runs over its columns, and all other axes over its rows. Saxe et al. (2014).
    """
    gain, factor, shown = scales.split("scale", scale)
    axis = arguments.integer("column_axis", column_axis, least=None)
    rule = rules.Orthogonal(gain, axis)
    return adapt("orthogonal", rule, dtype, layout, factor, scale=shown, column_axis=axis)


def delta_orthogonal(
    scale: Any = 1.0, column_axis: int = -1, dtype: Any = None, *, layout: LayoutLike | None = None
) -> Initializer:
    """An orthogonal matrix at a kernel's centre tap, and zeros elsewhere. Xiao et al. (2018).

    As in JAX, `column_axis` names one of the last two axes, and either gives one distribution.
    """
    gain, factor, shown = scales.split("scale", scale)
    if not -2 <= arguments.integer("column_axis", column_axis, least=None) < 2:
        raise IndexError(f"column_axis must be -1 or -2, got {column_axis!r}.")
    rule = rules.DeltaOrthogonal(gain)
    return adapt("delta_orthogonal", rule, dtype, layout, factor, scale=shown)
