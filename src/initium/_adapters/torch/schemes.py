"""What each function asks of the core: an initializer and a layout. No tensor is seen here."""

import dataclasses
import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from torch.nn.init import calculate_gain

from initium._spec import basic, scaling, structured
from initium._spec.arguments import MAX_RANK
from initium._spec.initializer import Initializer
from initium._spec.layout import Layout, as_layout

# A compiled graph holds only numbers and text, so a bridge passes the number of its initializer.
BRIDGED: weakref.WeakValueDictionary[int, Initializer] = weakref.WeakValueDictionary()

_ANY, _WEIGHT, _MATRIX = range(MAX_RANK + 1), range(2, MAX_RANK + 1), range(2, 3)
_LAYOUTS = Layout(""), Layout("out"), Layout("out in ...")  # the last one has PyTorch's fans


class Scheme(NamedTuple):
    build: Callable[..., Initializer]  # takes the function's own arguments, in its order
    ranks: range = _ANY  # of the tensors that it takes without a layout


def _by_keyword(factory: Callable[..., Initializer], *names: str) -> Callable[..., Initializer]:
    return lambda *values: factory(**dict(zip(names, values, strict=True)))


def _uniform(a: float, b: float) -> Initializer:
    return basic.normal(mean=a, std=0) if a == b else basic.uniform(low=a, high=b)


def _kaiming(distribution: str, a: float, mode: str, nonlinearity: str) -> Initializer:
    if not isinstance(mode, str) or mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f'mode must be "fan_in" or "fan_out", got {mode!r}.')
    gain = calculate_gain(nonlinearity, a)
    slope = {"relu": 0.0, "leaky_relu": a}.get(nonlinearity)
    if slope is None:
        return scaling.variance_scaling(scale=gain * gain, mode=mode, distribution=distribution)
    # √2 squared is not 2 in floating point, and the bits must be those of He's presets.
    he = scaling.he_uniform if distribution == "uniform" else scaling.he_normal
    return he(mode=mode, slope=slope)


SCHEMES = {
    "uniform_": Scheme(_uniform),
    "normal_": Scheme(_by_keyword(basic.normal, "mean", "std")),
    "trunc_normal_": Scheme(_by_keyword(basic.truncated_normal, "mean", "std", "low", "high")),
    "constant_": Scheme(basic.constant),
    "ones_": Scheme(basic.ones),
    "zeros_": Scheme(basic.zeros),
    "eye_": Scheme(structured.identity, _MATRIX),
    "dirac_": Scheme(lambda groups: structured.identity(), range(3, 6)),
    "xavier_uniform_": Scheme(_by_keyword(scaling.glorot_uniform, "gain"), _WEIGHT),
    "xavier_normal_": Scheme(_by_keyword(scaling.glorot_normal, "gain"), _WEIGHT),
    "kaiming_uniform_": Scheme(functools.partial(_kaiming, "uniform"), _WEIGHT),
    "kaiming_normal_": Scheme(functools.partial(_kaiming, "normal"), _WEIGHT),
    "orthogonal_": Scheme(_by_keyword(structured.orthogonal, "gain"), _WEIGHT),
    "sparse_": Scheme(_by_keyword(structured.sparse, "sparsity", "std"), _MATRIX),
    "lecun_uniform_": Scheme(_by_keyword(scaling.lecun_uniform, "gain"), _WEIGHT),
    "lecun_normal_": Scheme(_by_keyword(scaling.lecun_normal, "gain", "truncated"), _WEIGHT),
    "variance_scaling_": Scheme(
        _by_keyword(scaling.variance_scaling, "scale", "mode", "distribution"), _WEIGHT
    ),
    "unit_forget_gate_": Scheme(_by_keyword(structured.unit_forget_gate, "gates")),
    "bridge": Scheme(BRIDGED.__getitem__),
}


def translate(
    function: str, rank: int, layout: Any, arguments: tuple[Any, ...]
) -> tuple[Initializer, Layout]:
    """The initializer and the layout for a call on a tensor of `rank` axes."""
    try:
        return _remembered(function, rank, layout, *arguments)
    except TypeError:
        pass  # an argument is unhashable or mutable; or it is wrong, and raises again below
    return _translate(function, rank, as_layout(layout), arguments)


def as_torch_draws_complex(init: Initializer) -> Initializer:
    """PyTorch gives each part of a complex value the whole uniform bound, and the whole mean."""
    options = init.options
    if options.get("distribution") == "uniform":
        return scaling.variance_scaling(**{**options, "scale": 2 * options["scale"]})
    if options.get("mean"):
        raise ValueError(f"{init} has no mean for the imaginary part.")
    return init


@functools.lru_cache(maxsize=1024, typed=True)
def _remembered(
    function: str, rank: int, layout: Any, *arguments: Any
) -> tuple[Initializer, Layout]:
    if not all(isinstance(argument, int | float | str | None) for argument in arguments):
        raise TypeError("A tensor keeps its hash when its value changes.")
    return _translate(function, rank, as_layout(layout), arguments)


def _translate(
    function: str, rank: int, layout: Layout | None, arguments: tuple[Any, ...]
) -> tuple[Initializer, Layout]:
    build, ranks = SCHEMES[function]
    if layout is None and rank not in ranks:
        most = " or more" if ranks[-1] == MAX_RANK else f" to {ranks[-1]}" * (len(ranks) > 1)
        raise ValueError(
            f"tensor must have {ranks[0]}{most} axes for {function}, got {rank}. For any other "
            "shape, say what each axis is with layout=."
        )
    if function == "dirac_":
        layout = _dirac_layout(layout, *arguments)
    return build(*arguments), layout or _LAYOUTS[min(rank, 2)]


def _dirac_layout(layout: Layout | None, groups: int) -> Layout:
    if layout is None:  # PyTorch's centre is tap k // 2, which is ours counted from the other end
        return Layout("out in ...", groups=groups, flipped=True)
    if groups != 1 and layout.groups not in (1, groups):
        raise ValueError(f"groups={groups!r} contradicts layout={layout!r}. Give it once.")
    return layout if groups == 1 else dataclasses.replace(layout, groups=groups)
