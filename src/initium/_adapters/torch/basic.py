"""Functions whose scale is stated outright: constants, uniforms and normals."""

from typing import Any

from torch import Generator, Tensor

from initium._adapters.torch.call import call
from initium._spec.layout import LayoutLike


def uniform_(
    tensor: Tensor,
    a: float = 0.0,
    b: float = 1.0,
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Uniform on [a, b)."""
    return call("uniform_", tensor, (a, b), generator, seed, name, layout)


def normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Normal with this mean and standard deviation."""
    return call("normal_", tensor, (mean, std), generator, seed, name, layout)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """A normal restricted to [a, b]. The bounds are absolute, not in standard deviations."""
    return call("trunc_normal_", tensor, (mean, std, a, b), generator, seed, name, layout)


def constant_(
    tensor: Tensor,
    val: float,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Every element is `val`."""
    return call("constant_", tensor, (val,), None, seed, name, layout)


def ones_(
    tensor: Tensor, *, seed: Any = None, name: str | None = None, layout: LayoutLike | None = None
) -> Tensor:
    """Every element is 1."""
    return call("ones_", tensor, (), None, seed, name, layout)


def zeros_(
    tensor: Tensor, *, seed: Any = None, name: str | None = None, layout: LayoutLike | None = None
) -> Tensor:
    """Every element is 0."""
    return call("zeros_", tensor, (), None, seed, name, layout)
