"""`Model`: every logical weight of a model, whatever its framework."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from initium._models import faults
from initium._models.entries import Entry
from initium._models.parameter import Parameter, alone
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

    def __init__(self, entries: list[Entry], prefix: str = "") -> None:
        self.prefix = prefix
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
        name, origin = self.names[number], entry.origin or entry.name
        return Parameter(name, whole.role, shape, layout, whole.layers, self, origin)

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
