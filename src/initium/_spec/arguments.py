"""Checks that turn the ordinary spellings of an argument into one value, or name the fault."""

import math
import operator
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

MAX_RANK = 32


def number(argument: str, value: Any, *, finite: bool = True) -> float:
    """A real number, from Python or from any framework's scalar."""
    try:
        if isinstance(value, str | bytes | bool | complex | np.complexfloating):
            raise TypeError
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{argument} must be a real number, got {value!r}.") from None
    if math.isnan(result) or (finite and math.isinf(result)):
        raise ValueError(f"{argument} must be {'finite' if finite else 'a number'}, got {value!r}.")
    return result + 0.0  # -0.0 equals 0.0, so it must also draw the same bits


def non_negative(argument: str, value: Any) -> float:
    result = number(argument, value)
    if result < 0:
        raise ValueError(f"{argument} must not be negative, got {value!r}.")
    return result


def positive(argument: str, value: Any) -> float:
    result = number(argument, value)
    if result <= 0:
        raise ValueError(f"{argument} must be positive, got {value!r}.")
    return result


def interval(low: Any, high: Any, *, finite: bool = True) -> tuple[float, float]:
    bounds = number("low", low, finite=finite), number("high", high, finite=finite)
    if bounds[0] >= bounds[1]:
        raise ValueError(f"low must be below high, got low={low!r} and high={high!r}.")
    return bounds


def integer(argument: str, value: Any, *, least: int | None = 1) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        result = operator.index(value)
    except (TypeError, NotImplementedError):
        raise TypeError(f"{argument} must be an integer, got {value!r}.") from None
    if least is not None and result < least:
        raise ValueError(f"{argument} must be at least {least}, got {value!r}.")
    return result


def integers(argument: str, values: Any, *, least: int = 1) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    if not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        values = (values,)
    return tuple([integer(f"each entry of {argument}", value, least=least) for value in values])


def shape(value: Any) -> tuple[int, ...]:
    plain = type(value) is tuple and set(map(type, value)) == {int} and min(value) >= 0
    result: tuple[int, ...] = value if plain else integers("shape", value, least=0)
    if len(result) > MAX_RANK:
        raise ValueError(f"shape may have at most {MAX_RANK} axes, got {len(result)}.")
    return result


def flag(argument: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{argument} must be True or False, got {value!r}.")
    return bool(value)


def word(text: str) -> str:
    """The form in which option words are compared: "Fan-In " is "fan_in"."""
    return "_".join(text.lower().replace("-", " ").split())


def choice(argument: str, value: Any, allowed: Collection[str]) -> str:
    if isinstance(value, str) and word(value) in allowed:
        return word(value)
    raise ValueError(f"{argument} must be one of {', '.join(allowed)}; got {value!r}.")


def labels(text: str) -> tuple[str, ...]:
    """The words of "gate up" or "q, k, v", or the letters of "ifgo"."""
    words = text.replace(",", " ").split()
    return tuple(words[0] if len(words) == 1 else words)
