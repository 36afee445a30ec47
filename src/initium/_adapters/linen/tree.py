"""The tree of a linen model's modules, under the names that they would have in any framework."""

import flax.linen as nn

from initium._adapters.jax.reading import nearest
from initium._adapters.linen.layers import NAMES, SLOTS
from initium._adapters.linen.trace import Path, Trace, is_automatic
from initium._models.readers import Node
from initium._models.slots import slots_of


class Tree:
    """A node for each of the paths `held`, and for all that lead to them."""

    def __init__(self, model: nn.Module, trace: Trace, held: set[Path]) -> None:
        self._trace = trace
        self._lists: dict[tuple[Path, Path], Node] = {}
        bound = trace.modules.get((), model)
        self.root = Node(bound, slots=slots_of(bound, SLOTS))
        self.nodes: dict[Path, Node] = {(): self.root}
        needed = {above for path in held for above in self.lineage(path)}
        for path in [*trace.modules, *sorted(held)]:
            if path in needed:
                self._node(path)
        for (path, keys), node in self._lists.items():
            if self._is_sequence(path, keys):
                _number(node, self.nodes[path].layer.layers)

    def lineage(self, path: Path) -> list[Path]:
        """The paths from the root down to this one."""
        return [*self.lineage(self._home(path)[0]), path] if path else [path]

    def _home(self, path: Path) -> tuple[Path, Path]:
        return self._trace.homes.get(path, (path[:-1], path[-1:]))

    def _node(self, path: Path) -> Node:
        if path not in self.nodes:
            module = self._trace.modules.get(path)
            node = self.nodes[path] = self._attach(module, *self._home(path))
            node.slots = slots_of(module, SLOTS)
            if module is not None and path not in self._trace.homes and is_automatic(module):
                node.name = None
        return self.nodes[path]

    def _attach(self, layer: object, path: Path, keys: Path) -> Node:
        """A new node at `keys` within the module at `path`."""
        holder = parent = self._node(path)
        name: str | None = (nearest(NAMES, holder.layer) or {}).get(keys[0], keys[0])
        if above := keys[:-1]:
            if (path, above) not in self._lists:
                self._lists[path, above] = self._attach(None, path, above)
            parent = self._lists[path, above]
            name = None if self._is_sequence(path, above) else keys[-1]
        parent.children.append(node := Node(layer, keys[-1], name))
        return node

    def _is_sequence(self, path: Path, keys: Path) -> bool:
        return keys == ("layers",) and isinstance(self.nodes[path].layer, nn.Sequential)


def _number(node: Node, layers: list[object]) -> None:
    """Put the entries of a `Sequential` in order, with those that hold no array."""
    known = {child.key: child for child in node.children}
    node.children = [known.get(str(at), Node(x, str(at), None)) for at, x in enumerate(layers)]
