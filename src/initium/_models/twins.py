"""Notice parts of one model that get the same weights, because each was passed alone."""

import gc
import inspect
import warnings
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple


class _Call(NamedTuple):
    model: "weakref.ref[Any]"
    names: frozenset[str]
    stack: int


_Parents = dict[int, set[int]]  # by identity
_CALLS: dict[tuple[type, int], dict[int, _Call]] = {}
_WHOLE: set[tuple[type, int]] = set()  # calls that pass whole models: one search each is enough
_FIX = (
    'Pass the whole model, or give each part its name, as in prefix="blocks.3". '
    'If they are meant to be equal, pass prefix="".'
)


def check(model: Any, layer_type: type, seed: int, names: frozenset[str]) -> None:
    """`names` are those of the weights that `seed` is about to decide."""
    calls, stack, number = _CALLS.setdefault((layer_type, seed), {}), _stack(), id(model)
    twins = [call for key, call in calls.copy().items() if key != number and call.names & names]

    def forget(_: Any) -> None:
        calls = _CALLS.get((layer_type, seed), {})
        calls.pop(number, None)
        if not calls:
            _CALLS.pop((layer_type, seed), None)

    call = _Call(weakref.ref(model, forget), names, stack)
    if twins and (type(model), stack) not in _WHOLE:
        _examine(model, layer_type, call, twins)
    calls.pop(number, None)  # so that they stay in the order of their calls
    _CALLS.setdefault((layer_type, seed), {})[number] = call


def _examine(model: Any, layer_type: type, call: _Call, twins: list[_Call]) -> None:
    parents = _parents(layer_type)
    if any(_in_one_model(id(model), id(twin.model()), parents) for twin in twins):
        raise ValueError(
            f"This {type(model).__name__} would get the same weights as another part of its model, "
            f"which has the same seed and the same names. {_FIX}"
        )
    last = next((twin.model for twin in reversed(twins) if twin[1:] == call[1:]), None)
    if last and id(model) not in parents:
        _WHOLE.add((type(model), call.stack))
    if last and _collected(last(), parents):
        gc.collect()
        if last() is not None:
            message = f"A loop gives the same weights to more than one {type(model).__name__}."
            warnings.warn(f"{message} {_FIX}", stacklevel=6)


def _stack() -> int:
    """The same for two calls only if a loop made them."""
    frame, places = inspect.currentframe(), []
    while frame := frame and frame.f_back:
        places.append((frame.f_code.co_filename, frame.f_lineno, frame.f_lasti))
    return hash(tuple(places))


def _collected(layer: Any, parents: _Parents) -> bool:
    """Whether a layer is being gathered with others, and is not merely left in some cache."""
    if layer is None:
        return False
    return id(layer) in parents or any(issubclass(type(x), list) for x in gc.get_referrers(layer))


def _in_one_model(first: int, second: int, parents: _Parents) -> bool:
    """Where one holds the other, it is the same model in a wrapper."""
    a, b = _above(first, parents), _above(second, parents)
    return bool(a & b) and second not in a and first not in b


def _above(layer: int, parents: _Parents) -> set[int]:
    found, waiting = set[int](), [layer]
    while waiting:
        new = parents.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


def _parents(layer_type: type) -> _Parents:
    """No layer knows its parent, so this asks the garbage collector for all layers."""
    everything = gc.get_objects()
    kinds = {kind for kind in set(map(type, everything)) if issubclass(kind, layer_type)}
    parents: _Parents = {}
    for parent in [one for one in everything if type(one) in kinds]:
        for child in _held(parent, kinds, set()):
            parents.setdefault(child, set()).add(id(parent))
    return parents


def _held(owner: Any, kinds: set[type], seen: set[int]) -> Iterator[int]:
    for one in gc.get_referents(owner):
        if type(one) in kinds:
            yield id(one)
        elif issubclass(type(one), dict | list | tuple) and id(one) not in seen:
            seen.add(id(one))
            yield from _held(one, kinds, seen)
