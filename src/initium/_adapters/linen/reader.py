"""Read a `flax.linen.Module`."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from jax.sharding import NamedSharding

from _initium_backends.jax import BACKEND
from initium._adapters.jax import normed
from initium._adapters.jax.reading import JaxReader, plain
from initium._adapters.jax.stored import Array, is_key
from initium._adapters.linen.trace import PROBE, Path, Probe, Trace
from initium._adapters.linen.tree import Tree
from initium._models import faults
from initium._models.readers import Node, Request


class _Leaf(NamedTuple):
    """An array among the variables, at `keys` within the scope of the module at `path`."""

    collection: str
    path: Path
    keys: Path
    value: Any
    box: Any = None
    probe: Any = None

    @property
    def address(self) -> Path:
        return self.collection, *self.path, *self.keys


class LinenReader(JaxReader):
    framework, layer_type, in_place = "Flax linen", nn.Module, False
    takes = ("inputs", "variables", "device", "dtype")

    def __init__(self, model: Any, request: Request) -> None:
        super().__init__(model, request)
        trace = Trace(model, request.inputs)
        self._structure = jax.tree.structure(_without_probes(trace.variables))
        self._leaves = list(_leaves(trace.variables, trace.modules))
        self._passed = _passed(request.variables)
        self._given = _fitting(self._passed, self._leaves)
        tree = Tree(model, trace, {leaf.path for leaf in self._leaves})
        self.root = tree.root
        self._arrays = {
            number: self._array(leaf, tree)
            for number, leaf in enumerate(self._leaves)
            if not is_key(leaf.value)
        }
        self._find_constants(trace, tree)
        wrappers = {
            node.layer.layer_instance.path: node
            for node in tree.nodes.values()
            if isinstance(node.layer, nn.WeightNorm | nn.SpectralNorm)
        }
        for path, node in tree.nodes.items() if wrappers else ():
            for at in range(len(path)):
                if wrapper := wrappers.get(path[: at + 1]):
                    _normalize(wrapper, node, path[at:])

    def finish(self) -> Any:
        values = {number: array.value for number, array in self._arrays.items()}
        for number, value in zip(self._constants, self._compute(), strict=True):
            if isinstance(values[number], jax.ShapeDtypeStruct):  # no rule wrote it
                values[number] = BACKEND.from_numpy(value, self._arrays[number].device)
        for number, leaf in enumerate(self._leaves):
            if number not in values:
                name = ".".join(leaf.address)
                values[number] = self._given.get(leaf.address, self.random_state(leaf.value, name))
        faults.report(self._unfilled(values))
        if dropped := sorted(self._passed.keys() - {leaf.address for leaf in self._leaves}):
            warnings.warn(
                f"The result lacks {len(dropped)} of the arrays in variables, such as "
                f'"{"/".join(dropped[0])}", since the module does not make them for these inputs. '
                "Merge them into the result if you need them, or take them out of variables.",
                stacklevel=4,
            )
        return self._structure.unflatten(values[number] for number in range(len(values)))

    def _unfilled(self, values: Mapping[int, Any]) -> Iterator[str]:
        """What `only=` passed over stays abstract only where the caller gave it so."""
        for number, leaf in enumerate(self._leaves):
            if isinstance(values[number], jax.ShapeDtypeStruct) and leaf.address not in self._given:
                other = getattr(self._passed.get(leaf.address), "shape", None)
                found = "lacks it" if other is None else f"has it in shape {other}"
                yield (
                    f'"{"/".join(leaf.address)}" of shape {leaf.value.shape} would have no values: '
                    f"only does not select it, and variables {found}. Add it to one of them."
                )

    def _array(self, leaf: _Leaf, tree: Tree) -> Array:
        value, buffer = self._given.get(leaf.address, leaf.value), leaf.collection != "params"
        array, node = Array(value, self.request, buffer, _declared(leaf.box)), tree.nodes[leaf.path]
        key = ".".join(leaf.keys)
        node.arrays[f"{leaf.collection}.{key}" if key in node.arrays else key] = array
        if leaf.probe and leaf.probe.axes:
            _stack(array, leaf, tree)
        return array

    def _find_constants(self, trace: Trace, tree: Tree) -> None:
        """State without a role, such as a cache, has values if `init` needs nothing to make it."""
        unknown = [
            number
            for number, array in self._arrays.items()
            if array.buffer and array.abstract
            if ".".join(self._leaves[number].keys)
            not in tree.nodes[self._leaves[number].path].slots
        ]
        self._constants, self._compute = trace.constants(unknown) if unknown else ([], list)
        for number in self._constants:
            self._arrays[number].abstract = False


def _leaves(variables: Any, modules: Mapping[Path, Any]) -> Iterator[_Leaf]:
    """In the order of `jax.tree.leaves`."""
    boxes = jax.tree.leaves_with_path(
        variables, is_leaf=lambda x: isinstance(x, nn.meta.AxisMetadata)
    )
    found = {tuple(str(plain(step)) for step in steps): box for steps, box in boxes}
    for (collection, *rest), box in found.items():
        at = next((n for n in reversed(range(len(rest))) if tuple(rest[:n]) in modules), 0)
        probe, values = found.get((collection, *rest[:at], PROBE)), jax.tree.leaves(box)
        for number, value in enumerate(values):
            keys = (*rest[at:], str(number)) if len(values) > 1 else tuple(rest[at:])
            yield _Leaf(collection, tuple(rest[:at]), keys, value, box, probe)


def _without_probes(tree: Any) -> Any:
    if not isinstance(tree, Mapping):
        return tree
    kind: Any = type(tree)
    return kind({key: _without_probes(x) for key, x in tree.items() if not isinstance(x, Probe)})


def _passed(variables: Any) -> dict[Path, Any]:
    """The arrays of `variables=`, by address."""
    if not isinstance(variables, Mapping | None):
        raise TypeError(
            'variables must map collections to arrays, as in {"params": params}, got a '
            f"{type(variables).__name__}."
        )
    return {leaf.address: leaf.value for leaf in _leaves(variables, {})}


def _fitting(passed: Mapping[Path, Any], leaves: list[_Leaf]) -> dict[Path, Any]:
    """Those that fit the module. A checkpoint may have more, or fewer."""
    shapes = {leaf.address: leaf.value.shape for leaf in leaves}
    found = {at: x for at, x in passed.items() if getattr(x, "shape", 0) == shapes.get(at)}
    if leaves and passed and not found:
        raise ValueError(
            f'variables has no array of this module, such as "{"/".join(leaves[0].address)}". '
            'Pass all collections, as in variables={"params": params}.'
        )
    return found


def _declared(box: Any) -> Any:
    if not isinstance(box, nn.Partitioned):
        return None
    spec = box.get_partition_spec()
    if isinstance(box, nn.LogicallyPartitioned):
        spec = nn.logical_to_mesh_axes(box.names, box.rules)
    return spec if box.mesh is None else NamedSharding(box.mesh, spec)


def _stack(array: Array, leaf: _Leaf, tree: Tree) -> None:
    """Each axis is an index of the outermost module that ran within its transform."""
    lineage = tree.lineage(leaf.path)
    owners: list[Any] = [None] * (len(array.shape) - len(leaf.probe.axes))
    for order, (index, caller) in enumerate(leaf.probe.axes):
        outside = [] if caller is None else tree.lineage(caller)
        owner = next((path for path in lineage if path not in outside), leaf.path)
        owners.insert(index % (len(owners) + 1), (-order, owner))
    array.stack_axes = tuple(axis for axis, owner in enumerate(owners) if owner)
    owners = list(filter(None, owners))
    if owners != sorted(owners):
        array.obstacle = (
            "is in nested stacks whose inner axis comes before the outer one. Give both "
            "transforms the same variable_axes."
        )
    if not array.buffer:  # a cache may be batched where the weights are not
        paths = [path for _, path in owners]
        for path in paths:
            tree.nodes[path].stacked = paths.count(path)


def _normalize(wrapper: Node, node: Node, path: Path) -> None:
    """Describe the weights under a `WeightNorm` or a `SpectralNorm` as their layer sees them."""
    layer, own = wrapper.layer, wrapper.arrays
    arrays: dict[str, Any] = node.arrays
    for key, array in list(arrays.items()):
        name = "/".join((*path, key))
        if isinstance(layer, nn.SpectralNorm):
            if f"{name}/u" in own:
                normed.refuse(array, layer)
        elif f"{name}/scale" in own:
            arrays[key] = normed.effective(array, own.pop(f"{name}/scale"), layer.feature_axes)
        elif any(word in name for word in layer.variable_filter or [""]):
            normed.refuse(array, layer)


READER = LinenReader
