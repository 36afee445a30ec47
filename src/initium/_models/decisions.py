"""A recipe applied to a model: what each logical weight gets, or one error for all faults."""

import functools
import itertools
from typing import Any, NamedTuple

from initium._models import faults
from initium._models.entries import Entry
from initium._models.model import Array, Model
from initium._models.obstacles import obstacle
from initium._models.recipe import Choice, Keep, Option, Recipe, keep
from initium._models.rules import apply_rules
from initium._models.selection import Selector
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
    ruled, rule_faults = apply_rules(recipe, selector)
    partly_abstract = any(entry.stored.abstract for entry, _, _ in model.arrays)
    option_of = functools.partial(_option, recipe, model, ruled, partly_abstract)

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
            if selected and (problem := obstacle(entry, decision.inits)):
                problems.append(f'"{entry.name}" {problem}')
        decisions.append(decision)
    faults.report(itertools.chain(only_faults, rule_faults, problems))
    return decisions


def _option(
    recipe: Recipe, model: Model, ruled: dict[int, Option], partly_abstract: bool, number: int
) -> Option | None:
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
    first = model.first_bias(number)
    if not option or first is None:
        return option
    if not (leader := _option(recipe, model, ruled, partly_abstract, first)):
        return option
    if first in ruled or leader.level > option.level:  # what overrides one bias means the sum
        return _ZERO if _applied(leader.choice, model, first) else leader
    return option


def _rebuilt(entry: Entry) -> Option:
    init = entry.stored.rebuilt()
    return Option(init, "layer") if init else _BUFFER


def _applied(choice: Choice, model: Model, number: int) -> Initializer | None:
    if callable(choice):
        weight = model.weight(number)
        if model.holders[number].entry.stored.obstacle and not weight.shape:
            return zeros()  # it has no fans to go by, and its obstacle will be reported
        try:
            result = choice(weight)
        except AttributeError as error:  # such as a function of `torch.nn.init`
            if error.obj is not weight:
                raise
            problem = f'gets an initium.Parameter, which is no array and has no "{error.name}"'
            raise TypeError(f"{choice!r} {problem}. It must return an initializer.") from error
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
