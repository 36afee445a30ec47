"""Functions whose scale follows the fans: PyTorch's, or those of `layout` if one is given."""

from typing import Any

from torch import Generator, Tensor

from initium._adapters.torch.call import call
from initium._spec.layout import LayoutLike


def xavier_uniform_(
    tensor: Tensor,
    gain: float = 1.0,
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Uniform on ±gain·√(6 / (fan_in + fan_out)). Glorot and Bengio (2010)."""
    return call("xavier_uniform_", tensor, (gain,), generator, seed, name, layout)


def xavier_normal_(
    tensor: Tensor,
    gain: float = 1.0,
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Normal with std gain·√(2 / (fan_in + fan_out)). Glorot and Bengio (2010)."""
    return call("xavier_normal_", tensor, (gain,), generator, seed, name, layout)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Uniform on ±calculate_gain(nonlinearity, a)·√(3 / fan). He et al. (2015)."""
    return call("kaiming_uniform_", tensor, (a, mode, nonlinearity), generator, seed, name, layout)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Normal with std calculate_gain(nonlinearity, a) / √fan. He et al. (2015)."""
    return call("kaiming_normal_", tensor, (a, mode, nonlinearity), generator, seed, name, layout)


def lecun_uniform_(
    tensor: Tensor,
    gain: float = 1.0,
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Uniform on ±gain·√(3 / fan_in). LeCun et al. (1998)."""
    return call("lecun_uniform_", tensor, (gain,), generator, seed, name, layout)


def lecun_normal_(
    tensor: Tensor,
    gain: float = 1.0,
    generator: Generator | None = None,
    *,
    truncated: bool = False,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Normal with std gain / √fan_in. LeCun et al. (1998).

    `truncated=True` gives the form of JAX and Keras, with the same variance.
    """
    return call("lecun_normal_", tensor, (gain, truncated), generator, seed, name, layout)


def variance_scaling_(
    tensor: Tensor,
    scale: float = 1.0,
    mode: str = "fan_in",
    distribution: str = "normal",
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Centred values of variance `scale / fan`, with the options of `initium.variance_scaling`."""
    return call(
        "variance_scaling_", tensor, (scale, mode, distribution), generator, seed, name, layout
    )
