"""Nested dicts and lists of layers or arrays, and the dotted names of their leaves."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from initium._models.parameter import Parameter
from initium._models.storage import Storage
from initium._spec import arguments, keys


class Layer:
    """A layer declared by its sizes. The kinds are frozen dataclasses in `initium.layers`."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if field.type is bool:
                vars(self)[field.name] = arguments.flag(field.name, value)
            elif field.type is int or (field.type == int | None and value is not None):
                vars(self)[field.name] = arguments.integer(field.name, value)

    def _describe(self, name: str, storage: Storage) -> Any:
        """The layer's entry in a parameter set, with a `Parameter` in place of each array."""
        raise NotImplementedError


def walk(function: Callable[[str, Any], Any], tree: Any, name: str = "") -> Any:
    """The same nesting, with `function(name, leaf)` in place of each leaf."""

    def child(key: Any, value: Any) -> Any:
        return walk(function, value, f"{name}.{key}" if name else str(key))

    if isinstance(tree, Mapping):
        return {_check_key(key): child(key, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        children = [child(index, value) for index, value in enumerate(tree)]
        return children if isinstance(tree, list) else getattr(tree, "_make", tuple)(children)
    return function(name, tree)


def describe_layers(layers: Any, storage: Storage) -> tuple[Any, list[Parameter]]:
    """The parameters of nested layers: in the nesting of their set, and as a list."""

    def describe(name: str, layer: Any) -> Any:
        if not isinstance(layer, Layer):
            raise TypeError(f'"{name}" must be a layer such as layers.Dense(4, 2), got {layer!r}.')
        if keys.BATCH in name or keys.BLOCK in name:
            raise ValueError(f'The name "{name}" must not hold "{keys.BATCH}" or "{keys.BLOCK}".')
        return layer._describe(name, storage)

    if not isinstance(layers, Mapping | list | tuple):
        raise TypeError(
            f'layers must be a dict that names each layer, as in {{"fc": layers.Dense(4, 2)}}, or '
            f"a list; got {layers!r}."
        )
    nested = walk(describe, layers)
    flat: list[Parameter] = []
    walk(lambda _, parameter: flat.append(parameter), nested)
    return nested, flat


def _check_key(key: Any) -> Any:
    if not isinstance(key, str | int) or key == "":
        raise TypeError(f"Each key must be a non-empty string or an integer, got {key!r}.")
    return key
