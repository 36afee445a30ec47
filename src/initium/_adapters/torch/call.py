"""Who serves a call: the core, a node of a graph, `torch.nn.init`, or nobody."""

from typing import Any

import torch
from torch.compiler import is_compiling

from _initium_backends.dtensor import is_dtensor
from initium._adapters.torch import context, eager, graph

_CONSTANTS = frozenset({"constant_", "ones_", "zeros_"})  # PyTorch writes them at memory speed


def call(
    function: str,
    tensor: Any,
    arguments: tuple[Any, ...],
    generator: Any,
    seed: Any,
    name: str | None,
    layout: Any,
) -> Any:
    """Fill `tensor` as `function` does with `arguments`, and return it."""
    if context.transformers_skips(tensor):
        return tensor
    if type(tensor) not in context.PLAIN_TENSORS and is_dtensor(tensor):
        sharded = torch.compiler.disable(eager.sharded) if is_compiling() else eager.sharded
        return sharded(function, tensor, arguments, generator, seed, name, layout)
    if seed is None and name is None and layout is None and function in eager.BUILTINS:
        if function in _CONSTANTS:
            return eager.builtin(function, tensor, arguments, generator)
        return _as_builtin(function, tensor, arguments, generator)
    compiling = is_compiling()
    if (compiling or context.recorded()) and graph.accepts(tensor, generator, seed):
        return graph.record(function, tensor, arguments, seed, name, layout)
    run = torch.compiler.disable(eager.portable) if compiling else eager.portable
    return run(function, tensor, arguments, generator, seed, name, layout)


def _as_builtin(function: str, tensor: Any, arguments: tuple[Any, ...], generator: Any) -> Any:
    if not is_compiling():
        # PyTorch's eye_ is as quick as a constant, but does not compile on a parameter.
        if function == "eye_" or context.overridden(tensor) or context.recorded():
            return eager.builtin(function, tensor, arguments, generator)
        return eager.like_builtin(function, tensor, arguments, generator)
    if type(tensor) not in context.PLAIN_TENSORS:
        return eager.builtin(function, tensor, arguments, generator)
    if graph.accepts(tensor, generator, None):
        return graph.record(function, tensor, arguments, None, None, None)
    return torch.compiler.disable(eager.like_builtin)(function, tensor, arguments, generator)
