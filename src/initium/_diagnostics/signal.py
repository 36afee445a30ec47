"""`signal`: how activations and gradients fare on their way through a model."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from initium._diagnostics.measure import Call, Measurement
from initium._diagnostics.probes import open_probe
from initium._diagnostics.report import Report, number
from initium._diagnostics.verdict import Verdict, judge


class Row(NamedTuple):
    """One call of a layer. What concerns its input is None if that is not floating-point.

    Attributes:
        input: The root mean square of what it gets, after any activation function.
        output: That of what it gives, before any activation function, even a fused one.
        spread: The part of `output` that varies with the example or the position.
        gradient: The root mean square of the gradient at its output.
        dead: The share of its input units that are zero throughout the batch.
        saturated: The share of its input values at the ends of the range of tanh or a sigmoid.
    """

    name: str
    input: float | None
    output: float
    spread: float
    gradient: float
    dead: float | None
    saturated: float | None


class Signal(Report[Row]):
    """A `Row` for each call of a layer, in order of execution and by name.

    Attributes:
        verdict: One sentence on the whole.
        fault: `"vanishes"`, `"explodes"`, `"saturates"` or None.
        culprit: The row where that first happens, or None.
    """

    headers = ("layer", "input rms", "output rms", "spread", "gradient rms", "dead", "saturated")
    numeric = headers[1:]

    def __init__(self, rows: Sequence[Row], verdict: Verdict) -> None:
        super().__init__(rows)
        self.verdict, self.fault = verdict.text, verdict.fault
        self.culprit = None if verdict.row is None else rows[verdict.row]

    @property
    def ok(self) -> bool:
        return self.fault is None

    def cells(self) -> list[Sequence[str]]:
        return [
            (row.name, *map(number, row[1:5]), *(number(share, ".0%") for share in row[5:]))
            for row in self
        ]

    def footer(self) -> str:
        return self.verdict


def signal(
    model: Any,
    batch: Any,
    *,
    variables: Any = None,
    loss: Callable[[Any], Any] | None = None,
    running_statistics: bool = False,
) -> Signal:
    """Send a batch through a model of PyTorch, Keras or Flax and a gradient back, and report.

    Dropout is off. The model, its statistics and the global generators stay as they were.

    Args:
        batch: An array, a tuple of arguments or a dict of keywords; for Keras, the model's inputs.
            NumPy arrays serve in every framework.
        variables: For linen, all collections of the module.
        loss: A function from the model's result to one number. Without it, the gradient at the
            result is a fixed draw of standard normals.
        running_statistics: Batch norms use these, and not the batch's own as in training.

    >>> import initium, torch
    >>> model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(9)))
    >>> _ = initium.initialize(model, initium.orthogonal(gain=4), seed=0)
    >>> signal(model, torch.eye(8)).culprit.name
    'dense_5'
    """
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function of the model's result, got {loss!r}.")
    found = Measurement(open_probe(model, batch, variables, running_statistics), batch, loss)
    return Signal([_row(call) for call in found.calls], judge(found))


def _row(call: Call) -> Row:
    given, output = call.input, call.output
    gradient = call.norm / math.sqrt(call.steps * math.prod(output.shape))
    rms, dead, saturated = (given.rms, given.dead, given.saturated) if given else (None,) * 3
    return Row(call.name, rms, output.rms, output.spread, gradient, dead, saturated)
