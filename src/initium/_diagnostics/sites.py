"""The layers of a model that are measured, under their logical names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from initium._models.entries import Entry, entries_of
from initium._models.naming import child_names, join, roles_of
from initium._models.readers import Node
from initium._spec.keys import BATCH


@dataclass(eq=False)
class Site:
    """A layer with parameters. Attention and a recurrent layer count as one, with their parts.

    Attributes:
        name: Its logical name, with a `{batch}` for each axis along which it is scanned.
        entries: Its arrays, named from the layer down.
    """

    name: str
    node: Node
    entries: list[Entry]

    @property
    def recurrent(self) -> bool:
        return any(entry.role == "recurrent" for entry in self.entries)

    @property
    def looks_up(self) -> bool:
        return all(entry.role == "embedding" for entry in self.entries)

    def index(self, call: int) -> tuple[int, ...]:
        """Which slice of a scanned stack serves this call of the layer, counted from 0."""
        stored = max((entry.stored for entry in self.entries), key=lambda x: len(x.stack_axes))
        sizes = [stored.shape[axis] for axis in stored.stack_axes]
        return tuple(map(int, np.unravel_index(call % np.prod(sizes, dtype=int), sizes)))

    def label(self, call: int) -> str:
        name = self.name or "model"
        for position in self.index(call):
            name = name.replace(BATCH, str(position), 1)
        return name


def sites_of(root: Node) -> list[Site]:
    """Each layer once. One that is held twice goes by its shortest name, as its weights do."""
    found: dict[int, Site] = {}
    for site in sorted(_sites(root, ""), key=lambda site: (site.name.count("."), site.name)):
        found.setdefault(id(site.node.layer), site)
    return list(found.values())


def without_values(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        if entry.stored.abstract:
            yield (
                f'"{entry.name}" has no values yet. Initialize the model first; for linen, pass '
                "all collections as variables=."
            )
        elif entry.stored.obstacle and not entry.stored.shape:
            yield f'"{entry.name}" {entry.stored.obstacle}'


def _sites(node: Node, name: str) -> Iterator[Site]:
    name = join(name, *[BATCH] * node.stacked)
    whole = roles_of(node) is not None and callable(node.layer)
    if whole or node.arrays.keys() & node.slots.keys():
        own = node if whole else Node(node.layer, arrays=node.arrays, slots=node.slots)
        entries = entries_of(own, "")
        if any(entry.role or not entry.stored.buffer for entry in entries):
            yield Site(name, node, entries)
    children: Any = zip(node.children, child_names(node.children), strict=True)
    for child, word in () if whole else children:
        yield from _sites(child, join(name, child.key if word is None else word))
