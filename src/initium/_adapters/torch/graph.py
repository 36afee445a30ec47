"""One call as a node of a graph: a custom operator whose body is the eager call."""

import ast
import dataclasses
from typing import Any

import torch

from _initium_backends.dtensor import placeholder
from initium._adapters.torch import eager
from initium._spec.layout import Layout

_FIELDS = tuple(field.name for field in dataclasses.fields(Layout))
_NUMBER, _TENSOR = 0, 1  # in the text of a call, the place of a value that is known only later

# Every node declares that it writes this. Each takes its key from the global generator, which a
# compiler cannot see; without the dependency it could merge, drop or reorder the nodes.
with torch.inference_mode(False):
    _TURN = torch.zeros(1, device="cpu")


def accepts(tensor: Any, generator: Any, seed: Any) -> bool:
    """Whether a graph can hold the call. It holds no generator, and no placeholder's marks."""
    if placeholder(tensor):
        return False
    return generator is None and (seed is None or (type(seed) is int and 0 <= seed < 2**64))


def record(
    function: str,
    tensor: Any,
    arguments: tuple[Any, ...],
    seed: int | None,
    name: str | None,
    layout: Any,
) -> Any:
    """Add the node. Numbers may be symbolic, so they travel beside the text of the call."""
    slots: list[Any] = []
    numbers, tensors = [], []
    for argument in arguments:
        if type(argument) in (int, float):
            slots.append(_NUMBER)
            numbers.append(argument)
        elif isinstance(argument, (bool, str, list, tuple, type(None))):
            slots.append(argument)
        else:  # the compiler makes a tensor of a NumPy scalar too
            slots.append(_TENSOR)
            tensors.append(torch.as_tensor(argument).detach())
    if isinstance(layout, Layout):
        layout = {field: getattr(layout, field) for field in _FIELDS}
    halves = [] if seed is None else [seed // 2**32, seed % 2**32]  # a schema has no uint64
    # Other tracers keep every node in its place, and refuse a tensor from outside.
    turn = _TURN if torch.compiler.is_dynamo_compiling() else torch.empty(1, device="cpu")
    _node(tensor.detach(), turn, repr((function, slots, name, layout)), numbers, tensors, halves)
    return tensor


def _run(
    tensor: Any, turn: Any, call: str, numbers: list[float], tensors: list[Any], halves: list[int]
) -> None:
    function, slots, name, layout = ast.literal_eval(call)
    values = {_NUMBER: iter(numbers), _TENSOR: (value.tolist() for value in tensors)}
    arguments = tuple(next(values[slot]) if type(slot) is int else slot for slot in slots)
    layout = Layout(**layout) if isinstance(layout, dict) else layout
    seed = halves[0] * 2**32 + halves[1] if halves else None
    if eager.is_builtin(function, seed, name, layout):
        eager.like_builtin(function, tensor, arguments, None)
    else:
        eager.portable(function, tensor, arguments, None, seed, name, layout)


_node = torch.library.custom_op(
    "initium::fill_",
    _run,
    mutates_args=("tensor", "turn"),
    schema=(
        "(Tensor(a!) tensor, Tensor(b!) turn, str call, Scalar[] numbers, Tensor[] tensors, "
        "SymInt[] halves) -> ()"
    ),
)
