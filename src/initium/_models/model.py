"""`Model`: every logical weight of a model, whatever its framework."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from initium._models import faults
from initium._models.entries import Entry, partner
from initium._models.parameter import Parameter, alone
from initium._models.readers import Node
from initium._spec.keys import BATCH
from initium._spec.layout import Layout


class Array(NamedTuple):
    """A stored array, and the numbers of the logical weights that it holds."""

    entry: Entry
    parameter: Parameter
    numbers: range


class Model(Mapping[str, Parameter]):
    """The logical weights by name. They are also numbered, array after array.

    Attributes:
        prefix: Where this is part of a larger model, its name there.
        notes: The results of `Parameter.noted`.
    """

    def __init__(self, entries: list[Entry], prefix: str = "", root: Node | None = None) -> None:
        self.prefix, self._root = prefix, root
        self.notes: dict[Any, Any] = {}
        self.arrays: list[Array] = []
        self.names: list[str] = []
        self.holders: list[Array] = []
        self.numbers: dict[str, int] = {}
        shared = []
        for entry in entries:
            parameter, names = _described(entry)
            first = len(self.names)
            array = Array(entry, parameter, range(first, first + len(names)))
            for number, name in enumerate(names, first):
                if self.numbers.setdefault(name, number) < first:
                    shared.append(name)
            self.arrays.append(array)
            self.names += names
            self.holders += [array] * len(names)
        faults.report(
            f'Two parameters would share the name "{name}". Rename a layer.' for name in shared
        )

    def weight(self, number: int) -> Parameter:
        entry, whole, numbers = self.holders[number]
        shape, layout = whole.shape, whole.layout
        if len(numbers) > 1 or BATCH in whole.name:
            block = (number - numbers.start) % len(whole.geometry.blocks)
            shape, layout = alone(whole.geometry, whole.name.count(BATCH), block)
        original = entry.original if entry.original and not entry.stored.obstacle else whole
        label = original.geometry.parts[number - numbers.start].weight.label
        name, origin = self.names[number], original.name
        return Parameter(name, whole.role, shape, layout, whole.layers, self, origin, label)

    def weight_of(self, bias: str) -> Parameter | None:
        number = self._related(self.numbers[bias], lambda x: x.removesuffix("bias") + "weight")
        return None if number is None else self.weight(number)

    def first_bias(self, number: int) -> int | None:
        """For the second bias of a recurrent cell, the number of the first."""
        if self.holders[number].entry.role != "recurrent_bias":
            return None
        return self._related(number, lambda name: partner(name, "recurrent", "input"))

    def sums(self) -> Iterator[tuple[int, int]]:
        """The numbers of each two biases that are stored as their sum."""
        firsts = {entry.addend: numbers for entry, _, numbers in self.arrays if entry.addend}
        for entry, _, numbers in self.arrays:
            yield from zip(firsts.get(entry, ()), numbers, strict=False)

    def nodes(self) -> Iterator[Node]:
        """Every layer, with or without arrays."""
        waiting = [self._root] if self._root else []
        while waiting:
            yield (node := waiting.pop())
            waiting += node.children

    def _related(self, number: int, relative: Callable[[str], str]) -> int | None:
        """Relatives go by the names that their layers give them, or else by those of `names=`."""
        names, numbers = self._before_renaming
        return numbers.get(relative(names[number]), self.numbers.get(relative(self.names[number])))

    @functools.cached_property
    def _before_renaming(self) -> tuple[list[str], dict[str, int]]:
        """The name of each number, and the number of each name, a tied array's others included."""
        names, found = self.names.copy(), dict[str, int]()
        for entry, _, numbers in self.arrays:
            if entry.original and not entry.stored.obstacle:
                names[numbers.start : numbers.stop] = entry.original.part_names
            for tie in entry.ties:
                with contextlib.suppress(ValueError):  # its other layout need not fit
                    others = (tie.original or tie.parameter()).part_names
                    found.update(zip(others, numbers, strict=False))
        return names, found | {name: number for number, name in reversed(list(enumerate(names)))}

    def __getitem__(self, name: str) -> Parameter:
        return self.weight(self.numbers[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)


def _described(entry: Entry) -> tuple[Parameter, list[str]]:
    try:
        parameter = entry.parameter()
        return parameter, parameter.part_names
    except ValueError as error:
        # It is an error only if it is to be written: it may be quantized, and kept.
        entry.stored.obstacle = entry.stored.obstacle or f"does not fit its layout: {error}"
        name = entry.name.replace(BATCH, "0")
        return Parameter(name, entry.role, (), Layout(""), entry.layers), [name]
