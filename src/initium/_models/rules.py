"""Which rule wins each logical weight, and which rules have no effect."""

from collections.abc import Iterator
from typing import Any

from initium._models import patterns
from initium._models.entries import Entry
from initium._models.parameter import WEIGHTS
from initium._models.recipe import Choice, Option, Recipe, keep, spelled
from initium._models.selection import BUFFERS, PARAMETERS, STATISTICS, Match, Selector, inside


def apply_rules(recipe: Recipe, selector: Selector) -> tuple[dict[int, Option], Iterator[str]]:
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
        adapter = entry.role in ("lora_random", "lora_zero")
        own = not adapter and bool(entry.layers) and isinstance(entry.layers[-1], kinds)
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
        numbers={n for n in match.numbers if model.first_bias(n) not in match.numbers}
    )
