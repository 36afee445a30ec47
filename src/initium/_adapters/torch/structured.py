"""Functions that depend on an element's place in the weight."""

from typing import Any

from torch import Generator, Tensor

from initium._adapters.torch.call import call
from initium._spec.layout import LayoutLike


def eye_(
    tensor: Tensor, *, seed: Any = None, name: str | None = None, layout: LayoutLike | None = None
) -> Tensor:
    """The identity matrix, which may be rectangular."""
    return call("eye_", tensor, (), None, seed, name, layout)


def dirac_(
    tensor: Tensor,
    groups: int = 1,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """A convolution kernel that copies input i to output i of each group.

    The ones are at tap k // 2, or with `layout` at (k - 1) // 2, as in `initium.identity`.
    """
    return call("dirac_", tensor, (groups,), None, seed, name, layout)


def orthogonal_(
    tensor: Tensor,
    gain: float = 1,
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """`gain` times a random orthogonal matrix, over flattened trailing axes. Saxe et al. (2014)."""
    return call("orthogonal_", tensor, (gain,), generator, seed, name, layout)


def sparse_(
    tensor: Tensor,
    sparsity: float,
    std: float = 0.01,
    generator: Generator | None = None,
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """Normal values, with ⌈sparsity · rows⌉ zeros in each column. Martens (2010)."""
    return call("sparse_", tensor, (sparsity, std), generator, seed, name, layout)


def unit_forget_gate_(
    tensor: Tensor,
    gates: str = "ifgo",
    *,
    seed: Any = None,
    name: str | None = None,
    layout: LayoutLike | None = None,
) -> Tensor:
    """An LSTM bias: ones on the forget gate and zeros elsewhere. Jozefowicz et al. (2015).

    `nn.LSTM` adds two biases, so use this on `bias_ih` and `zeros_` on `bias_hh`.
    """
    return call("unit_forget_gate_", tensor, (gates,), None, seed, name, layout)
