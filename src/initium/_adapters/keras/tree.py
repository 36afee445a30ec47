"""A Keras model as a tree of nodes, under names that no counter of Keras affects.

Names decide values, so these rules are part of the stream.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import keras

from _initium_backends import Backend
from initium._adapters.keras import arrays, internals
from initium._adapters.keras.layers import LAYERS, WRAPPERS, sublayer_names
from initium._models.parameter import WEIGHTS
from initium._models.readers import Node, Stored
from initium._models.slots import Slots, slots_of

_UNNAMED_VARIABLE = re.compile(r"variable(_\d+)?")
_Held = dict[int, Any]  # layers and variables, by `id`


class Tree:
    """One walk over a model.

    Attributes:
        variables: Each variable once, by its `id`.
        foreign: The nodes of PyTorch modules' wrappers, which are still without children.
    """

    def __init__(self, model: Any, backend: Backend) -> None:
        self._backend = backend
        self.variables: dict[int, arrays.Variable] = {}
        self.foreign: list[Node] = []
        self.root = self._node(model, "", "")

    def _node(self, layer: Any, key: str, name: str | None) -> Node:
        node = Node(layer, key, name, slots=slots_of(layer, LAYERS))
        if isinstance(layer, keras.layers.TorchModuleWrapper):
            self.foreign.append(node)
        elif not isinstance(layer, keras.layers.Normalization):  # its state comes from `adapt`
            self._fill(node)
        return node

    def _fill(self, node: Node) -> None:
        layer, layers = node.layer, internals.sublayers(node.layer)
        variables = self._variables(layer)
        if variables or layers:
            left = self._attributes(node, variables | {id(one): one for one in layers})
            for position, variable in enumerate(x for at, x in left.items() if at in variables):
                named = not _UNNAMED_VARIABLE.fullmatch(variable.name)
                key = variable.name if named else "variable"
                key = key if named and key not in node.arrays else f"{key}_{position}"
                node.arrays[key] = self.variables[id(variable)]
            for position, child in enumerate(_in_order(layer, layers)):
                if id(child) in left:
                    name = _explicit_name(child)
                    node.children.append(self._node(child, name or str(position), name))
        if internals.is_quantized(layer):
            node.arrays = _quantized(node.arrays, node.slots)
        elif not layer.built and not node.arrays and _will_add_weights(node):
            node.arrays["weight"] = arrays.Absent(arrays.UNBUILT)

    def _variables(self, layer: Any) -> _Held:
        learned, others = internals.own_variables(layer)
        if isinstance(layer, keras.layers.SpectralNormalization):  # it also lists the inner kernel
            learned, others = [], [x for x in others if x is layer.vector_u]
        elif isinstance(layer, keras.layers.STFTSpectrogram):  # its kernels define the transform
            learned, others = [], learned + others
        held = {id(variable): variable for variable in (*learned, *others)}
        for number, variable in held.items():
            if number not in self.variables:
                self.variables[number] = arrays.Variable(variable, self._backend)
        for variable in learned:
            self.variables[id(variable)].buffer = False
        return held

    def _attributes(self, node: Node, held: _Held) -> _Held:
        """Add the parts that attributes hold, and return the rest."""
        left, kind = dict(held), node.layer.__class__
        names, attributes = sublayer_names(kind), internals.attributes(node.layer)

        def add(parent: Node, path: str, key: str, name: str, value: Any) -> None:
            if id(value) in held:
                left.pop(id(value), None)
                if isinstance(value, keras.Variable):
                    node.arrays[_public(kind, path)] = self.variables[id(value)]
                else:
                    parent.children.append(self._node(value, key, name))
            elif items := list(_items(value)):
                group = Node(value, key, name) if name else parent
                for index, item in items:
                    word = index if name or len(items) > 1 else ""
                    add(group, f"{path}.{index}", index if name else f"{key}.{index}", word, item)
                if name and group.children:
                    parent.children.append(group)

        for key, value in attributes:
            if id(value) in held:
                add(node, key, key, names.get(key, key), value)
        for key, value in attributes if left else ():  # few layers have parts in lists or dicts
            if id(value) not in held:
                add(node, key, key, names.get(key, key), value)
        return left


def _items(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        yield from zip(getattr(value, "_fields", map(str, range(len(value)))), value, strict=True)
    elif isinstance(value, Mapping):
        yield from ((str(key), item) for key, item in value.items())


def _public(kind: type, attribute: str) -> str:
    """`kernel` for `_kernel`, where a property of that name stands for it."""
    hidden = attribute[0] == "_" and isinstance(getattr(kind, attribute[1:], None), property)
    return attribute[1:] if hidden else attribute


def _counter(layer: Any) -> int | None:
    """The number in a name of the form that Keras gives this class; None for any other name."""
    stem = internals.automatic_stem(layer.__class__)
    head, _, number = layer.name.rpartition("_")
    return 0 if layer.name == stem else int(number) if head == stem and number.isdecimal() else None


def _explicit_name(layer: Any) -> str | None:
    if _counter(layer) is None:
        return str(layer.name)
    return _explicit_name(layer.layer) if isinstance(layer, WRAPPERS) else None


def _in_order(model: Any, layers: list[Any]) -> list[Any]:
    """Keras orders the layers at one depth of a graph by the order of arguments, which we avoid."""
    layers = [layer for layer in layers if not isinstance(layer, keras.layers.InputLayer)]
    if not layers or not (depths := internals.depths(model)):
        return layers
    return sorted(
        layers, key=lambda x: (-depths.get(id(x), -1), type(x).__name__, _counter(x) or 0, x.name)
    )


def _will_add_weights(node: Node) -> bool:
    """Whether to build this layer may make variables that no sublayer accounts for."""
    kind = type(node.layer)
    if node.slots or issubclass(kind, keras.layers.JaxLayer):
        return not issubclass(kind, keras.layers.StackedRNNCells)
    builder = next(base for base in kind.__mro__ if "build" in vars(base))
    if not builder.__module__.startswith("keras."):
        return True
    whole = not node.key and not kind.__module__.startswith("keras.")
    return whole and not node.children  # it may make its layers when it is called


def _quantized(found: dict[str, Stored], slots: Slots) -> dict[str, Stored]:
    """A weight stands for all that encodes it. Biases and LoRA factors stay what they are."""
    weights = [key for key, slot in slots.items() if getattr(slot, "role", None) in WEIGHTS]
    absent = {key: arrays.Absent(arrays.QUANTIZED) for key in weights or found}
    return absent | {key: x for key, x in found.items() if key in slots and key not in absent}
