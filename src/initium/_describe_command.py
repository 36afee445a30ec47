"""`initium describe`: an initializer, a shape and a layout read from text, and their figures."""

import ast
import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import initium
from initium._spec.describe import Description, describe
from initium._spec.initializer import Initializer
from initium._spec.layout import Layout

# Each option of a layout is a flag. True marks those that take no value.
LAYOUT_OPTIONS = {field.name: field.type is bool for field in dataclasses.fields(Layout)[1:]}


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def report(init: str, shape: str, layout: str | None, options: Mapping[str, str | bool]) -> str:
    """The text to print. `options` are the flags that were given for the layout."""
    initializer, sizes = _initializer(init), _sizes("shape", shape)
    laid_out = _layout(layout, options)
    whole = describe(initializer, sizes, layout=laid_out)
    given = [["initializer", str(initializer)], ["shape", str(sizes)]]
    given += [["layout", str(laid_out)]] if laid_out else []

    columns = [_figures(part) for part in (whole, *whole.blocks.values())]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    if whole.blocks:
        rows.insert(0, ["block", "all", *map(str, whole.blocks)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [*given, [], *rows])
    return "\n".join(lines)


def _figures(d: Description) -> dict[str, str]:
    def fan(value: float | None) -> str:
        return "-" if value is None else f"{value:.12g}"

    def bound(value: float) -> str:
        return "none" if math.isinf(value) else f"{value:.6g}"

    truncated = " (after truncation)" if d.distribution == "truncated_normal" else ""
    return {
        "fan in": fan(d.fan_in),
        "fan out": fan(d.fan_out),
        "distribution": d.distribution.replace("_", " "),
        "mean": f"{d.mean:.6g}",
        "standard deviation": f"{d.std:.6g}{truncated}",
        "lower bound": bound(d.low),
        "upper bound": bound(d.high),
    }


def _initializer(text: str) -> Initializer:
    """From `he_normal`, `He-Normal` or `he_normal(mode="fan_out")`."""
    factories: dict[str, Callable[..., Initializer]] = {
        name: value
        for name, value in sorted(vars(initium).items())
        if inspect.isfunction(value)
        and inspect.signature(value).return_annotation is Initializer
        and value is not initium.from_config
    }
    spelt, bracket, rest = text.partition("(")
    name = next((name for name in factories if _letters(name) == _letters(spelt)), None)
    if name is None:
        raise ValueError(f"initializer must be one of {', '.join(factories)}; got {spelt!r}.")
    values, options = _arguments(bracket + rest or "()")
    signature = inspect.signature(factories[name])
    try:
        signature.bind(*values, **options)
    except TypeError as error:
        takes = ", ".join(f"{option}=" for option in signature.parameters) or "no options"
        raise TypeError(f"{text}: {error}. {name} takes {takes}.") from None
    return factories[name](*values, **options)


def _letters(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _sizes(argument: str, text: str) -> tuple[int, ...]:
    """From `64x3x7x7`, `64 3 7 7`, `(64, 3, 7, 7)` or `torch.Size([64, 3, 7, 7])`."""
    inside = text.strip().removeprefix("torch.Size").strip("()[] ").removesuffix(",")
    sizes = re.split(r"\s*[xX×*,]\s*|\s+", inside) if inside else []
    if not text.strip() or not all(re.fullmatch(r"\d+(_\d+)*", size) for size in sizes):
        raise ValueError(f"{argument} must be sizes such as 64x3x7x7 or 2,2; got {text!r}.")
    return tuple(map(int, sizes))


def _layout(axes: str | None, options: Mapping[str, str | bool]) -> Layout | None:
    if axes is not None:
        return Layout(axes, **{name: _option(flag(name), text) for name, text in options.items()})
    if options:
        raise ValueError(f'{flag(min(options))} needs the axes too, as in --layout "out in ...".')
    return None


def _option(argument: str, text: str | bool) -> Any:
    """A literal, sizes as in a shape, labels with sizes as in `q=256,k=64`, or words."""
    if isinstance(text, bool):
        return text
    if re.match(r"\s*([{[(]|[-+\d.]+\s*$)", text):
        return _value(_parse(text, text))
    if re.search("[=:]", text):
        pair = r"(\w+)\s*=\s*(\d+)\b[\s,]*"
        if re.sub(pair, "", text).strip():
            raise ValueError(f"{argument} needs a size for every label: q=256,k=64. Got {text!r}.")
        return [(label, int(size)) for label, size in re.findall(pair, text)]
    return _sizes(argument, text) if re.match(r"\s*\d", text) else text


def _arguments(text: str) -> tuple[list[Any], dict[str, Any]]:
    """The arguments in `(1, mode="fan_out")`. Nothing is run."""
    call = _parse(f"f{text}", text)
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError(f"Nothing may follow the options in {text!r}.")
    options = {keyword.arg: _value(keyword.value) for keyword in call.keywords if keyword.arg}
    if len(options) < len(call.keywords):
        raise ValueError(f"Give each option once, as name=value; got {text!r}.")
    return list(map(_value, call.args)), options


def _parse(source: str, shown: str) -> ast.expr:
    try:
        return ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(
            f"{shown!r} is not Python syntax. Check its brackets and commas."
        ) from None


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):  # a word whose quotes the shell took
        return node.id
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise ValueError(
            f"Each value must be a plain number, string or list, got {ast.unparse(node)}."
        ) from None
