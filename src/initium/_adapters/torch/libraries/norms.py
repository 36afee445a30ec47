"""Whether a norm multiplies by w or by 1 + w, which only its `forward` can tell."""

import contextlib
import math
from typing import Any

import torch

from initium._adapters.torch.libraries.rehearsal import apart, hollow
from initium._adapters.torch.tensors import own_tensors
from initium._models.slots import Slot, Slots

_SCALE = {"weight": Slot("scale"), "bias": Slot("offset")}
_SCALE_DELTA = {"weight": Slot("scale_delta"), "bias": Slot("offset")}


class Norms:
    """Probes each kind of norm once."""

    def __init__(self) -> None:
        self._probed: dict[Any, Slots] = {}

    def slots(self, module: Any) -> Slots:
        """Empty unless `module` is called a norm and behaves as one."""
        kind, weight = type(module), own_tensors(module)[0].get("weight")
        if weight is None or "Norm" not in kind.__name__ or torch.nn.parameter.is_lazy(weight):
            return {}
        options = [x for x in vars(module).values() if isinstance(x, int | float | str)]
        key = (kind, weight.shape, *options)
        if key not in self._probed:
            with apart():
                self._probed[key] = _probe(module, tuple(weight.shape))
        return self._probed[key]


def _probe(module: Any, shape: tuple[int, ...]) -> Slots:
    ramp = torch.linspace(-1, 2, math.prod(shape), dtype=torch.float32)
    for x in (ramp.reshape(1, 1, *shape), ramp.reshape(1, -1, 1, 1)):  # channels last, or first
        with contextlib.suppress(Exception):  # it takes other shapes, or more arguments
            at_zero, at_one, at_two = (_output(module, x, torch.full(shape, w)) for w in (0, 1, 2))
            if at_one.shape == x.shape and at_one.any():
                if not at_zero.any() and torch.allclose(at_two, 2 * at_one):
                    return _SCALE
                if torch.allclose(at_one, 2 * at_zero) and torch.allclose(at_two, 3 * at_zero):
                    return _SCALE_DELTA
    return {}


def _output(module: Any, x: torch.Tensor, weight: torch.Tensor) -> Any:
    tensors = {"weight": weight.float(), "bias": torch.zeros_like(weight).float()}
    return type(module).forward(hollow(module, tensors, {}, {}), x.clone())
