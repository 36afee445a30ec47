"""`summary`: the figures of an array or a model, beside those that it should have."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import _initium_backends as backends
from initium._diagnostics.expected import LIMITS, Expected, differences, expectations, parts, real
from initium._diagnostics.report import Report, listed, number
from initium._diagnostics.sites import without_values
from initium._models import faults
from initium._models.decisions import decide
from initium._models.logical import Values
from initium._models.naming import Names
from initium._models.parameter import Parameter
from initium._models.reading import Layouts, open_reader, read
from initium._models.recipe import Recipe, RecipeLike, Rules, keep
from initium._parity.weights import compared
from initium._spec import arguments, dtypes
from initium._spec.basic import zeros
from initium._spec.describe import default_layout
from initium._spec.distributions import Moments
from initium._spec.initializer import check_initializer
from initium._spec.layout import LayoutLike, as_layout


class Row(NamedTuple):
    """One logical weight. `expected` has `distribution`, `mean`, `std`, `low` and `high`."""

    name: str
    size: int
    min: float
    max: float
    mean: float
    std: float
    expected: Moments | None
    flags: tuple[str, ...]


class Summary(Report[Row]):
    """A `Row` for each logical weight, in order and by name. `flagged` lists those that differ."""

    headers = (
        *("name", "values", "min", "max", "expected bounds"),
        *("mean", "expected mean", "std", "expected std", "flags"),
    )
    numeric = headers[1:-1]

    @property
    def flagged(self) -> list[str]:
        return [row.name for row in self if row.flags]

    @property
    def ok(self) -> bool:
        return not self.flagged

    def cells(self) -> list[Sequence[str]]:
        return [
            (
                *(name, f"{size:,}", number(least), number(most), _bounds(wanted)),
                *(number(mean), number(wanted and wanted.mean)),
                *(number(std), number(wanted and wanted.std), ", ".join(flags)),
            )
            for name, size, least, most, mean, std, wanted, flags in self
        ]

    def footer(self) -> str:
        if not self.ok:
            return f"Beyond sampling error: {listed(self.flagged)}."
        return "Nothing differs beyond sampling error." * any(row.expected for row in self)


class Piece(NamedTuple):
    name: str
    values: Values
    expected: Expected | None
    dtype: dtypes.DType
    padding: int | None = None


def summary(
    source: Any,
    /,
    recipe: "RecipeLike | None" = None,
    *,
    init: "RecipeLike | None" = None,
    layout: LayoutLike | None = None,
    rules: Rules | None = None,
    only: Any = None,
    inputs: Any = None,
    variables: Any = None,
    prefix: str | None = None,
    names: Names | None = None,
    layouts: Layouts | None = None,
    false_alarms: float = 1e-3,
) -> Summary:
    """The minimum, maximum, mean and standard deviation of an array, or of each weight of a model.

    Args:
        source: An array or variable of any framework, or a model.
        recipe: What it should have been drawn from. For an array, an initializer.
        init: Another name for `recipe`.
        layout: For an array, what each axis is.
        false_alarms: At most this share of reports on correct values have any flag, however many
            weights they cover.

    The other arguments are those of `initium.plan`, and apply to models.

    >>> import initium
    >>> w = initium.sample(initium.he_normal(), (64, 256), layout="out in", seed=0, name="w")
    >>> summary(w, initium.he_normal(), layout="in out")[0].flags
    ('std too small',)
    """
    if not 0 < (false_alarms := arguments.number("false_alarms", false_alarms)) < 1:
        raise ValueError(f"false_alarms must lie between 0 and 1, got {false_alarms!r}.")
    if init is not None and recipe is not None:
        raise TypeError("init is another name for recipe. Give one or the other.")
    recipe = init if recipe is None else recipe
    if hasattr(source, "shape") and hasattr(source, "dtype") and hasattr(source, "__getitem__"):
        given = {"rules": rules, "only": only, "inputs": inputs, "variables": variables}
        for key, value in (given | {"prefix": prefix, "names": names, "layouts": layouts}).items():
            if value is not None:
                raise TypeError(f"{key}= applies to a model, and this is an array.")
        found = array_pieces(source, recipe, layout)
        count, pieces = len(found), iter(found)
    elif isinstance(source, list | tuple | dict | float | int):
        raise TypeError(f"source must be an array or a model, got {type(source).__name__}.")
    else:
        if layout is not None:
            raise TypeError("layout= applies to an array. For a model, use layouts=.")
        model = read(
            open_reader(source, inputs=inputs, variables=variables), prefix, names, layouts
        )
        faults.report(without_values(array.entry for array in compared(model)))
        decisions = decide(Recipe(keep if recipe is None else recipe, rules=rules), model, only)
        count = sum(bool(x and x.random) for decision in decisions for x in decision.inits)
        pieces = _model_pieces(model, decisions)
    risk = false_alarms / LIMITS / max(count, 1)
    return Summary([_row(piece, risk) for piece in pieces if piece.values.size])


def array_pieces(array: Any, init: Any, layout: LayoutLike | None) -> list[Piece]:
    """The array, or each of its blocks."""
    values = _host(array)
    dtype, init = dtypes.resolve(values.dtype), None if init is None else check_initializer(init)
    laid_out = as_layout(layout) or default_layout(init or zeros(), values.shape, named=False)
    parameter = Parameter("array", None, values.shape, laid_out)
    wanted = expectations(parameter, [init] * len(parameter.geometry.parts), dtype)
    pairs = zip(parts(parameter, values), wanted, strict=True)
    return list({name: Piece(name, x, one, dtype) for (name, x), one in pairs}.values())


def _host(array: Any) -> Values:
    try:
        return backends.owner(array).to_numpy(array)
    except TypeError:  # a variable of Keras or NNX
        if not hasattr(array, "shape"):
            raise TypeError(f"array must be an array or a variable, got {type(array)}.") from None
        return backends.owner(held := array[...]).to_numpy(held)


def _model_pieces(model: Any, decisions: Sequence[Any]) -> Iterator[Piece]:
    """One array is read at a time."""
    by_entry = {decision.array.entry: decision for decision in decisions}
    for entry, parameter, _ in compared(model):
        if not entry.paths:
            continue  # it is part of a sum
        dtype, stored = dtypes.resolve(entry.stored.dtype), entry.stored.read()
        inits = by_entry[entry].inits
        wanted = expectations(parameter, inits, dtype)
        if entry.addend:
            array, others, _ = by_entry[entry.addend]
            pairs = zip(wanted, expectations(array.parameter, others, dtype), strict=True)
            wanted = [first and second and first.plus(second) for first, second in pairs]
        found = parts(parameter, stored if entry.slot.row is None else stored[entry.slot.row])
        padding = entry.slot.padding if all(inits) else None
        for (name, values), expected in zip(found, wanted, strict=True):
            yield Piece(name, values, expected, dtype, padding)


@np.errstate(all="ignore")
def _row(piece: Piece, risk: float) -> Row:
    name, values, expected, dtype, padding = piece
    values, flags = real(values), []
    if expected and padding is not None and len(values) > 1:
        flags += ["padding row not zero"] * bool(values[padding].any())
        values = np.delete(values, padding, 0)
        exact = None if expected.exact is None else np.delete(expected.exact, padding, 0)
        expected = expected._replace(exact=exact, rigid=False)
    if not np.isfinite(values).all():
        flags.append("not finite")
    elif expected:
        flags += differences(values, expected, dtype, risk)
    least, most, mean, std = map(float, (values.min(), values.max(), values.mean(), values.std()))
    wanted = expected.moments if expected else None
    return Row(name, values.size, least, most, mean, std, wanted, tuple(flags))


def _bounds(expected: Moments | None) -> str:
    if expected is None:
        return ""
    low, high = expected.low, expected.high
    if math.isinf(low) and math.isinf(high):
        return "none"
    if low == high:
        return f"exactly {low:.3g}"
    return f"±{high:.3g}" if low == -high else f"{low:.3g} to {high:.3g}"
