"""`plan`: what `initialize` would do, as a table."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from initium._models import writes
from initium._models.decisions import Decision, decide
from initium._models.model import Model
from initium._models.naming import Names
from initium._models.parameter import Parameter
from initium._models.reading import Layouts, open_reader, read
from initium._models.recipe import Recipe, RecipeLike, Rules
from initium._spec import keys
from initium._spec.describe import Description, describe
from initium._spec.geometry import Part
from initium._spec.initializer import Initializer
from initium._tables import Table


class Row(NamedTuple):
    """One logical weight. `init` and `description` are None if it keeps its values."""

    parameter: Parameter
    init: Initializer | None
    description: Description | None
    rule: str


class Plan(Table):
    """A `Row` for each logical weight, in order and by name: `plan["fc.weight"].init`."""

    headers = ("name", "shape", "fan in", "fan out", "distribution", "rule")
    numeric = ("fan in", "fan out")

    def __init__(self, model: Model, decisions: list[Decision]) -> None:
        self._model, self._decisions = model, decisions
        self._by_entry = {decision.array.entry: decision for decision in decisions}

    def __getitem__(self, name: str) -> Row:
        return self._row(self._model.numbers[name])

    def __contains__(self, name: object) -> bool:
        return name in self._model.numbers

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, range(len(self)))

    def __len__(self) -> int:
        return len(self._model.names)

    def cells(self) -> list[Sequence[str]]:
        """Slices of a stack that are alike share a line."""
        lines: list[Sequence[str]] = []
        for (entry, whole, numbers), inits, sources in self._decisions:
            if not entry.paths and set(inits) <= {None, writes.ZEROS}:
                continue  # nothing is added to the cell's only bias
            count, parts = len(whole.geometry.blocks), whole.geometry.parts
            outcomes = list(zip(inits, sources, strict=True))
            for block in range(count):
                for run in _alike(range(block, len(numbers), count), outcomes, parts):
                    name = keys.part_name(whole.name, parts[run[0]]._replace(slices=())) or ""
                    for low, high in zip(parts[run[0]].slices, parts[run[-1]].slices, strict=True):
                        span = str(low) if low == high else f"{{{low}..{high}}}"
                        name = name.replace(keys.BATCH, span, 1)
                    ties = "".join(f" = {tie.name}" for tie in entry.ties)
                    lines.append((name + ties, *_cells(self._row(numbers[run[0]]))))
        return lines

    def footer(self) -> str:
        stored = [one for one in self._decisions if one.array.entry.paths]
        counts = [0, 0]
        for array, inits, _ in stored:
            for number, init in zip(array.numbers, inits, strict=True):
                counts[init is None] += math.prod(self._model.weight(number).shape)
        return f"{counts[0]:,} values to write, {counts[1]:,} to keep."

    def _row(self, number: int) -> Row:
        array = self._model.holders[number]
        decision = self._by_entry[array.entry]
        at, parameter = number - array.numbers.start, self._model.weight(number)
        init = decision.inits[at]
        if init is None:
            return Row(parameter, None, None, decision.sources[at])
        return Row(parameter, init, _described(init, array.parameter, at), decision.sources[at])


def plan(
    model: Any,
    recipe: RecipeLike,
    *,
    inputs: Any = None,
    variables: Any = None,
    rules: Rules | None = None,
    only: Any = None,
    prefix: str | None = None,
    names: Names | None = None,
    layouts: Layouts | None = None,
) -> Plan:
    """What `initialize` or `initialized` would do with these arguments. Nothing is written.

    >>> import torch
    >>> plan(torch.nn.Linear(4, 2), "torch")
    name    shape  fan in  fan out  distribution         rule
    ------  -----  ------  -------  -------------------  -----------
    weight  2×4         4        2  uniform, bound ±0.5  torch dense
    bias    2           4        2  uniform, bound ±0.5  torch bias
    10 values to write, 0 to keep.
    """
    chosen = Recipe(recipe, rules=rules)
    found = read(open_reader(model, inputs=inputs, variables=variables), prefix, names, layouts)
    decisions = decide(chosen, found, only)
    writes.check(decisions)
    return Plan(found, decisions)


def _alike(slices: range, outcomes: list[Any], parts: list[Part]) -> list[list[int]]:
    """Runs of slices that a span on each axis spells: all of them, or some along the last axis."""
    if len({outcomes[at] for at in slices}) == 1:
        return [list(slices)]
    runs = itertools.groupby(slices, lambda at: (outcomes[at], parts[at].slices[:-1]))
    return [list(run) for _, run in runs]


def _described(init: Initializer, whole: Parameter, part: int) -> Description:
    found = describe(init, whole.shape, layout=whole.layout)
    return list(found.blocks.values())[part % len(found.blocks)] if found.blocks else found


def _cells(row: Row) -> tuple[str, ...]:
    """The fans are those that the initializer uses."""
    parameter, _, found, rule = row
    if parameter.weight:  # a bias has no fans of its own, unless its initializer states them
        used = row.init.options if row.init and row.init.random else {}
    else:
        used = vars(found) if found else {}
    fans = [used.get(fan) or getattr(parameter, fan) for fan in ("fan_in", "fan_out")]
    shown = ["" if None in fans else f"{fan:.10g}" for fan in fans]
    return "×".join(map(str, parameter.shape)) or "scalar", *shown, _distribution(found), rule


def _distribution(found: Description | None) -> str:
    if found is None:
        return "kept"
    if found.low == found.high:
        return f"constant {found.low:.4g}"
    centred = found.low == -found.high
    bounds = (
        f"bound ±{found.high:.4g}" if centred else f"bounds {found.low:.4g} to {found.high:.4g}"
    )
    if found.distribution == "uniform":
        return f"uniform, {bounds}"
    words = [found.distribution.replace("_", " "), f"std {found.std:.4g}"]
    words += [f"mean {found.mean:.4g}"] * (found.mean != 0)
    return ", ".join(words + [bounds] * (found.distribution == "truncated_normal"))
