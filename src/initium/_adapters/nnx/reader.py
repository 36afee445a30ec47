"""Read a `flax.nnx.Module`."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
from flax import nnx
from flax.core import spmd
from jax.sharding import NamedSharding, PartitionSpec

from initium._adapters.jax import normed, stacks
from initium._adapters.jax.reading import JaxReader, entries, nearest
from initium._adapters.jax.stored import ARRAYS, Array, is_key
from initium._adapters.nnx.layers import CACHE, NAMES, SHAPES, SLOTS
from initium._models.readers import Node, Request, Stored
from initium._models.slots import slots_of
from initium._spec.basic import zeros

_Store = Callable[[Any], None]
_LISTS = (list, tuple, nnx.List)
_LEAVES: set[type] = {type(None)}  # the types that have been seen to hold no array


class NnxReader(JaxReader):
    framework, layer_type = "Flax NNX", nnx.Module

    def __init__(self, model: Any, request: Request) -> None:
        super().__init__(model, request)
        self._arrays: dict[Any, Array] = {}
        self._shapes: dict[Stored, stacks.Shape] = {}
        self._random: dict[Any, tuple[Any, str, _Store]] = {}
        self._wrappers: list[Node] = []
        self._open: set[int] = set()  # a module may refer to one that holds it
        self.root = self._node(model, "", "", "")
        stacks.mark(self.root, self._shapes, _is_module)
        for wrapper in self._wrappers:
            _normalize(wrapper)

    def finish(self) -> Any:
        for like, name, store in self._random.values():
            store(self.random_state(like, name))
        return self.model

    def _node(self, layer: Any, key: str, name: str | None, path: str, auto: bool = False) -> Node:
        """`auto` says that its children are the entries of a `Sequential`."""
        node = Node(layer, key, name, slots=slots_of(layer, SLOTS))
        names = nearest(NAMES, layer) or {}
        self._open.add(id(layer))
        for at, value in _attributes(layer):
            word = str(at)
            if type(value) in _LEAVES or id(value) in self._open:
                pass
            elif isinstance(value, nnx.Variable):
                self._variable(node, word, value, path + word)
            elif isinstance(value, ARRAYS):
                self._add(node, word, value, (id(layer), at), path + word, _setter(layer, at))
            elif isinstance(value, nnx.Pytree) or not jax.tree_util.all_leaves([value]):
                own = None if auto else names.get(word, word)
                numbered = word == "layers" and isinstance(layer, nnx.Sequential)
                node.children.append(self._node(value, word, own, f"{path}{word}.", numbered))
                continue
            else:
                _LEAVES.add(type(value))
            if auto:
                node.children.append(Node(value, word, None))
        self._open.remove(id(layer))
        self._shapes |= stacks.unstacked(node, SHAPES)
        if isinstance(layer, nnx.MultiHeadAttention):
            for word in node.arrays.keys() & CACHE:
                vars(node.arrays[word])["default"] = zeros()
        elif isinstance(layer, nnx.WeightNorm | nnx.SpectralNorm):
            self._wrappers.append(node)
        return node

    def _variable(self, node: Node, key: str, variable: Any, path: str) -> None:
        value = variable.get_value()
        if isinstance(value, ARRAYS):
            self._add(node, key, value, id(variable), path, variable.set_value, variable)
            return
        for number, (steps, leaf) in enumerate(jax.tree.leaves_with_path(value)):
            if isinstance(leaf, ARRAYS):
                tail = "." + jax.tree_util.keystr(steps, simple=True, separator=".")
                store = functools.partial(_set_leaf, variable, number)
                self._add(
                    node, key + tail, leaf, (id(variable), number), path + tail, store, variable
                )

    def _add(
        self,
        node: Node,
        key: str,
        value: Any,
        identity: Any,
        path: str,
        store: _Store | None,
        variable: Any = None,
    ) -> None:
        if isinstance(variable, nnx.RngState) or is_key(value):
            if isinstance(value, jax.ShapeDtypeStruct) and store:
                self._random.setdefault(identity, (value, path, store))
            return
        if identity not in self._arrays:
            buffer = not isinstance(variable, nnx.Param)
            array = self._arrays[identity] = Array(value, self.request, buffer, _declared(variable))
            array.store = store
            if store is None:
                array.obstacle = "lies in a container that cannot change. Make it an nnx.Variable."
        node.arrays[key] = self._arrays[identity]


def _attributes(layer: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(layer, _LISTS) and not hasattr(layer, "_fields"):
        return enumerate(layer)
    if isinstance(layer, nnx.Pytree):
        return [item for item in vars(layer).items() if not item[0].startswith("_pytree__")]
    return entries(layer)


def _is_module(node: Node) -> bool:
    return isinstance(node.layer, nnx.Module) and not isinstance(node.layer, nnx.List | nnx.Dict)


def _setter(holder: Any, key: Any) -> _Store | None:
    if isinstance(holder, list | dict | nnx.List):
        return functools.partial(holder.__setitem__, key)
    return (
        functools.partial(vars(holder).__setitem__, key) if isinstance(holder, nnx.Pytree) else None
    )


def _set_leaf(variable: Any, number: int, value: Any) -> None:
    leaves, structure = jax.tree.flatten(variable.get_value())
    leaves[number] = value
    variable.set_value(structure.unflatten(leaves))


def _declared(variable: Any) -> Any:
    """The partitioning in a variable's metadata, with its logical axes resolved."""
    metadata = {} if variable is None else variable.get_metadata()
    if not metadata.get("out_sharding"):
        return None
    found = spmd.get_pspec(metadata["out_sharding"], metadata.get("sharding_rules"))
    if isinstance(found, PartitionSpec) and metadata.get("mesh"):
        return NamedSharding(metadata["mesh"], found)
    return getattr(found, "sharding", found)  # a `Format` holds one


def _normalize(wrapper: Node) -> None:
    """Describe the weights under a `WeightNorm` or a `SpectralNorm` as their layers see them."""
    layer, children = wrapper.layer, {child.key: child for child in wrapper.children}
    wrapper.children = [children["layer_instance"]]
    if isinstance(layer, nnx.SpectralNorm):
        wrapper.children.append(children["batch_stats"])
    for path, variable in nnx.to_flat_state(nnx.state(layer.layer_instance, nnx.Param)):
        for node in _descend(children["layer_instance"], path[:-1]):
            array: Any = node.arrays[path[-1]]
            if isinstance(layer, nnx.SpectralNorm):
                if (*path, "u") in layer.batch_stats:
                    normed.refuse(array, layer)
            elif path in (layer.scales or ()):
                gain: Any = children["scales"].arrays[str(path)]
                node.arrays[path[-1]] = normed.effective(array, gain, layer.feature_axes)
            elif layer.variable_filter(path, variable):
                normed.refuse(array, layer)


def _descend(node: Node, path: tuple[Any, ...]) -> Iterator[Node]:
    if not path:
        yield node
    for child in node.children:
        if path and child.key == str(path[0]):
            yield from _descend(child, path[1:])


READER = NnxReader
