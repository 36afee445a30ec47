"""`calibrate`: layer-sequential unit variance (Mishkin and Matas, 2016)."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from initium._diagnostics.probes import open_probe
from initium._diagnostics.report import Report, listed, number
from initium._diagnostics.sites import Site
from initium._diagnostics.sweep import Key, Sweep, Target, along
from initium._models import faults, patterns
from initium._models.logical import Values
from initium._models.readers import Reader, Stored
from initium._models.writes import Step, Write
from initium._plans.constant import cast
from initium._spec import arguments, dtypes
from initium._spec.mixed import Verbatim

_LINEAR = ("dense", "conv", "attention", "embedding")
_LAST = ("out.weight", "pointwise.weight")  # of the layers that have several weights


class Row(NamedTuple):
    """One call of a layer: its weight's factor, its output's variance now, and why that is off."""

    name: str
    factor: float
    variance: float
    problem: str | None


class Calibration(Report[Row]):
    """A `Row` for each call of a layer that could be scaled, in order of execution and by name.

    Attributes:
        variables: For linen, the new variables. Other models have changed in place.
        unconverged: The names of the layers whose variance is not within the tolerance.
    """

    headers = ("layer", "factor", "output variance", "problem")
    numeric = headers[1:3]

    def __init__(self, rows: Sequence[Row], variables: Any) -> None:
        super().__init__(rows)
        self.variables = variables
        self.unconverged = list(dict.fromkeys(row.name for row in rows if row.problem))

    @property
    def ok(self) -> bool:
        return not self.unconverged

    def cells(self) -> list[Sequence[str]]:
        return [(x.name, number(x.factor), number(x.variance), x.problem or "") for x in self]

    def footer(self) -> str:
        if self.ok:
            return "Every layer has unit output variance."
        return f"Did not converge: {listed(self.unconverged)}."


def calibrate(
    model: Any,
    batch: Any,
    *,
    variables: Any = None,
    only: str | Sequence[str] | None = None,
    tolerance: float = 0.02,
    passes: int = 10,
    running_statistics: bool = False,
) -> Calibration:
    """Scale each layer's weight, in order of execution, until its output has variance 1.

    It scales dense, convolution and embedding layers, and the output projection of attention.
    Biases, norms and recurrent layers keep their values. A model of PyTorch, Keras or NNX changes
    in place; for linen the report holds the new `variables`.

    Args:
        only: Patterns on the names of the layers that may be scaled.
        tolerance: How far from 1 a variance may be.
        passes: How often the weights may be corrected. Once is nearly always enough.

    The other arguments are those of `signal`.

    >>> import torch
    >>> calibrate(torch.nn.Linear(8, 8), torch.randn(64, 8)).footer()
    'Every layer has unit output variance.'
    """
    tolerance = arguments.positive("tolerance", tolerance)
    passes = arguments.integer("passes", passes)
    probe = open_probe(model, batch, variables, running_statistics)
    targets = {site: target for site in probe.sites if (target := _target(site))}
    if not targets:
        raise ValueError(
            "model has no dense, convolution, embedding or attention layer to scale. Describe "
            "your own layers with register_layer."
        )
    targets = {site: targets[site] for site in _chosen(list(targets), only)}
    faults.report(_obstacles(targets))

    weights = _Weights(probe.reader)
    # Their layers normalize them, so a factor changes nothing.
    deaf: set[Key] = {(weight, ()) for weight, _ in targets.values() if weight.normalized}
    sweep = Sweep(probe, batch, targets, tolerance, deaf)
    with weights.undone_on_error():
        tried: dict[
            Key, float
        ] = {}  # the variances before the last correction, unless that was slight
        for left in reversed(range(passes)):
            if not sweep.factors:
                break
            variances = {key: sweep.first[key].variance for key in sweep.factors}
            deaf |= {k for k, x in variances.items() if abs(x - tried.get(k, 0)) < 1e-3 * x}
            weights.scale(
                {k: 1.0 if k in deaf else weights.factor(k) * x for k, x in sweep.factors.items()}
            )
            tried = {k: variances[k] for k, x in sweep.factors.items() if abs(x - 1) > 5e-3}
            sweep = Sweep(probe, batch, targets, tolerance, deaf if left else sweep.first)

    rows = []
    for name, key, variance, obstacle in sweep.visits:
        other = "its weight's scale has no effect" if key in deaf else "it needs more passes"
        problem = None if abs(variance - 1) <= tolerance else obstacle or other
        rows.append(Row(name, weights.factor(key), variance, problem))
    return Calibration(rows, None if probe.reader.in_place else probe.reader.finish())


class _Weights:
    """Each write starts from the first values, so that they are rounded only once."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._first: dict[Stored, Values] = {}
        self._factors: dict[Stored, dict[tuple[int, ...], float]] = {}

    def factor(self, key: Key) -> float:
        return self._factors.get(key[0], {}).get(key[1], 1.0)

    def scale(self, factors: dict[Key, float]) -> None:
        for (stored, index), factor in factors.items():
            self._factors.setdefault(stored, {})[index] = factor
        for stored in dict.fromkeys(stored for stored, _ in factors):
            if stored not in self._first:
                self._first[stored] = np.array(stored.read())
            dtype = dtypes.resolve(stored.dtype)
            values = self._first[stored].astype(dtype.compute)
            for index, factor in self._factors[stored].items():
                values[along(stored, index)] *= factor
            _write(stored, cast(values.clip(dtype.min, dtype.max), dtype))
        self._reader.finish()

    @contextlib.contextmanager
    def undone_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            for stored, values in self._first.items():
                _write(stored, values)
            self._reader.finish()
            raise


def _write(stored: Stored, values: Values) -> None:
    Write(stored, [Step(Verbatim(values))]).run(None)


def _target(site: Site) -> Target | None:
    weights = [entry for entry in site.entries if entry.role in _LINEAR]
    if len(weights) > 1:
        last = [entry for entry in weights if entry.name.endswith(_LAST)]
        weights = last or [entry for entry in weights if entry.name == "weight"]
    if site.recurrent or len(weights) != 1:
        return None
    name = weights[0].name.removesuffix("weight") + "bias"
    return Target(weights[0].stored, next((x.stored for x in site.entries if x.name == name), None))


def _chosen(sites: list[Site], only: Any) -> list[Site]:
    if only is None:
        return sites
    globs = [only] if isinstance(only, str) else only
    if not (isinstance(globs, list | tuple) and globs and all(isinstance(x, str) for x in globs)):
        raise TypeError(f'only must be patterns on names of layers, such as "body.*": {only!r}.')
    by_name = {site.name or "model": site for site in sites}
    found = {glob: patterns.matching(glob, by_name) for glob in globs}
    faults.report(patterns.unmatched("In only,", x, by_name) for x in globs if not found[x])
    return [by_name[name] for names in found.values() for name in names]


def _obstacles(targets: dict[Site, Target]) -> Iterator[str]:
    for site, (weight, _) in targets.items():
        if weight.obstacle:
            yield f'The weight of "{site.label(0)}" {weight.obstacle} Or leave it out with only=.'
