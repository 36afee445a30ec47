"""Find the modules that `vmap` or `scan` stacked, which record nothing about it.

An array of a known layer is stacked if it has more axes than the layer's sizes call for.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from initium._adapters.jax.reading import nearest
from initium._models.readers import Node, Stored

Shape = tuple[int, ...]
_Options = dict[Stored, list[Shape]]  # for each array of a known layer, what its stack axes may be


def unstacked(node: Node, table: Mapping[type, Callable[[Any], Any]]) -> dict[Stored, Shape]:
    """The shapes that a node's arrays have in a single layer, as far as `table` tells them."""
    shapes = nearest(table, node.layer) if node.arrays else None
    known = shapes(node.layer) if shapes else {}
    return {node.arrays[key]: tuple(shape) for key, shape in known.items() if key in node.arrays}


def mark(root: Node, shapes: Mapping[Stored, Shape], is_module: Callable[[Node], bool]) -> None:
    """Set `Node.stacked` and `Stored.stack_axes`. `shapes` are those of one layer's arrays."""
    if all(len(stored.shape) <= len(shape) for stored, shape in shapes.items()):
        return
    options = {stored: _options(stored.shape, shape) for stored, shape in shapes.items()}

    def visit(node: Node, depth: int) -> None:
        if is_module(node) and not _passes_on(node, node is root, is_module):
            arrays = list(arrays_below(node))
            while _take_axis(arrays, options, depth):
                node.stacked, depth = node.stacked + 1, depth + 1
        for child in node.children:
            visit(child, depth)

    visit(root, 0)
    for stored, (axes, *others) in options.items():
        stored.stack_axes = axes
        if others and math.prod(stored.shape) > math.prod(shapes[stored]):
            _refuse(stored)


def arrays_below(node: Node) -> Iterator[Stored]:
    yield from node.arrays.values()
    for child in node.children:
        yield from arrays_below(child)


def _options(shape: Shape, one: Shape) -> list[Shape]:
    choices = itertools.combinations(range(len(shape)), max(len(shape) - len(one), 0))
    fitting = [
        axes
        for axes in choices
        if tuple(size for axis, size in enumerate(shape) if axis not in axes) == one
    ]
    return fitting or [()]  # not a stack of this layer: its layout will have the last word


def _passes_on(node: Node, is_root: bool, is_module: Callable[[Node], bool]) -> bool:
    """Whether it only holds one other part, which is then the likelier to be the stack."""
    parts = [child for child in node.children if next(arrays_below(child), None)]
    if node.arrays or node.slots or len(parts) != 1 or parts[0].name == "":
        return False
    return is_root or (is_module(parts[0]) and not parts[0].slots)


def _take_axis(arrays: list[Stored], options: _Options, depth: int) -> bool:
    """Settle the next stack axis of these arrays, if they all have the same one."""
    known = [stored for stored in arrays if stored in options]
    if not known or any(len(options[stored][0]) <= depth for stored in known):
        return False
    common = set.intersection(
        *({(axes[depth], one.shape[axes[depth]]) for axes in options[one]} for one in known)
    )

    def fits(stored: Stored) -> bool:
        return any(stored.shape[axis : axis + 1] == (size,) for axis, size in common)

    others = [stored for stored in arrays if stored not in options]
    if not common or not all(stored.buffer or fits(stored) for stored in others):
        return False
    possible = sorted(axis for axis, _ in common)
    for stored in known:
        options[stored] = [axes for axes in options[stored] if axes[depth] in possible]
    for stored in filter(fits, others):
        stored.stack_axes = (*stored.stack_axes[:depth], possible[0])
        if len(possible) > 1 and max(size for _, size in common) > 1:
            _refuse(stored)
    return True


def _refuse(stored: Stored) -> None:
    stored.obstacle = (
        f"is a stack of layers, and its shape {stored.shape} does not tell along which axis. "
        "Initialize the layers as a list, and stack them afterwards."
    )
