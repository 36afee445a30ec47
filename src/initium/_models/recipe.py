"""`Recipe`: which initializer each parameter gets."""

import difflib
import inspect
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeAlias

from initium._models.parameter import ROLES, Parameter
from initium._models.presets import NEUTRAL, PRESETS, WEIGHTS, Choice
from initium._spec import arguments
from initium._spec.initializer import Initializer

Rules: TypeAlias = Mapping[str, Choice]
RecipeLike: TypeAlias = "Recipe | Initializer | str"


class Decision(NamedTuple):
    """The initializer of each logical weight of a parameter, in the order of its `part_names`."""

    parameter: Parameter
    inits: tuple[Initializer, ...]


class Recipe:
    """An initializer for each role, and rules that override it by name.

    In place of an initializer, a role or rule may have a function from a `Parameter` to one.

    Args:
        base: What to start from: a preset's name, another recipe, or one initializer for all
            weights. Without it biases are zero, norms are neutral, and weights have no default.
        rules: Glob patterns on logical names, each with its initializer. A rule beats a role, a
            later rule an earlier one, and these rules those of `base`.
        **roles: The initializer of a role, as in `conv=he_normal()`.

    >>> from initium import he_normal, zeros
    >>> Recipe("matlab", rules={"head.*": zeros()}, scale=zeros())
    Recipe('matlab', rules={'head.*': constant(0.0)}, scale=constant(0.0))
    """

    def __init__(
        self, base: "RecipeLike | None" = None, *, rules: Rules | None = None, **roles: Choice
    ) -> None:
        if not isinstance(rules, Mapping | None) or not all(
            isinstance(pattern, str) for pattern in rules or ()
        ):
            raise TypeError(
                f'rules must map patterns to initializers, as in {{"*.bias": zeros()}}: {rules!r}.'
            )
        own_rules = {key: _choice(f'rule "{key}"', value) for key, value in (rules or {}).items()}
        own_roles: dict[str, Choice] = {
            arguments.choice("role", role, ROLES): _choice(role, value)
            for role, value in roles.items()
        }
        self._arguments = base, own_rules, own_roles
        self._roles: dict[str, Choice] = {**_roles_of(base), **own_roles}
        self._rule_sets: list[Rules] = [*getattr(base, "_rule_sets", ()), own_rules]

    def decide(self, parameters: Sequence[Parameter]) -> list[Decision]:
        """The initializers of these parameters, or one error that lists everything amiss."""
        decisions, uncovered = [], []
        matched: set[tuple[int, str]] = set()
        won: set[tuple[int, str]] = set()
        for parameter in parameters:
            inits = []
            for name in parameter.part_names:
                choice = self._roles.get(parameter.role or "")
                for level, rules in enumerate(self._rule_sets):
                    if hits := [key for key in rules if _matches(key, name, parameter.name)]:
                        matched.update((level, key) for key in hits)
                        won.add((level, hits[-1]))
                        choice = rules[hits[-1]]
                if choice is None:
                    uncovered.append(f'"{name}" has no initializer. Add rules={{"{name}": ...}}.')
                else:
                    inits.append(_applied(choice, parameter))
            decisions.append(Decision(parameter, tuple(inits)))
        idle = [
            _hidden(key) if (level, key) in matched else _unmatched(key, parameters)
            for level, rules in enumerate(self._rule_sets)
            for key in rules
            if (level, key) not in won
        ]
        if faults := [*idle, *uncovered]:
            raise ValueError("\n".join(faults))
        return decisions

    def __repr__(self) -> str:
        base, rules, roles = self._arguments
        options = {"rules": rules, **roles} if rules else roles
        words = [f"{key}={value!r}" for key, value in options.items()]
        return f"Recipe({', '.join(words if base is None else [repr(base), *words])})"


def _roles_of(base: Any) -> Mapping[str, Choice]:
    if base is None:
        return NEUTRAL
    if isinstance(base, Recipe):
        return base._roles
    if isinstance(base, Initializer):
        return {**NEUTRAL, **dict.fromkeys(WEIGHTS, base)}
    if isinstance(base, str):
        return PRESETS[arguments.choice("recipe", base, PRESETS)]
    raise TypeError(
        f"recipe must be a preset's name, a Recipe or an initializer, got {base!r}.{_hint(base)}"
    )


def _choice(argument: str, value: Any) -> Choice:
    if isinstance(value, Initializer) or _takes_parameter(value):
        choice: Choice = value
        return choice
    raise TypeError(
        f"{argument} must be an initializer, or a function from a Parameter to one; "
        f"got {value!r}.{_hint(value)}"
    )


def _takes_parameter(value: Any) -> bool:
    try:
        inspect.signature(value).bind(None)
    except (TypeError, ValueError):
        return False
    return True


def _hint(value: Any) -> str:
    if isinstance(value, Mapping):
        return " Pass patterns as rules=."
    return f" Call the factory: {value.__name__}()." if inspect.isfunction(value) else ""


def _applied(choice: Choice, parameter: Parameter) -> Initializer:
    init = choice if isinstance(choice, Initializer) else choice(parameter)
    if not isinstance(init, Initializer):
        raise TypeError(f'{choice!r} must return an initializer for "{parameter.name}": {init!r}.')
    return init


def _matches(pattern: str, *names: str) -> bool:
    forms = {pattern, pattern.removeprefix("*.")}
    return any(name == form or fnmatchcase(name, form) for name in names for form in forms)


def _hidden(pattern: str) -> str:
    return f'Later rules override all that rule "{pattern}" matches. Move it after them.'


def _unmatched(pattern: str, parameters: Sequence[Parameter]) -> str:
    names = [parameter.name for parameter in parameters]
    nearest = ", ".join(f'"{x}"' for x in difflib.get_close_matches(pattern, names, cutoff=0))
    return f'Rule "{pattern}" matches no parameter. The nearest names are: {nearest}.'
