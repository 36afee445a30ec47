"""One pass of calibration, which finds every layer's factor and writes nothing.

An output is linear in its layer's last weight. So the pass can go on with the output that the
scaled weight would give, and the next layer already sees its final input.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from initium._diagnostics.nests import mapped, replaced
from initium._diagnostics.probes import Probe, generators_kept, nothing_ran
from initium._diagnostics.sites import Site
from initium._models.logical import Values
from initium._models.readers import Stored

Key = tuple[Stored, tuple[int, ...]]  # a weight, and its slice if it is a scanned stack


class Target(NamedTuple):
    """The weight that a layer's output is linear in, and the bias that is then added."""

    weight: Stored
    bias: Stored | None


class Visit(NamedTuple):
    """One call of a layer, with the variance that it had and why nothing could be done, if so."""

    name: str
    key: Key
    variance: float
    obstacle: str = ""


class Sweep:
    """The `visits` in order of execution, and the `factors` of the weights that need one."""

    def __init__(
        self,
        probe: Probe,
        batch: Any,
        targets: Mapping[Site, Target],
        tolerance: float,
        fixed: Collection[Key],
    ) -> None:
        self.visits: list[Visit] = []
        self.factors: dict[Key, float] = {}
        self.first: dict[Key, Visit] = {}
        self._probe, self._targets, self._tolerance, self._fixed = probe, targets, tolerance, fixed
        self._counts: Counter[Site] = Counter()
        with generators_kept(), probe.watching(self._hook) as model:
            probe.tape.evaluate(lambda: model(mapped(probe.array, batch)))
        if not self.visits:
            raise nothing_ran()

    def _hook(self, site: Site, arguments: Any, result: Any) -> Any:
        output = self._probe.main(site, result)
        if site not in self._targets or output is None or 0 in output.shape:
            return result
        scaled = self._probe.tape.replace(lambda values: self._visit(site, values), output)
        return replaced(result, output, scaled)

    @np.errstate(all="ignore")
    def _visit(self, site: Site, output: Values) -> Values:
        call, (weight, bias) = self._counts[site], self._targets[site]
        self._counts[site] += 1
        values, key = output.astype(np.float64), (weight, site.index(call))
        offset = _offset(bias, key[1], values.shape, self._probe.axis(site))
        visit = Visit(site.label(call), key, float(values.var()))
        if key in self.first:
            visit = visit._replace(obstacle=f'its weight is scaled for "{self.first[key].name}"')
        elif not abs(visit.variance - 1) <= self._tolerance:
            found = _factor(values - offset, offset)
            if isinstance(found, str):
                visit = visit._replace(obstacle=found)
            elif key not in self._fixed:
                self.factors[key] = found
        self.first.setdefault(key, visit)
        self.visits.append(visit)
        if key not in self.factors:
            return output
        scaled: Values = self.factors[key] * (values - offset) + offset
        return scaled.astype(output.dtype)


def along(stored: Stored, index: tuple[int, ...]) -> tuple[Any, ...]:
    """The index of one slice of a scanned stack."""
    positions = dict(zip(stored.stack_axes, index, strict=False))
    return (*(positions.get(axis, slice(None)) for axis in range(len(stored.shape))), ...)


def _offset(bias: Stored | None, index: tuple[int, ...], shape: Any, axis: int) -> Values:
    """The bias as the layer adds it. Where that is not plain, further passes make up for it."""
    if bias is not None:
        values = bias.read()[along(bias, index)].astype(np.float64)
        values = values.reshape(values.shape + (1,) * (len(shape) - 1 - axis % len(shape)))
        sizes = zip(values.shape[::-1], shape[::-1], strict=False)
        if values.ndim <= len(shape) and all(size in (1, full) for size, full in sizes):
            return np.asarray(values)
    return np.zeros(())


def _factor(linear: Values, offset: Values) -> float | str:
    """The positive s for which s × linear + offset has variance 1, or why there is none."""
    variance, rest = float(linear.var()), 1 - float(offset.var())
    if not math.isfinite(variance):
        return "its output is not finite"
    if not variance:
        return "its weight or its input is zero"
    if rest <= 0:
        return "its bias alone has a variance of 1 or more"
    covariance = float((linear * (offset - offset.mean())).mean())
    return (math.sqrt(covariance**2 + variance * rest) - covariance) / variance
