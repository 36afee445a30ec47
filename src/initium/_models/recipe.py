"""`Recipe`: an initializer for each role, and rules that override it."""

import enum
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from initium._models.parameter import BIASES, ROLES, WEIGHTS, Parameter
from initium._spec import arguments
from initium._spec.basic import constant, ones, zeros
from initium._spec.initializer import Initializer
from initium._spec.scaling import fan_in_uniform


class Keep(enum.Enum):
    """The type of `keep`, which stands for an initializer that leaves the values as they are."""

    keep = "keep"

    def __repr__(self) -> str:
        return "keep"


keep = Keep.keep

Choice: TypeAlias = Initializer | Keep | Callable[[Parameter], Initializer | Keep]
Rules: TypeAlias = Mapping[Any, Choice]
RecipeLike: TypeAlias = "Recipe | Initializer | Keep | str"


class Option(NamedTuple):
    """A choice, what a plan calls it, and how many recipes lie beneath the one that made it."""

    choice: Choice
    source: str
    level: int = 0


_NEUTRAL: Mapping[str, Choice] = {
    **dict.fromkeys((*BIASES, "offset", "scale_delta", "running_mean", "count"), zeros()),
    **dict.fromkeys(("scale", "running_var"), ones()),
    "slope": constant(0.25),
    "lora_random": fan_in_uniform(),
    "lora_zero": zeros(),
}


class Recipe:
    """An initializer for each role, and rules that override it by name or by type of layer.

    In place of an initializer there may be `keep`, or a function from a `Parameter` to either.

    Args:
        base: What to start from: a preset's name, another recipe, one initializer for all weights,
            or `keep` for everything. Without it biases are zero, norms are neutral, and weights
            have no default.
        rules: An initializer for each key. A key is a glob on logical names; or a type of layer,
            which stands for the weights in it; or a tuple of types and globs, which stands for the
            arrays of those names in such layers. A rule beats a role, a later rule an earlier one,
            and these rules those of `base`.
        **roles: The initializer of a role, as in `conv=he_normal()`.

    >>> from initium import he_normal, zeros
    >>> Recipe("matlab", rules={"head.*": zeros()}, scale=zeros())
    Recipe('matlab', rules={'head.*': constant(0.0)}, scale=constant(0.0))
    """

    def __init__(
        self, base: "RecipeLike | None" = None, *, rules: Rules | None = None, **roles: Choice
    ) -> None:
        if not isinstance(rules, Mapping | None) or not all(map(_is_key, rules or ())):
            raise TypeError(
                "rules must map patterns or types of layer to initializers, as in "
                f'{{"*.bias": zeros()}}: {rules!r}.'
            )
        own_rules = {key: _choice(f"rule {spelled(key)}", x) for key, x in (rules or {}).items()}
        own_roles = {
            arguments.choice("role", key, ROLES): _choice(key, x) for key, x in roles.items()
        }
        self._arguments = base, own_rules, own_roles
        self.roles: dict[str | None, Option]
        self.rule_sets: list[Rules]
        self.roles, self.rule_sets = _inherited(base)
        self.rule_sets.append(own_rules)
        for role, choice in own_roles.items():
            self.roles[role] = Option(choice, role, len(self.rule_sets))

    def __repr__(self) -> str:
        base, rules, roles = self._arguments
        options = {"rules": rules, **roles} if rules else roles
        words = [f"{key}={value!r}" for key, value in options.items()]
        return f"Recipe({', '.join(words if base is None else [repr(base), *words])})"


def spelled(key: Any) -> str:
    if isinstance(key, tuple):
        return f"({', '.join(map(spelled, key))})"
    return f'"{key}"' if isinstance(key, str) else key.__name__


def _inherited(base: Any) -> tuple[dict[str | None, Option], list[Rules]]:
    if isinstance(base, Recipe):
        return dict(base.roles), list(base.rule_sets)
    if isinstance(base, str):
        from initium._models.presets import PRESETS  # which are recipes themselves

        name = arguments.choice("recipe", base, PRESETS)
        roles, rule_sets = _inherited(PRESETS[name]())
        return {role: x._replace(source=f"{name} {role}") for role, x in roles.items()}, rule_sets
    if base is keep:
        return dict.fromkeys((*ROLES, None), Option(keep, "recipe")), []
    if base is not None and not isinstance(base, Initializer):
        raise TypeError(
            "recipe must be a preset's name, a Recipe or an initializer, "
            f"got {base!r}.{_hint(base)}"
        )
    choices = {**_NEUTRAL, **dict.fromkeys(WEIGHTS if base else (), base)}
    return {role: Option(choice, role) for role, choice in choices.items() if choice}, []


def _is_key(key: Any) -> bool:
    if isinstance(key, tuple):
        return bool(key) and all(isinstance(item, str | type) for item in key)
    return isinstance(key, str | type)


def _choice(argument: str, value: Any) -> Choice:
    if isinstance(value, Initializer | Keep) or _takes_parameter(value):
        choice: Choice = value
        return choice
    raise TypeError(
        f"{argument} must be an initializer, keep, or a function from a Parameter to one; "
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
