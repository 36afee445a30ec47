"""Which logical weights a rule's key, or an entry of `only=`, stands for."""

import functools
import glob
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from initium._models import patterns
from initium._models.entries import Entry
from initium._models.model import Array, Model
from initium._spec import keys

_Index = patterns.Index[list[int]]
PARAMETERS, STATISTICS, BUFFERS, _STORED = range(4)  # the tiers of names


class Match(NamedTuple):
    """The weights reached by their own name, and those reached by a tied array's other name."""

    numbers: set[int]
    tied: dict[int, str]

    def __bool__(self) -> bool:
        return bool(self.numbers or self.tied)

    def __or__(self, other: "Match") -> "Match":
        return Match(self.numbers | other.numbers, self.tied | other.tied)


class Selector:
    def __init__(self, model: Model) -> None:
        self.model = model

    def pattern(self, pattern: str, reach: int) -> Match:
        """By logical name in the tiers up to `reach`, or else in the first further one that fits.

        So `"*.bias"` spares an attention mask of that name, and `"norm.*"` a running variance.
        """
        tiers = [self._search(pattern, *pair) for pair in self._indices]
        match = functools.reduce(Match.__or__, tiers[: reach + 1])
        stored = tiers[_STORED].numbers if pattern in self._indices[_STORED][0] else None
        if stored and match and not stored & match.numbers:
            raise ValueError(
                f'"{pattern}" is the logical name of one parameter and the stored name of another, '
                f'"{self.model.names[min(stored)]}". Use a glob that tells them apart.'
            )
        return next(filter(None, [match, *tiers[reach + 1 :]]), match)

    def where(self, test: Callable[[Entry], bool]) -> Match:
        match = Match(set(), {})
        for entry, _, numbers in self.model.arrays:
            if test(entry):
                match.numbers.update(numbers)
            elif tie := next(filter(test, entry.ties), None):
                match.tied.update(dict.fromkeys(numbers, tie.name))
        return match

    def only(self, only: Any) -> tuple[set[int], Iterator[str]]:
        """The weights that `only=` selects, and its faults."""
        only = getattr(only, "missing_keys", only)
        single = isinstance(only, str) or id(only) in self._layers or _is_array(only)
        items = list(only) if isinstance(only, Iterable) and not single else [only]
        chosen, tied, missed = set[int](), dict[int, str](), []
        for item in items:
            match = self._item(item)
            chosen |= match.numbers
            tied |= match.tied
            missed += [] if match else [item]
        if chosen and missed:  # a run of layers may hold activations
            own = {id(node.layer) for node in self.model.nodes()}
            missed = [item for item in missed if id(item) not in own]
        for pair in self.model.sums():  # a sum is written whole
            chosen.update(pair if chosen.intersection(pair) else ())
        unmatched = (self._unmatched(item) for item in missed)
        return chosen, itertools.chain(unmatched, self.through_ties("only", tied, chosen))

    def _item(self, item: Any) -> Match:
        if isinstance(item, str):  # parameters, a submodule of that very name, or submodules
            forms = dict.fromkeys([item, f"{glob.escape(item)}.*", f"{item}.*"])
            match = next(filter(None, (self.pattern(x, BUFFERS) for x in forms)), Match(set(), {}))
            called = self._by_own_name.get(item)
            if match and called and not match.numbers & called.numbers:
                raise ValueError(
                    f'In only, "{item}" is the logical name of one layer, and the framework\'s '
                    f'name for another. Pass the layer itself, or "{item}.*" for the logical one.'
                )
            return match or called or match
        if isinstance(item, type):
            return self.where(functools.partial(inside, (item,)))
        if id(item) not in self._layers and callable(item) and isinstance(item, Iterable):
            entries = map(self._item, item)  # it is a slice of a list of layers
            return functools.reduce(Match.__or__, entries, Match(set(), {}))
        return self._layers.get(id(item), Match(set(), {}))

    def _unmatched(self, item: Any) -> str:
        if isinstance(item, str):
            return patterns.unmatched("In only,", item, self.model)
        if _is_array(item):
            return 'only holds an array. Give its name, as in only="head.weight", or its layer.'
        kind = getattr(item, "__name__", f"a {type(item).__name__}")
        return f"only holds {kind}, which is no layer with parameters in this model."

    def through_ties(self, subject: str, tied: dict[int, str], reached: set[int]) -> Iterator[str]:
        for number, other in tied.items():
            if number not in reached:
                name = self.model.holders[number].entry.name
                yield (
                    f'{subject} reaches "{other}", which is tied to "{name}". They are one array: '
                    f'name it "{name}", or leave it out.'
                )

    def _search(self, pattern: str, own: _Index, tied: _Index) -> Match:
        return Match(
            {number for name in own.matching(pattern) for number in own[name]},
            {number: name for name in tied.matching(pattern) for number in tied[name]},
        )

    @functools.cached_property
    def _indices(self) -> list[tuple[_Index, _Index]]:
        """For each tier, the own names and the tied."""
        indices = [(_Index(), _Index()) for _ in range(_STORED + 1)]
        for array in self.model.arrays:
            entry, _, numbers = array
            own, tied = indices[_tier(entry)]
            for number, name in self._names(array):
                own.setdefault(name, []).append(number)
            for path in entry.paths:
                indices[_STORED][0].setdefault(path, []).extend(numbers)
            for tie in entry.ties:
                tied.setdefault(tie.name, []).extend(numbers)
                for path in tie.paths:
                    indices[_STORED][1].setdefault(path, []).extend(numbers)
        return indices

    def _names(self, array: Array) -> Iterator[tuple[int, str]]:
        """Each weight under its own name and, for a block, under that of all blocks together."""
        geometry = array.parameter.geometry
        for number, part in zip(array.numbers, geometry.parts, strict=True):
            yield number, self.model.names[number]
            if geometry.labelled and keys.BLOCK not in array.parameter.name:
                unlabelled = part._replace(weight=part.weight._replace(label=None))
                yield number, keys.part_name(array.parameter.name, unlabelled) or ""

    @functools.cached_property
    def _by_own_name(self) -> dict[str, Match]:
        """The layers whose `name` is not in the path, as Keras's `dense_7` is not."""
        return {
            name: self._layers[id(node.layer)]
            for node in self.model.nodes()
            if node.name is None and id(node.layer) in self._layers
            if isinstance(name := getattr(node.layer, "name", None), str)
        }

    @functools.cached_property
    def _layers(self) -> dict[int, Match]:
        """What each layer holds, by its identity."""
        found: dict[int, Match] = {}
        for entry, _, numbers in self.model.arrays:
            for layer in entry.layers:
                found.setdefault(id(layer), Match(set(), {})).numbers.update(numbers)
            for tie in entry.ties:
                for layer in tie.layers:
                    match = found.setdefault(id(layer), Match(set(), {}))
                    match.tied.update(dict.fromkeys(numbers, tie.name))
        return found


def _is_array(item: Any) -> bool:
    """An array of names counts as a list."""
    return (
        hasattr(item, "__dlpack__")
        and getattr(getattr(item, "dtype", None), "kind", "f") not in "OU"
    )


def _tier(entry: Entry) -> int:
    if entry.role in ("running_mean", "running_var", "count"):
        return STATISTICS
    return BUFFERS if entry.role is None and entry.stored.buffer else PARAMETERS


def inside(kinds: tuple[type, ...], entry: Entry) -> bool:
    return any(isinstance(layer, kinds) for layer in entry.layers)
