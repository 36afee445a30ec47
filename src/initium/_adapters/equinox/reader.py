"""Read an `equinox.Module`."""

import contextlib
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from initium._adapters.equinox.layers import NAMES, SHAPES, SLOTS
from initium._adapters.jax import normed, stacks
from initium._adapters.jax.reading import JaxReader, entries, nearest
from initium._adapters.jax.stored import ARRAYS, Array, Stretch, is_key
from initium._models.readers import Node, Request, Stored
from initium._models.slots import slots_of
from initium._spec.basic import ones

_SPECIAL = (eqx.nn.GRUCell, eqx.nn.WeightNorm, eqx.nn.SpectralNorm)


class EquinoxReader(JaxReader):
    framework, layer_type, in_place = "Equinox", eqx.Module, False

    def __init__(self, model: Any, request: Request) -> None:
        super().__init__(model, request)
        found, self._structure = jax.tree.flatten_with_path(model)
        self._paths = [path for path, _ in found]
        self._leaves = [self._described(leaf) for _, leaf in found]
        self._shapes: dict[Stored, stacks.Shape] = {}
        self._special: list[Node] = []
        self.root = self._node(model, self._structure.unflatten(self._leaves), "", "")
        stacks.mark(self.root, self._shapes, lambda node: isinstance(node.layer, eqx.Module))
        for node in self._special:
            _adjust(node)

    def finish(self) -> Any:
        def result(leaf: Any, path: Any) -> Any:
            if isinstance(leaf, jax.ShapeDtypeStruct):
                name = jax.tree_util.keystr(path, simple=True, separator=".")
                return self.random_state(leaf, name)
            return leaf.value if isinstance(leaf, Array) else leaf

        return self._structure.unflatten(map(result, self._leaves, self._paths))

    def _described(self, leaf: Any) -> Any:
        """As for `filter_grad`, every inexact array is a parameter, and each leaf is its own."""
        if not isinstance(leaf, ARRAYS) or is_key(leaf):
            return leaf
        return Array(leaf, self.request, not jnp.issubdtype(leaf.dtype, jnp.inexact))

    def _node(self, layer: Any, twin: Any, key: str, name: str | None, auto: bool = False) -> Node:
        """`twin` is `layer` with an `Array` for each array. `auto` marks a `Sequential`'s list."""
        node = Node(layer, key, name, slots=slots_of(layer, SLOTS))
        names, own, held = nearest(NAMES, layer) or {}, dict(entries(layer)), dict(entries(twin))
        if isinstance(layer, eqx.nn.Shared):
            with contextlib.suppress(AttributeError, TypeError):  # `get` computes, as with `.T`
                held["pytree"] = twin()
        for at, value in held.items():
            word, original = str(at), own[at]
            if isinstance(value, Array):
                node.arrays[word] = value
            elif auto or not jax.tree_util.all_leaves([value]):
                original = value if jax.tree_util.all_leaves([original]) else original
                numbered = word == "layers" and word in names
                child = None if auto else names.get(word, word)
                node.children.append(self._node(original, value, word, child, numbered))
        self._shapes |= stacks.unstacked(node, SHAPES)
        if isinstance(layer, eqx.nn.StateIndex):
            _mark_state(node)
        elif isinstance(layer, _SPECIAL):
            self._special.append(node)
        return node


def _mark_state(index: Node) -> None:
    array: Any
    for array in stacks.arrays_below(index):
        array.buffer, array.dtype = True, jax.dtypes.canonicalize_dtype(array.value.dtype)
        if index.key == "ema_first_time_index":
            array.default = ones()


def _adjust(node: Node) -> None:
    """Describe what is not stored as the layer uses it."""
    layer = node.layer
    arrays: dict[str, Any] = node.arrays
    if isinstance(layer, eqx.nn.GRUCell):
        if bias := arrays.pop("bias", None):
            arrays["bias_rz"] = Stretch(bias, "bias", slice(2 * layer.hidden_size))
            arrays["bias_in"] = Stretch(bias, "bias", slice(2 * layer.hidden_size, None))
        return
    inner: dict[str, Any] = next(child for child in node.children if child.key == "layer").arrays
    key = layer.weight_name
    if isinstance(layer, eqx.nn.SpectralNorm):
        normed.refuse(inner[key], layer)
    else:
        inner[key] = normed.effective(inner[key], arrays.pop("g"), layer.axis)


READER = EquinoxReader
