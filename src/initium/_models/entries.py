"""From a reader's tree to the model's stored arrays, each with its logical name and layout."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from initium._models.naming import child_names, join
from initium._models.parameter import Parameter, Role, changed
from initium._models.readers import Node, Stored
from initium._models.slots import Slot
from initium._spec.keys import BATCH
from initium._spec.layout import Layout

_UNKNOWN = Slot(None)
_Inherited = Mapping[str, tuple[Any, str]]  # by path: slots, and the name of the layer they are of


@dataclass(eq=False, slots=True)
class Entry:
    """An array under one of its names.

    Attributes:
        layout: That of one slice, if the array is a scanned stack. None where nothing tells it.
        paths: The framework's own names for it.
        ties: The same array under its other names.
        addend: The bias that is added into this one.
        placed: False while its name lacks a number that only the whole model could give.
        original: What it was before `names=`, if that was given.
    """

    name: str
    role: Role | None
    shape: tuple[int, ...]
    layout: Any
    layers: tuple[Any, ...] = ()
    stored: Stored = field(default_factory=Stored)
    slot: Slot = _UNKNOWN
    paths: tuple[str, ...] = ()
    ties: tuple["Entry", ...] = ()
    addend: "Entry | None" = None
    placed: bool = True
    original: Parameter | None = None

    @property
    def row_axis(self) -> int:
        """The first axis that scanning did not add."""
        return min(set(range(len(self.shape) + 1)) - set(self.stored.stack_axes))

    def parameter(self) -> Parameter:
        layout = _whole_layout(self.layout, self.role, self.shape, self.stored.stack_axes)
        return Parameter(self.name, self.role, self.shape, layout, self.layers)


class _Place(NamedTuple):
    """Where a layer is in the model. Names and routes end with a dot, or are empty."""

    name: str
    routes: set[str]  # the framework's own paths
    layers: tuple[Any, ...]
    inherited: _Inherited
    placed: bool


def entries_of(root: Node, prefix: str) -> list[Entry]:
    """Every array under every name, in the order of the tree."""
    start, found = f"{prefix}." if prefix else "", list[Entry]()
    _visit(root, _Place(start, {start}, (), {}, True), found)
    return found


def _visit(node: Node, place: _Place, found: list[Entry]) -> None:
    name, routes, layers, inherited, placed = place
    name += f"{BATCH}." * node.stacked
    layers = (*layers, node.layer)
    for key, stored in node.arrays.items():
        own = node.slots.get(key, _UNKNOWN)
        slots, base = inherited.get(key, (own, name))
        paths = tuple([route + held for route in routes for held in stored.keys or (key,)])
        slots = slots if isinstance(slots, tuple) else (slots,)
        if slots[0].row is not None and stored.shape[:1] != (len(slots),):
            problem = f"has shape {stored.shape}, but slots for {len(slots)} rows."
            stored.obstacle = stored.obstacle or problem
        for slot in slots:
            full = base + slot.name if slot.name else name + (getattr(own, "name", "") or key)
            shape = stored.shape if slot.row is None else stored.shape[1:]
            entry = Entry(full, slot.role, shape, slot.layout, layers, stored, slot, paths)
            entry.placed = placed
            found.append(entry)
    if not node.children:
        return
    reaching = {key: (slots, name) for key, slots in node.slots.items()} | dict(inherited)
    for child, word in zip(node.children, child_names(node.children), strict=True):
        step = f"{child.key}." if child.key else ""
        skip = "" if word == "" else step
        below = {key[len(skip) :]: x for key, x in reaching.items() if key.startswith(skip)}
        inner = name + (f"{word}." if word else skip)
        onward = {route + step for route in routes} | (routes if child.optional else set())
        _visit(child, _Place(inner, onward, layers, below, placed and word is not None), found)


def untied(entries: list[Entry]) -> list[Entry]:
    """Each array once: as an embedding if it is one, then under its shortest and first name."""
    groups: dict[Any, list[Entry]] = {}
    for entry in entries:
        groups.setdefault((entry.stored, entry.slot.row), []).append(entry)
    kept = []
    for group in groups.values():
        first = group[0] if len(group) == 1 else min(group, key=_precedence)
        if len(group) > 1:
            first.ties = tuple(entry for entry in group if entry.name != first.name)
            if padded := next((x for x in (first, *group) if x.slot.padding is not None), None):
                first.slot = replace(first.slot, padding=padded.slot.padding)
            first.paths = sum((entry.paths for entry in group if entry.name == first.name), ())
        kept.append(first)
    return kept


def addend_of(bias: Entry) -> Entry:
    """The second bias of a recurrent cell that stores only their sum."""
    name = partner(bias.name, "input", "recurrent")
    return Entry(name, "recurrent_bias", bias.shape, bias.layout, bias.layers, bias.stored)


def partner(name: str, old: str, new: str) -> str:
    """The name of a cell's other bias."""
    head, found, tail = f".{name}".rpartition(f".{old}.")
    return join(head[1:], new, tail) if found else join(name, new)


def _precedence(entry: Entry) -> tuple[Any, ...]:
    return entry.role != "embedding", entry.role is None, entry.name.count("."), entry.name


@functools.lru_cache(maxsize=1024)
def _whole_layout(
    layout: Layout | None, role: Role | None, shape: tuple[int, ...], stack_axes: tuple[int, ...]
) -> Layout:
    own = tuple(size for axis, size in enumerate(shape) if axis not in stack_axes)
    if layout is None:  # a table of vectors, or else values that stand each for itself
        table = role in (None, "embedding") and sum(size != 1 for size in own) > 1
        layout = Layout(["out"] * (len(own) - table) + ["in"] * table)
    if not stack_axes:
        return layout
    words = list(layout.roles(own))
    for axis in sorted(stack_axes):
        words.insert(axis, "batch")
    return changed(layout, axes=words)
