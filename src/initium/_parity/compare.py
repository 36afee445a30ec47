"""`assert_same_weights`: where two models differ, and the likely cause."""

import difflib
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from initium._models.logical import Values
from initium._parity.weights import Weights, as_weights
from initium._spec import arguments

_SHOWN = 10


def assert_same_weights(first: Any, second: Any, *, rtol: float = 0, atol: float = 0) -> None:
    """Raise an `AssertionError` unless two models of any frameworks have equal logical weights.

    Each argument is a model, or the result of `weights`, which takes the options that a model may
    need. The tolerances are those of `numpy.isclose`.

    >>> import initium, torch
    >>> a, b = (initium.initialize(torch.nn.Linear(4, 2), "torch", seed=s) for s in (0, 1))
    >>> assert_same_weights(a, b)
    Traceback (most recent call last):
    AssertionError: 2 of 2 logical weights differ...
    """
    __tracebackhide__ = True
    rtol, atol = arguments.non_negative("rtol", rtol), arguments.non_negative("atol", atol)
    a, b = as_weights(first), as_weights(second)
    if not a and not b:
        raise AssertionError("Neither model has any weights to compare.")
    names = [*a, *(name for name in b if name not in a)]
    differing = [name for name in names if not _same(a.get(name), b.get(name), rtol, atol)]
    if differing:
        lines = [f'"{name}" {_cause(name, a, b, rtol, atol)}' for name in differing[:_SHOWN]]
        more = ["And more."] * (len(differing) > _SHOWN)
        heading = f"{len(differing)} of {len(names)} logical weights differ."
        raise AssertionError("\n".join([heading, *lines, *more]))


def mismatch(name: str, a: Any, b: Any, sides: tuple[str, str]) -> str | None:
    """What keeps a weight from being compared at all. `a` and `b` map names to shapes."""
    if name in a and name in b:
        hint = " Are the axes swapped? See layouts=." if a[name] == b[name][::-1] else ""
        found = f"shape: {a[name]} in the {sides[0]} and {b[name]} in the {sides[1]}.{hint}"
        return found if a[name] != b[name] else None
    holder, other, side = (a, b, sides[1]) if name in a else (b, a, sides[0])
    spare = [x for x, shape in other.items() if x not in holder and shape == holder[name]]
    nearest = difflib.get_close_matches(name, spare, n=1, cutoff=0)
    hint = f' It has "{nearest[0]}" of that shape: see names=.' if nearest else ""
    return f"missing: the {side} has no such weight.{hint}"


def _same(a: Values | None, b: Values | None, rtol: float = 0, atol: float = 0) -> bool:
    if a is None or b is None or a.shape != b.shape:
        return False
    if a.dtype == b.dtype and np.array_equal(a, b):
        return True
    return bool(np.allclose(_wide(a), _wide(b), rtol, atol, equal_nan=True))


def _wide(values: Values) -> Values:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def _cause(name: str, first: Weights, second: Weights, rtol: float, atol: float) -> str:
    shapes = ({key: x.shape for key, x in side.items()} for side in (first, second))
    if found := mismatch(name, next(shapes), next(shapes), ("first model", "second model")):
        return found
    a, b = _wide(first[name]), _wide(second[name])
    unequal = ~np.isclose(a, b, rtol, atol, equal_nan=True)
    at = tuple(map(int, np.unravel_index(unequal.argmax(), a.shape)))
    with np.errstate(all="ignore"):
        kind, reason = next(_explanations(name, first, second))
    return (
        f"{kind}: {unequal.sum():,} of {a.size:,} differ, first at {list(at)}, "
        f"{a[at]:.9g} against {b[at]:.9g}. {reason}"
    )


def _explanations(name: str, first: Weights, second: Weights) -> Iterator[tuple[str, str]]:
    """The causes that fit, from the most telling."""
    x, y = first[name], second[name]
    a, b = _wide(x), _wide(y)
    size_a, size_b = (math.sqrt(np.mean(abs(one) ** 2)) for one in (a, b))
    if x.dtype != y.dtype and np.linalg.norm(a - b) <= 0.05 * np.linalg.norm(a):
        yield "dtype", f"They are the same values in {x.dtype.name} and in {y.dtype.name}."
    if not math.isfinite(size_a + size_b):
        yield "values", "Some are not finite."
    if np.linalg.norm(a - b) <= 1e-5 * np.linalg.norm(a):
        yield "values", "They differ only by rounding: see rtol= and atol=."
    if _proportional(a, b) and (a != b)[a != 0].all():
        yield "scale", f"The second is {size_b / size_a:.4g} times the first. Compare their plans."
    if size_a and (a != a.flat[0]).any():
        for other in itertools.islice((k for k, z in second.items() if _same(x, z)), 1):
            yield "values", f'The second model has them as "{other}". Is the order different?'
        if np.array_equal(np.sort(a, None), np.sort(b, None)):
            yield "values", "They are the same values in another order: see layouts=."
    if abs(size_a - size_b) > 3 / math.sqrt(a.size) * min(size_a, size_b):
        yield "scale", f"Their root mean squares are {size_a:.4g} and {size_b:.4g}."
    yield "values", "The scale is alike, so the seed, the name or the distribution differs."


def _proportional(a: Values, b: Values) -> bool:
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return bool(a.size > 2 and lengths and np.vdot(a, b).real >= 0.9999 * lengths)
