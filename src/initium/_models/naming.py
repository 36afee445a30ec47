"""Logical names: those of layers that a framework numbers by itself, and `names=`.

Names decide values, so these rules are part of the stream.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from initium._models.readers import Node
from initium._spec.keys import BLOCK

Names: TypeAlias = Mapping[str, str] | Callable[[str], str]

_KINDS = {  # the first of these roles that a layer has gives its kind
    "rnn_input": "rnn",
    "attention": "attention",
    "conv": "conv",
    "dense": "dense",
    "embedding": "embedding",
    "scale": "norm",
    "scale_delta": "norm",
    "offset": "norm",
    "running_mean": "norm",
    "slope": "prelu",
}


def join(*components: str) -> str:
    return ".".join(filter(None, components))


def child_names(children: list[Node]) -> list[str | None]:
    """The name of each child; None for one whose number depends on layers that are absent."""
    names = [child.name for child in children]
    if None not in names:
        return names
    automatic = {at: child for at, child in enumerate(children) if child.name is None}
    kinds = {at: _kind(child) for at, child in automatic.items() if next(_paths(child), None)}
    numbers = [int(child.key) for child in automatic.values() if child.key.isdecimal()]
    if set(kinds.values()) <= {"block"}:  # in effect a list of blocks
        for position, (at, child) in enumerate(automatic.items()):
            names[at] = child.key if child.key.isdecimal() else str(position)
    elif len(numbers) < len(children) or sorted(numbers) == list(range(len(numbers))):
        counts: Counter[str] = Counter()
        taken, given = set(names), dict[int, str]()
        for at, child in automatic.items():
            while at in kinds and id(child.layer) not in given:
                name = f"{kinds[at]}_{counts[kinds[at]]}"
                counts[kinds[at]] += 1
                if name not in taken:
                    given[id(child.layer)] = name
            names[at] = given.get(id(child.layer), child.key)
    return names


def _paths(node: Node) -> Iterator[str]:
    yield from node.arrays
    for child in node.children:
        yield from (join(child.key if child.name != "" else "", path) for path in _paths(child))


def roles_of(node: Node) -> set[str | None] | None:
    """The roles in a single layer, through any wrappers; None for a block of layers."""
    groups = [slot if isinstance(slot, tuple) else (slot,) for slot in node.slots.values()]
    roles: set[str | None] = {slot.role for group in groups for slot in group}
    for child in node.children:
        if all(join(child.key, path) in node.slots for path in _paths(child)):
            continue
        inner = roles_of(child)
        factor = inner and inner <= {"lora_random", "lora_zero"}
        if inner is None or not (factor or child.name in ("", "forward", "backward")):
            return None
        roles |= inner
    return roles


def _kind(node: Node) -> str:
    roles = roles_of(node) or set()
    return next((kind for role, kind in _KINDS.items() if role in roles), "block")


class Renamer:
    """`names=` as a function, which remembers the keys that it has not used."""

    def __init__(self, names: Any) -> None:
        self.unused: dict[str, None] = {}
        if callable(names):
            self._rename = names
            return
        if not isinstance(names, Mapping) or not all(
            isinstance(old, str) and isinstance(new, str) and old for old, new in names.items()
        ):
            raise TypeError(
                f'names must map parts of names to new ones, as in {{"fc1": "up"}}, or be a '
                f"function of a name; got {names!r}."
            )
        self.unused, self._rename = dict.fromkeys(names), self._substitute
        self._keys: dict[tuple[str, ...], tuple[Any, str, str]] = {}  # with their ranks
        for at, (old, new) in enumerate(names.items()):
            words = tuple(old.split("."))
            if new.split(".").count("*") > words.count("*"):
                raise ValueError(f'names has more "*" in "{new}" than in its key "{old}".')
            self._keys[words] = (-len(words), words[0] == "*", at), old, new
        self._stars = {tuple(word == "*" for word in words) for words in self._keys}

    def __call__(self, name: str) -> str:
        new = self._rename(name)
        if not isinstance(new, str) or not new:
            raise ValueError(f'names turns "{name}" into {new!r}, which is no name.')
        return new

    def blocks(self, names: list[str]) -> tuple[str, list[str]]:
        """Rename each block of an array, and give the one name and the labels that spell those."""
        paths = [self(name).split(".") for name in names]
        most = min(map(len, paths)) - 1
        tail = min(most, int(len({path[-1] for path in paths}) == 1))
        differing = (at for at in range(most - tail) if len({path[at] for path in paths}) > 1)
        head = next(differing, most - tail)
        name = ".".join([*paths[0][:head], BLOCK, *paths[0][len(paths[0]) - tail :]])
        labels = [".".join(path[head : len(path) - tail]) for path in paths]
        return re.sub(rf"{BLOCK}\.(?=[^.]+$)", "", name), labels

    def _substitute(self, name: str) -> str:
        rest, done = name.split("."), []
        while rest:
            spellings = (
                tuple("*" if star else word for star, word in zip(stars, rest, strict=False))
                for stars in self._stars
            )
            fitting = [self._keys[words] for words in spellings if words in self._keys]
            if not fitting:
                done.append(rest.pop(0))
                continue
            _, old, new = min(fitting)
            words = old.split(".")
            self.unused.pop(old, None)
            starred = (mine for word, mine in zip(words, rest, strict=False) if word == "*")
            done += [next(starred) if word == "*" else word for word in new.split(".")]
            rest = rest[len(words) :]
        return join(*done)
