"""One batch forward and one gradient back, as figures for each call of a layer."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from initium._diagnostics.nests import arrays_in, leaves, mapped, replaced
from initium._diagnostics.probes import Probe, generators_kept, nothing_ran
from initium._diagnostics.sites import Site
from initium._dispatch import sample
from initium._models.logical import Values
from initium._spec.basic import normal

SATURATED = 0.99  # of the range of tanh or a sigmoid


class Figures(NamedTuple):
    """Of one array. `spread` is the rms that is left once each unit's mean is taken out."""

    shape: tuple[int, ...]
    axis: int
    rms: float
    spread: float
    dead: float
    saturated: float


@dataclass
class Call:
    """One call of a layer; or the batch or the model's result, which have no name.

    Attributes:
        squares: The sum of the squared gradient at its output.
        steps: How many calls of a recurrent cell it stands for.
    """

    name: str
    input: Figures | None
    output: Figures
    squares: float = 0.0
    steps: int = 1

    @property
    def norm(self) -> float:
        return math.sqrt(self.squares)


class Measurement:
    """The figures of the `batch` (if it is floating-point), the `calls` and the `result`."""

    def __init__(self, probe: Probe, batch: Any, loss: Callable[[Any], Any] | None) -> None:
        self.batch: list[Call] = []
        self.calls: list[Call] = []
        self.result: list[Call] = []
        self._probe, self._tape, self._loss = probe, probe.tape, loss
        self._counts: Counter[Site] = Counter()
        self._cells: dict[str, Call] = {}
        self._forward = True  # checkpointed layers run again on the way back
        with generators_kept(), probe.watching(self._hook) as model:
            self._tape.differentiate(lambda: self._run(model, batch), self._seed)
        if not self.calls:
            raise nothing_ran()
        if self.batch and not math.isfinite(self.batch[0].output.rms):
            raise ValueError("batch holds values that are not finite. Pass one without them.")
        if self._is_uniform(alone=len(arrays_in(batch)) == 1):
            raise ValueError(
                "batch holds examples that are all alike, so no signal can be told from a bias. "
                "Pass real or random data."
            )

    def _is_uniform(self, alone: bool) -> bool:
        """Equal tokens, or one constant argument of several, are judged by what becomes of them."""
        if not self.batch and not self.calls[0].output.rms:
            return False
        ends = self.batch if self.batch and alone else [*self.batch, *self.calls]
        return all(end.output.spread <= 1e-6 * end.output.rms < math.inf for end in ends)

    def _run(self, model: Callable[[Any], Any], batch: Any) -> list[Any]:
        holds = self._tape.holds
        batch = mapped(self._probe.array, batch)
        first = arrays_in(batch)[:1]  # the rest may be masks
        if first and holds(first[0]):
            batch = replaced(batch, first[0], self._end(self.batch, first[0]))
        result = mapped(lambda x: self._end(self.result, x) if holds(x) else x, model(batch))
        if self._loss is None:
            if not (found := leaves(result, holds)):
                raise TypeError(f"model must return floating-point arrays, got {type(result)}.")
            return found
        if not holds(loss := self._loss(result)) or math.prod(loss.shape) != 1:
            got = f"shape {tuple(loss.shape)}" if holds(loss) else repr(loss)
            raise TypeError(f"loss must return one number as an array of the model's, got {got}.")
        # In a result such as a distribution, no array is in sight.
        return [loss if leaves(result, holds) else self._end(self.result, loss)]

    def _seed(self, shape: Any) -> Values:
        """Standard normals, the same wherever the channels lie."""
        self._forward, shape = False, tuple(shape)
        if self._loss or not shape:
            return np.ones(shape)
        others, axis = list(shape), self._axis(shape)
        units = others.pop(axis)
        drawn: Values = sample(normal(std=1), math.prod(shape), seed=0, name="signal.gradient")
        return np.moveaxis(drawn.reshape(*others, units), -1, axis)

    def _axis(self, shape: tuple[int, ...]) -> int:
        alike = (call.output.axis for call in self.calls[-1:] if call.output.shape == shape)
        return next(alike, -1)

    def _end(self, calls: list[Call], value: Any) -> Any:
        def record(values: Values) -> Call:
            calls.append(Call("", None, figures(values, self._axis(values.shape))))
            return calls[-1]

        return self._follow(record, [value], value)

    def _hook(self, site: Site, arguments: Any, result: Any) -> Any:
        def record(output: Values, given: Values | None = None) -> Call:
            name, axis = site.label(self._counts[site]), self._probe.axis(site)
            self._counts[site] += 1
            call = Call(
                name, None if given is None else figures(given, axis), figures(output, axis)
            )
            if name in self._cells:
                return _pool(self._cells[name], call)
            if site.recurrent:
                self._cells[name] = call
            self.calls.append(call)
            return call

        output, given = self._probe.main(site, result), self._probe.main(site, arguments)
        if output is None or 0 in output.shape:  # such as an expert that got no tokens
            return result
        if site.looks_up:  # Keras may hand it its tokens as floats
            given = None
        return self._follow(record, [output] if given is None else [output, given], result)

    def _follow(self, record: Callable[..., Call], values: list[Any], result: Any) -> Any:
        """Record the values at each turn of this call. The gradients come back in reverse."""
        turns: list[Call] = []

        def seen(*arrays: Values) -> None:
            if self._forward:
                turns.append(record(*arrays))

        def tapped(leaf: Any) -> Any:
            back = itertools.count(1)

            def add(gradient: Values) -> None:
                with np.errstate(all="ignore"):
                    squares = float(np.square(gradient.astype(np.float64)).sum())
                turns[-next(back) % len(turns)].squares += squares

            return self._tape.tap(add, leaf) if self._tape.holds(leaf) else leaf

        self._tape.look(seen, *values)
        return mapped(tapped, result)


@np.errstate(all="ignore")
def figures(array: Values, axis: int) -> Figures:
    values = np.atleast_1d(array).astype(np.float64, order="C")
    axis = axis if -values.ndim <= axis < values.ndim else -1
    others = tuple(at for at in range(values.ndim) if at != axis % values.ndim)
    rms = float(np.sqrt(np.square(values).mean()))
    spread = float(np.sqrt(values.var(others).mean())) if values.size > values.shape[axis] else rms
    dead = float(np.mean(~values.any(others)))
    return Figures(array.shape, axis, rms, spread, dead, _saturated(values))


def _saturated(values: Values) -> float:
    """The function that made the values is not known, but tanh and a sigmoid show their range."""
    size = np.abs(values)
    if not SATURATED < size.max() <= 1 or (size == size.round()).all():  # or they are one-hot
        return 0.0
    high = float(np.mean(size > SATURATED))
    sigmoid = values.min() >= 0 and high > 0.01
    return high + float(np.mean((size > 0) & (size < 1 - SATURATED))) * bool(sigmoid)


def _pool(whole: Call, step: Call) -> Call:
    """Add a step to the figures of a cell that a Python loop calls."""
    whole.steps += 1
    share = 1 / whole.steps

    def mean(old: Figures, new: Figures) -> Figures:
        return old._replace(
            rms=math.hypot(old.rms * (1 - share) ** 0.5, new.rms * share**0.5),
            spread=math.hypot(old.spread * (1 - share) ** 0.5, new.spread * share**0.5),
            dead=min(old.dead, new.dead),
            saturated=old.saturated * (1 - share) + new.saturated * share,
        )

    whole.input = whole.input and step.input and mean(whole.input, step.input)
    whole.output = mean(whole.output, step.output)
    return whole
