"""Values and gradients of PyTorch, also under Keras."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from _initium_backends.torch import BACKEND
from initium._adapters.torch import tensors
from initium._diagnostics.probes import Tape
from initium._models.logical import Values


class TorchTape(Tape):
    """Every tapped value has one zero added, whose gradient draws all others but no parameter's."""

    def holds(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.is_floating_point()

    def look(self, function: Callable[..., None], *values: Any) -> None:
        function(*map(tensors.values, values))

    def replace(self, function: Callable[[Values], Values], value: Any) -> Any:
        return BACKEND.from_numpy(function(tensors.values(value)), value.device)

    def tap(self, function: Callable[[Values], None], value: Any) -> Any:
        def hook(gradient: Any) -> None:
            if gradient is not None:
                self.look(function, gradient)

        value = value + self._zero.to(value.dtype)
        if value.requires_grad:
            value.register_hook(hook)
        return value

    def evaluate(self, run: Callable[[], Any]) -> None:
        with _isolated(), torch.no_grad():
            run()

    def differentiate(self, run: Callable[[], list[Any]], seed: Callable[[Any], Values]) -> None:
        with _isolated(), torch.enable_grad():
            self._zero = torch.zeros((), device="cpu", requires_grad=True)
            if results := [result for result in run() if result.requires_grad]:
                seeds = [result.new_tensor(seed(result.shape)) for result in results]
                torch.autograd.grad(results, self._zero, seeds, allow_unused=True)


@contextlib.contextmanager
def _isolated() -> Iterator[None]:
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices, device_type="cuda"), torch.inference_mode(False):
        yield


TAPE = TorchTape
