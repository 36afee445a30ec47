"""The nested arguments and results of layers, which must keep their types."""

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable
from typing import Any


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """A nest of the same types, with `function(leaf)` in place of each leaf."""
    if isinstance(nest, list | tuple):
        return getattr(nest, "_make", type(nest))([mapped(function, item) for item in nest])
    if isinstance(nest, dict | UserDict):
        result = copy.copy(nest)
        for key, item in nest.items():
            result[key] = mapped(function, item)
        return result
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type) and not callable(nest):
        fields = {one.name: getattr(nest, one.name) for one in dataclasses.fields(nest) if one.init}
        return dataclasses.replace(nest, **mapped(function, fields))
    return function(nest)


def leaves(nest: Any, wanted: Callable[[Any], bool]) -> list[Any]:
    found: list[Any] = []

    def collect(leaf: Any) -> Any:
        if wanted(leaf):
            found.append(leaf)
        return leaf

    mapped(collect, nest)
    return found


def arrays_in(nest: Any) -> list[Any]:
    return leaves(nest, lambda leaf: hasattr(leaf, "shape"))


def replaced(nest: Any, old: Any, new: Any) -> Any:
    return mapped(lambda leaf: new if leaf is old else leaf, nest)
