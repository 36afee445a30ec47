"""Whether a model keeps its signal, judged without its graph.

A small output is no fault in itself: residual branches and heads often start at or near zero. It is
one where nothing else carries the signal.
"""

import itertools
import math
from typing import Literal, NamedTuple

from initium._diagnostics.measure import Call, Measurement

FACTOR = 1e3  # by which a scale may shrink or grow
GRADIENT_GROWTH = 1e5  # deep residual networks with batch norms train from above 1e3
TRUNK = 0.1  # of the result's variation, for a layer to count as carrying it
SATURATION = 2 / 3
_HOLDS = "The signal neither vanishes nor explodes"

Fault = Literal["vanishes", "explodes", "saturates"]


class Verdict(NamedTuple):
    """What goes wrong first, and at which row of the report. Both are None if nothing does."""

    text: str
    fault: Fault | None = None
    row: int | None = None


def judge(found: Measurement) -> Verdict:
    first = found.calls[0]
    start = first.input or first.output
    low, high = min(1, start.spread or 1) / FACTOR, max(1, start.rms) * FACTOR
    high = high if math.isfinite(high) else FACTOR
    forward = [_explosion(found.calls, high), _vanishing(found, low), _saturation(found.calls)]
    if faults := list(filter(None, forward)):
        return min(faults, key=lambda verdict: verdict.row or 0)
    return _ending(found) or _backward(found) or Verdict(f"{_HOLDS}.")


def _explosion(calls: list[Call], high: float) -> Verdict | None:
    for row, call in enumerate(calls):
        if not (rms := call.output.rms) <= high:
            how = f"has rms {rms:.2g}" if math.isfinite(rms) else "is not finite"
            text = f'The signal explodes at "{call.name}": its output {how}.'
            return Verdict(text, "explodes", row)
    return None


def _vanishing(found: Measurement, low: float) -> Verdict | None:
    calls = found.calls
    # A layer's spread times its gradient is how much of the result's variation passes through it.
    whole = math.hypot(*(end.output.spread * end.norm for end in found.result))
    rows = [
        row
        for row, (call, after) in enumerate(itertools.pairwise(calls))
        if call.output.spread < low and _starved(after, low)
        if call.output.spread * call.norm > TRUNK * whole > 0
    ]
    if not any(spread >= low for spread in _spreads(found)):  # it never comes back
        tail = list(itertools.takewhile(lambda call: call.output.spread < low, reversed(calls)))
        if any(_starved(call, low) for call in tail):
            rows.append(len(calls) - len(tail))
    if not rows:
        return None
    call = calls[min(rows)]
    text = (
        f'The signal vanishes at "{call.name}": its output has a spread of '
        f"{call.output.spread:.2g}, and that of the last layer {calls[-1].output.spread:.2g}."
    )
    return Verdict(text, "vanishes", min(rows))


def _spreads(found: Measurement) -> list[float]:
    """Those of the results. One number, such as a loss, has none."""
    return [end.output.spread for end in found.result if math.prod(end.output.shape) > 1]


def _starved(call: Call, low: float) -> bool:
    return call.input is not None and call.input.spread < low


def _saturation(calls: list[Call]) -> Verdict | None:
    for row, call in enumerate(calls):
        if row and call.input and call.input.saturated > SATURATION:  # the first gets the data
            text = (
                f'The signal saturates before "{call.name}": {call.input.saturated:.0%} of its '
                "inputs lie at the ends of their range."
            )
            return Verdict(text, "saturates", row)
    return None


def _ending(found: Measurement) -> Verdict | None:
    """What follows the last layer has no row. An infinite result may be a masked logit."""
    last, row = found.calls[-1], len(found.calls) - 1
    if any(math.isnan(end.output.rms) for end in found.result):
        text = f'The signal explodes after "{last.name}": the result holds NaN.'
        return Verdict(text, "explodes", row)
    if set(_spreads(found)) == {0} and last.output.spread and not any(x.norm for x in found.calls):
        text = f'The signal vanishes after "{last.name}": all examples give the same result.'
        return Verdict(text, "vanishes", row)
    return None


def _backward(found: Measurement) -> Verdict | None:
    """Gradients go by their norms, which do not depend on a layer's size."""
    calls, top = found.calls, math.hypot(*(end.norm for end in found.result))
    if not top:
        return Verdict(f"{_HOLDS}, but no gradient leaves the result.")
    # Before a norm, small outputs rightly have large gradients, and large ones small gradients.
    for row, call in reversed(list(enumerate(calls))):
        if not call.norm * min(1, call.output.rms) < top * GRADIENT_GROWTH:
            how = _ratio(call, top) if math.isfinite(call.norm) else "not finite"
            text = f'On the way back, the gradient explodes at "{call.name}": it is {how}.'
            return Verdict(text, "explodes", row)
    best: dict[str, float] = {}  # a layer that runs at every step learns from the last ones
    for call in (*found.batch, *calls):
        best[call.name] = max(best.get(call.name, 0), call.norm * max(1, call.output.rms))
    below_head = max((best[call.name] for call in (*found.batch, *calls[:-1])), default=top)
    if not below_head:
        why = "" if calls[-1].output.spread else ", as is usual if that starts at zero"
        return Verdict(f"{_HOLDS}. No gradient passes the last layer{why}.")
    low = min(top, below_head) / FACTOR
    reached = itertools.takewhile(lambda call: best[call.name] < low, (*found.batch, *calls))
    rows = [row for row, call in enumerate(reached, -len(found.batch)) if row >= 0 and call.norm]
    if not rows:
        return None
    call = calls[rows[-1]]
    text = f'On the way back, the gradient vanishes at "{call.name}": it is {_ratio(call, top)}.'
    return Verdict(text, "vanishes", rows[-1])


def _ratio(call: Call, top: float) -> str:
    return f"{call.norm / top:.2g} times that at the model's output"
