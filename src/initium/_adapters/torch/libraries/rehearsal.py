"""What a library's own initialization would write, learned by running it on stand-ins.

A stand-in has the shape of a tensor and no memory. It notes each write and performs none.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from initium._adapters.torch.tensors import own_tensors
from initium._adapters.torch.wrappers import children
from initium._spec.basic import constant, normal, uniform
from initium._spec.initializer import Initializer

_ASSIGNMENTS = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")


@dataclass
class Note:
    """The last write to all of a tensor.

    Attributes:
        value: A number, a tensor, or a distribution; None if there was none that we can repeat.
        centred: The values are zero, or noise around zero.
        altered: Something that we cannot repeat was written last.
    """

    value: Any = None
    centred: bool = True
    altered: bool = False

    def initializer(self) -> Initializer | None:
        value = self.value
        if self.altered or value is None:
            return None
        if isinstance(value, torch.Tensor):
            value = (value.double() if value.is_floating_point() else value).detach().numpy()
        return value if isinstance(value, Initializer) else constant(value)


class Rehearsal:
    """Copies of modules, whose tensors are stand-ins. The originals are never touched."""

    def __init__(self) -> None:
        self._copies: dict[int, Any] = {}
        self._random_state = torch.get_rng_state()

    def copy(self, module: Any) -> Any:
        if module is not None and id(module) not in self._copies:
            parameters, buffers = (
                {key: self._stand_in(x) for key, x in held.items()} for held in own_tensors(module)
            )
            below = {key: self.copy(child) for key, child in dict(children(module)).items()}
            self._copies[id(module)] = hollow(module, parameters, buffers, below)
        return self._copies.get(id(module))

    def run(self, initialize: Callable[[Any], Any], module: Any) -> None:
        """Call `initialize` on the copy. If it fails, what it had not yet written stays unknown."""
        self._random_state = torch.get_rng_state()
        copy = self.copy(module)
        with contextlib.suppress(Exception):
            initialize(copy)
        buffers = own_tensors(copy)[1]
        for key, value in buffers.items():
            if type(value) is torch.Tensor:  # it was replaced, not written
                buffers[key] = self._stand_in(value).copy_(value)

    def note(self, module: Any, attribute: str) -> Note:
        held = getattr(self._copies.get(id(module)), attribute, None)
        return getattr(held, "note", None) or Note()

    def drew(self) -> bool:
        """Whether the present call has drawn random numbers, which its values may depend on."""
        return not torch.equal(self._random_state, torch.get_rng_state())

    def _stand_in(self, tensor: Any) -> Any:
        if tensor is not None and not nn.parameter.is_lazy(tensor):
            blank = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
            made = blank.as_subclass(_StandIn)
            made._is_param = isinstance(tensor, nn.Parameter)  # the private mark of `nn.Parameter`
            made.note, made.rehearsal = Note(), self
            return made
        return None


@contextlib.contextmanager
def apart() -> Iterator[None]:
    """Run a library's code on the CPU, and leave the global generator as it was."""
    with torch.random.fork_rng(devices=[]), torch.no_grad(), torch.device("cpu"):
        yield


def hollow(module: Any, parameters: Any, buffers: Any, below: Any) -> Any:
    """A module with the class and options of `module`, and other contents."""
    made = object.__new__(type(module))
    vars(made).update(vars(module), _parameters=parameters, _buffers=buffers, _modules=below)
    return made


class _StandIn(torch.Tensor):  # type: ignore[misc]
    note: Note
    rehearsal: Rehearsal
    whole = True  # else it is a part, or a function, of the tensor that `note` is about

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        target, *rest = args or [options.pop("tensor", None)]
        name = func.__name__
        if name in ("__get__", "__set__"):
            name = f"{name.strip('_')} {getattr(func.__self__, '__name__', '')}"
        if name == "get device":  # so that values made to be copied here are real
            return torch.device("cpu")
        noted = hasattr(target, "note")
        in_place = name.endswith("_") and not name.endswith("__") and name != "requires_grad_"
        if noted and (in_place or name in (*_ASSIGNMENTS, "set data")):
            options.pop("generator", None)
            vars(target.note).update(vars(target.after(name, rest, options)))
            return target
        if noted and name in ("empty_like", "zeros_like", "ones_like"):  # to compute values in
            return func(torch.empty(target.shape, dtype=target.dtype), **options)
        result = super().__torch_function__(func, types, args, kwargs or {})
        if noted and isinstance(result, cls) and result is not target:
            whole = target.whole and name in ("get data", "detach")
            result.note, result.rehearsal, result.whole = target.note, target.rehearsal, whole
        return result

    def after(self, write: str, arguments: list[Any], options: dict[str, Any]) -> Note:
        """The note once the method called `write` has run."""
        given = next((x for x in reversed(arguments) if type(x) is torch.Tensor), None)
        if given is not None and self.rehearsal.drew():
            return Note(None, False, True)
        if self.whole and write in _WRITES and (note := _WRITES[write](*arguments, **options)):
            return note
        table = given is not None and given.is_floating_point()  # one that is written in parts
        return Note(given if table else self.note.value, False, True)


def _filled(value: Any = 0, val: Any = None, **_: Any) -> Note | None:
    value = value if val is None else val
    if not isinstance(value, torch.Tensor):
        return Note(value, value == 0)
    return None if value.is_meta else Note(value, False) if value.any() else Note(0)


def _normal(mean: float = 0.0, std: float = 1.0) -> Note:
    return Note(normal(std=std, mean=mean) if std else mean, mean == 0)


def _uniform(a: float = 0.0, b: float = 1.0) -> Note:
    return Note(uniform(low=a, high=b) if a != b else a, a == -b)


_WRITES: dict[str, Callable[..., Note | None]] = {
    **dict.fromkeys(("zero_", "fill_", "constant_", "copy_", "set data"), _filled),
    "normal_": _normal,
    "uniform_": _uniform,
}
