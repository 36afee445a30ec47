"""One call, run now: by the core, or by `torch.nn.init` where the core declines."""

from typing import Any

import torch

from _initium_backends.dtensor import placeholder
from initium._adapters.torch import context, schemes
from initium._dispatch import fill, prepare

# Taken now, so that a program may assign our functions into `torch.nn.init`. One that is already
# replaced, as inside Transformers' `_init_weights`, is None and is looked up when it is needed.
BUILTINS = {
    name: function if getattr(function, "__module__", None) == "torch.nn.init" else None
    for name, function in vars(torch.nn.init).items()
    if name in schemes.SCHEMES
}


def builtin(function: str, tensor: Any, arguments: tuple[Any, ...], generator: Any) -> Any:
    if reason := placeholder(tensor):  # PyTorch would skip it, or take its fans from a shard
        raise ValueError(f"tensor {reason}")
    original = BUILTINS[function] or getattr(torch.nn.init, function)
    if generator is None:
        return original(tensor, *arguments)
    return original(tensor, *arguments, generator=generator)


def like_builtin(function: str, tensor: Any, arguments: tuple[Any, ...], generator: Any) -> Any:
    """A call that `torch.nn.init` would also take.

    The core refuses before it writes. PyTorch then either does the work or raises its own error.
    """
    try:
        init, layout = schemes.translate(function, tensor.ndim, None, arguments)
        if tensor.dtype.is_complex:
            init = schemes.as_torch_draws_complex(init)
        return fill(tensor, init, layout=layout, seed=_source(generator, None))
    except (TypeError, ValueError, ArithmeticError):
        pass  # leaves the handler, so that PyTorch's error is not chained to ours
    return builtin(function, tensor, arguments, generator)


def portable(
    function: str,
    tensor: Any,
    arguments: tuple[Any, ...],
    generator: Any,
    seed: Any,
    name: str | None,
    layout: Any,
) -> Any:
    """A call that only the core can serve."""
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"tensor must be a torch.Tensor, got {type(tensor).__name__}.")
    if tensor.ndim == 1 and (reason := placeholder(tensor)):  # before its one axis is blamed
        raise ValueError(f"tensor {reason}")
    init, layout = schemes.translate(function, tensor.ndim, layout, arguments)
    seed = _source(generator, seed)
    if tensor.is_meta:  # it holds no values, so only the arguments are checked
        prepare(init, tuple(tensor.shape), layout, name, None, tensor.dtype)
        return tensor
    return fill(tensor, init, layout=layout, seed=seed, name=name)


def sharded(
    function: str,
    tensor: Any,
    arguments: tuple[Any, ...],
    generator: Any,
    seed: Any,
    name: str | None,
    layout: Any,
) -> Any:
    """Any call on a DTensor. None goes to PyTorch, whose values change with the sharding."""
    init, stored = schemes.translate(function, tensor.ndim, layout, arguments)
    if context.holds_no_values(tensor):
        return tensor
    if tensor.dtype.is_complex and is_builtin(function, seed, name, layout):
        init = schemes.as_torch_draws_complex(init)
    return fill(tensor, init, layout=stored, seed=_source(generator, seed), name=name)


def is_builtin(function: str, seed: Any, name: str | None, layout: Any) -> bool:
    """Whether `torch.nn.init` would also take the call."""
    return seed is None and name is None and layout is None and function in BUILTINS


def _source(generator: Any, seed: Any) -> Any:
    if generator is None:
        return seed
    if not isinstance(generator, torch.Generator):
        raise TypeError(
            f"generator must be a torch.Generator, got {generator!r}. An integer goes in seed=."
        )
    if seed is not None:
        raise TypeError(f"seed={seed!r} and generator= both choose the values. Give one of them.")
    return generator
