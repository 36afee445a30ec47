"""Pictures of weights, signals and ranges. Each function returns its matplotlib figure."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from initium._diagnostics.expected import real
from initium._diagnostics.signal import Signal
from initium._diagnostics.summary import Piece, array_pieces
from initium._spec import arguments
from initium._spec.describe import describe
from initium._spec.initializer import Initializer, check_initializer
from initium._spec.layout import LayoutLike

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito
_INK = "#333333"
_BESIDE = {"frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1)}


def plot_histogram(
    array: Any, init: Initializer | None = None, *, layout: LayoutLike | None = None, ax: Any = None
) -> Any:
    """The values of an array against the density, standard deviation and bounds of `init`."""
    pieces = array_pieces(array, init, layout)
    values = np.concatenate([real(piece.values).ravel() for piece in pieces])
    if not values.size or not np.isfinite(values).all():
        raise ValueError("array must hold finite values, and at least one. See summary(array).")
    (ax,) = _axes(ax, 1)
    wanted = pieces[0].expected
    kind = wanted.moments.distribution if wanted else ""
    label = f"values, std {values.std():.3g}"
    if kind in ("sparse", "delta_orthogonal") and values.any():
        label += f"\n({np.mean(values == 0):.0%} are zero, not shown)"
        values = values[values != 0]
    bins = int(np.clip(2 * values.size ** (1 / 3), 10, 100)) | 1  # a constant falls mid-bin
    ax.hist(values, bins, density=True, color=_COLOURS[0], alpha=0.45, label=label)
    if wanted and wanted.law and kind != "custom":
        reach = 4.5 * wanted.moments.std if kind not in ("sparse", "delta_orthogonal") else 0
        ends = [values.min(), values.max()]
        ends += [max(wanted.moments.mean - reach, wanted.moments.low)]
        ends += [min(wanted.moments.mean + reach, wanted.moments.high)]
        margin = 0.06 * (max(ends) - min(ends))
        x = np.linspace(min(ends) - margin, max(ends) + margin, 1000)
        density = np.average(
            [_density(one, x) for one in pieces], 0, [p.values.size for p in pieces]
        )
        ax.plot(x, density, color=_COLOURS[1], lw=2, label="intended density")
    if wanted and len({piece.expected and piece.expected.moments for piece in pieces}) == 1:
        _, mean, std, low, high = wanted.moments
        _marks(ax, [mean - std, mean + std] * (std > 0), f"intended std {std:.3g}", ":")
        if "orthogonal" not in kind:  # its bounds lie far outside the picture
            bounds = [bound for bound in sorted({low, high}) if math.isfinite(bound)]
            word = "constant" if low == high else "bound" + "s" * (len(bounds) > 1)
            shown = (
                f"±{high:.3g}" if low == -high != 0 else " and ".join(f"{x:.3g}" for x in bounds)
            )
            _marks(ax, bounds, f"{word} {shown}", "--")
    ax.set(xlabel="value", ylabel="density", title=_text(_title(init)) if init else "")
    ax.legend(**_BESIDE)
    return ax.figure


def plot_signal(reports: Signal | Mapping[str, Signal], *, axes: Any = None) -> Any:
    """Activations and gradients against depth, for one report or several by label.

    A ring marks the layer that a verdict names. `axes` are two, if given.
    """
    labelled = reports if isinstance(reports, Mapping) else {"": reports}
    if not labelled or not all(isinstance(one, Signal) for one in labelled.values()):
        raise TypeError(f"reports must come from signal, alone or in a dict; got {type(reports)}.")
    pair, lines, labels = _axes(axes, 2), [], []
    for at, (label, report) in enumerate(labelled.items()):
        style = {"color": _COLOURS[at % len(_COLOURS)]}
        for ax, field in zip(pair, ("spread", "gradient"), strict=True):
            sizes = [x if 0 < (x := getattr(row, field)) < math.inf else math.nan for row in report]
            (line,) = ax.plot(sizes, marker="o", ms=3 if len(sizes) < 60 else 0, **style)
            for row in (n for n, row in enumerate(report) if row is report.culprit):
                ax.plot(row, sizes[row], "o", ms=11, mfc="none", mew=1.5, **style)
        said = f"{report.fault} at {report.culprit.name}" if report.culprit else "signal holds"
        lines.append(line)
        labels.append(_text(f"{label}: {said}" if label else said))
    names = {tuple(row.name for row in report) for report in labelled.values()}
    longest = max(names, key=len)
    ticks = sorted({round(x) for x in np.linspace(0, len(longest) - 1, 6)})
    titles = {"Activations": "spread of the output", "Gradients": "rms at the output"}
    for ax, (title, measure) in zip(pair, titles.items(), strict=True):
        low, high = ax.dataLim.intervaly
        low, high = (low, high) if 0 < low <= high else (1, 1)
        margin = max(2, (high / low) ** 0.06, (100 * low / high) ** 0.5)  # flat should look flat
        ax.set(ylim=(low / margin, high * margin), yscale="log", title=title, ylabel=measure)
        ax.grid(axis="y", alpha=0.25)
        if len(names) == 1:
            ax.set_xticks(ticks, [_text(longest[at]) for at in ticks], rotation=30, ha="right")
        ax.set_xlabel("layer, in order of execution")
    _legend(pair[0], lines, labels, frameon=False)
    return pair[0].figure


def plot_range(
    inits: Initializer | Sequence[Initializer] | Mapping[str, Initializer],
    inputs: Sequence[int] = range(1, 101),
    *,
    outputs: int | None = None,
    ax: Any = None,
) -> Any:
    """The bounds (solid) and standard deviation (dotted) of a dense layer's weights, by its inputs.

    Without `outputs`, the layer has as many as it has inputs.
    """
    if not isinstance(inits, Mapping):
        inits = {_title(x): x for x in (inits if isinstance(inits, list | tuple) else [inits])}  # type: ignore[misc]
    counts = sorted(arguments.integers("inputs", inputs))
    outputs = None if outputs is None else arguments.integer("outputs", outputs)
    if not counts or not inits:
        raise ValueError("inits and inputs must each hold at least one entry.")
    described = {
        label: [describe(check_initializer(x), (outputs or n, n), layout="out in") for n in counts]
        for label, x in inits.items()
    }
    (ax,), lines, labels = _axes(ax, 1), [], []
    for at, (label, found) in enumerate(described.items()):
        colour = _COLOURS[at % len(_COLOURS)]
        low, high, mean, std = np.array([(x.low, x.high, x.mean, x.std) for x in found]).T
        curves = [("bounds", "-", low, high), ("± 1 std", ":", mean - std, mean + std)]
        for word, dashes, lower, upper in curves[not np.isfinite([low, high]).any() :]:
            lines.append(ax.plot(counts, lower, dashes, counts, upper, dashes, color=colour)[0])
            labels.append(_text(f"{label}: {word}"))
        ax.fill_between(counts, mean - std, mean + std, color=colour, alpha=0.08, lw=0)
    layer = f"{outputs:,} outputs" if outputs else "as many outputs"
    scale = "log" if counts[-1] >= 100 * counts[0] else "linear"
    ax.set(xlabel=f"number of inputs, with {layer}", ylabel="weight", xscale=scale)
    ax.grid(alpha=0.25)
    _legend(ax, lines, labels, **_BESIDE)
    return ax.figure


def _axes(given: Any, count: int) -> list[Any]:
    if given is None:
        try:
            import matplotlib.pyplot as plt
        except ImportError as error:
            raise ImportError('Plots need matplotlib: pip install "initium[plots]".') from error
        given = plt.subplots(1, count, figsize=(7 + 1.5 * count, 4), layout="constrained")[1]
    if len(found := list(np.ravel(given))) != count:
        raise ValueError(f"This plot needs {count} of matplotlib's axes, got {len(found)}.")
    for ax in found:
        ax.spines[["top", "right"]].set_visible(False)
    return found


def _density(piece: Piece, x: Any) -> Any:
    """That of the values that are drawn, without the zeros of a sparse or delta weight."""
    assert piece.expected
    assert piece.expected.law
    (_, mean, std, _, _), law = piece.expected.moments, piece.expected.law
    std *= math.sqrt(piece.expected.taps)
    cells = np.arange(len(law.points)) != (len(law.points) // 2 if len(law.points) % 2 else -1)
    density = law.masses[cells] / law.masses[cells].sum() / (law.cell * std)
    return np.interp(x, mean + std * law.points[cells], density, left=0, right=0)


def _legend(ax: Any, lines: list[Any], labels: list[str], **options: Any) -> None:
    """The labels are set afterwards: matplotlib 3.9 drops those that start with an underscore."""
    legend = ax.legend(lines, [""] * len(lines), fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def _marks(ax: Any, places: list[float], label: str, dashes: str) -> None:
    for at, place in enumerate(places):
        ax.axvline(place, color=_INK, ls=dashes, lw=1, label=None if at else label)


def _title(init: Any) -> str:
    """The presets of `variance_scaling` would print as its whole call."""
    options = check_initializer(init).options
    if init.scheme != "variance_scaling" or options.keys() & {"fan_in", "fan_out"}:
        return str(init)
    kind = options["distribution"].replace("_", " ")
    return f"{kind}, variance {options['scale']:.3g}/{options['mode']}"


def _text(name: Any) -> str:
    """Between two dollar signs, matplotlib would see a formula."""
    return str(name).replace("$", r"\$")
