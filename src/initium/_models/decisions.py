"""A recipe applied to a model: what each logical weight gets, or one error for all faults."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from initium._models import faults, patterns
from initium._models.entries import Entry, partner
from initium._models.model import Array, Model
from initium._models.parameter import WEIGHTS
from initium._models.recipe import Choice, Keep, Option, Recipe, keep, spelled
from initium._models.selection import BUFFERS, PARAMETERS, STATISTICS, Match, Selector, inside
from initium._spec.basic import zeros
from initium._spec.initializer import Initializer

_BUFFER = Option(keep, "buffer")
_UNSELECTED = Option(keep, "not selected")
_ZERO = Option(zeros(), "second bias")


class Decision(NamedTuple):
    """For each logical weight of an array, its initializer or None, and what chose that."""

    array: Array
    inits: list[Initializer | None]
    sources: list[str]


def decide(recipe: Recipe, model: Model, only: Any = None) -> list[Decision]:
    selector = Selector(model)
    chosen, only_faults = (None, iter(())) if only is None else selector.only(only)
    ruled, rule_faults = _apply_rules(recipe, selector)
    if chosen is not None:  # a sum is written whole
        addends = {entry.addend: numbers for entry, _, numbers in model.arrays if entry.addend}
        for entry, _, numbers in model.arrays:
            pairs = zip(addends.get(entry, ()), numbers, strict=False)
            chosen.update(second for first, second in pairs if first in chosen)
    partly_abstract = any(entry.stored.abstract for entry, _, _ in model.arrays)

    def option_of(number: int) -> Option | None:
        entry = model.holders[number].entry
        if number in ruled:
            return ruled[number]
        if entry.slot.init:
            return recipe.roles.get(None) or Option(entry.slot.init, "layer")
        if entry.role is None and entry.stored.buffer:
            # Beside abstract arrays a real buffer holds values. Else it may be from `to_empty`.
            fresh = entry.stored.abstract or not (partly_abstract or None in recipe.roles)
            return _rebuilt(entry) if fresh else _BUFFER
        option = recipe.roles.get(entry.role)
        first = _first_bias(model, number)
        if not option or first is None or not (leader := option_of(first)):
            return option
        if first in ruled or leader.level > option.level:  # what overrides one bias means the sum
            return _ZERO if _applied(leader.choice, model, first) else leader
        return option

    decisions, problems = [], []
    for array in model.arrays:
        entry, decision, selected = array.entry, Decision(array, [], []), False
        for number in array.numbers:
            if chosen is None or number in chosen:
                option, selected = option_of(number), True
            elif entry.stored.abstract and entry.stored.buffer and entry.role is None:
                option = _rebuilt(entry)  # no checkpoint need hold it
            else:
                option = _UNSELECTED
            if option is None:
                problems.append(_uncovered(entry, model.names[number]))
                break
            decision.inits.append(_applied(option.choice, model, number))
            decision.sources.append(option.source)
        else:
            if selected and (problem := obstacle(decision)):
                problems.append(f'"{entry.name}" {problem}')
        decisions.append(decision)
    faults.report(itertools.chain(only_faults, rule_faults, problems))
    return decisions


def _rebuilt(entry: Entry) -> Option:
    init = entry.stored.rebuilt()
    return Option(init, "layer") if init else _BUFFER


def _apply_rules(recipe: Recipe, selector: Selector) -> tuple[dict[int, Option], Iterator[str]]:
    """The rule that wins each weight, and the faults of the rules."""
    ruled: dict[int, Option] = {}
    outcomes = []
    for rules in recipe.rule_sets:
        matches = {key: _match(key, choice, selector) for key, choice in rules.items()}
        winners = {number: key for key, match in matches.items() for number in match.numbers}
        options = {key: Option(choice, f"rule {spelled(key)}") for key, choice in rules.items()}
        ruled |= {number: options[key] for number, key in winners.items()}
        outcomes.append((matches, winners))

    def rule_faults() -> Iterator[str]:
        for matches, winners in outcomes:
            won, reached = set(winners.values()), set(winners)
            for key, match in matches.items():
                rule = f"Rule {spelled(key)}"
                yield from selector.through_ties(rule, match.tied, reached if key in won else set())
                if not match and isinstance(key, str):
                    yield patterns.unmatched("Rule", key, selector.model)
                elif not match:
                    yield f"{rule} matches no parameter."
                elif match.numbers and key not in won:
                    yield (
                        f"Later rules override all that rule {spelled(key)} matches. "
                        "Move it after them."
                    )

    return ruled, rule_faults()


def _match(key: Any, choice: Choice, selector: Selector) -> Match:
    items = key if isinstance(key, tuple) else (key,)
    kinds = tuple(item for item in items if isinstance(item, type))
    globs = [item for item in items if isinstance(item, str)]

    def in_layer(entry: Entry) -> bool:
        if globs or choice is keep or entry.role in WEIGHTS:
            return inside(kinds, entry)
        own = bool(entry.layers) and isinstance(entry.layers[-1], kinds)
        return own and entry.name.rpartition(".")[2] == "weight"

    match = Match(set(), {})
    reach = BUFFERS if choice is keep else STATISTICS if callable(choice) else PARAMETERS
    for glob in globs:
        match |= selector.pattern(f"*.{glob}" if kinds and glob[:1] != "*" else glob, reach)
    if kinds:
        held = selector.where(in_layer)
        tied = {n: name for n, name in held.tied.items() if n in match.tied or not globs}
        match = Match(match.numbers & held.numbers if globs else held.numbers, tied)
    model = selector.model
    return match._replace(
        numbers={n for n in match.numbers if _first_bias(model, n) not in match.numbers}
    )


def _first_bias(model: Model, number: int) -> int | None:
    """For the second bias of a recurrent cell, the number of the first."""
    if model.holders[number].entry.role != "recurrent_bias":
        return None
    return model.numbers.get(partner(model.names[number], "recurrent", "input"))


def _applied(choice: Choice, model: Model, number: int) -> Initializer | None:
    if callable(choice):
        if model.holders[number].entry.stored.obstacle and not model.weight(number).shape:
            return zeros()  # it has no fans to go by, and its obstacle will be reported
        result = choice(model.weight(number))
        if not isinstance(result, Initializer | Keep):
            name = model.names[number]
            raise TypeError(f'{choice!r} must return an initializer for "{name}": {result!r}.')
        choice = result
    return None if isinstance(choice, Keep) else choice


def _uncovered(entry: Entry, name: str) -> str:
    if entry.stored.obstacle:
        return f'"{name}" {entry.stored.obstacle}'
    fix = f'"{name}" has no initializer. Add rules={{"{name}": ...}}'
    if entry.role is None and entry.layers:
        return f"{fix}, or describe {type(entry.layers[-1]).__name__} with register_layer."
    return f"{fix}."


def obstacle(decision: Decision) -> str | None:
    """Why a decision cannot be carried out, as the rest of a sentence on the array's name."""
    entry = decision.array.entry
    if entry.stored.abstract and None in decision.inits and (entry.paths or any(decision.inits)):
        return f'has no values to keep. Add rules={{"{entry.name}": ...}}, or give it values.'
    if not any(decision.inits):
        return None
    if entry.stored.obstacle:
        return entry.stored.obstacle
    if entry.stored.normalized and set(decision.inits) == {zeros()}:
        return "is divided by its own norm, so it cannot be zero. Add a rule for it."
    if not entry.placed:
        return (
            "lies in a slice of a sequential model, whose layers are numbered by those before "
            "them. Pass the whole model and only=, or give its full name with names=."
        )
    if entry.layout is None and entry.role is None and len(entry.shape) > 1:
        for init in decision.inits:
            if init and init.needs_layout:
                return (
                    f"has axes that nothing describes, and {init} depends on them. "
                    f'Add one such as layouts={{"{entry.name}": "out in"}}.'
                )
    return None
