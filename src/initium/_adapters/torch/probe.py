"""Run a `torch.nn.Module` and watch its layers."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from _initium_backends.torch import BACKEND
from initium._adapters.torch.tape import TorchTape
from initium._adapters.torch.tensors import own_tensors
from initium._diagnostics.probes import Hook, Probe, patched, unpacked
from initium._diagnostics.sites import Site


class TorchProbe(Probe):
    tape_type = TorchTape

    def array(self, value: Any) -> Any:
        """A copy, as the model may work in place."""
        if not isinstance(value, np.ndarray):
            return value.detach().clone() if isinstance(value, torch.Tensor) else value
        like = next(filter(self.tape.holds, self.model.parameters()), torch.empty(0))
        tensor = BACKEND.from_numpy(np.array(value, order="C"), like.device)
        return tensor.to(like.dtype) if tensor.is_floating_point() else tensor

    @contextlib.contextmanager
    def watching(self, hook: Hook) -> Iterator[Callable[[Any], Any]]:
        def run(batch: Any) -> Any:
            args, kwargs = unpacked(batch)
            return self.model(*args, **kwargs)

        with watched(self.model, self.sites, hook, self.running):
            yield run

    def axis(self, site: Site) -> int:
        return unit_axis(site.node.layer)


def unit_axis(layer: Any) -> int:
    if isinstance(kernel := getattr(layer, "kernel_size", None), tuple):
        return -1 - len(kernel)  # a convolution may get one example, without a batch axis
    return 1 if isinstance(layer, nn.GroupNorm | nn.PReLU) or _is_batch_norm(layer) else -1


@contextlib.contextmanager
def watched(model: Any, sites: list[Site], hook: Hook, running: bool) -> Iterator[None]:
    def forward_hook(site: Site, module: Any, args: Any, kwargs: Any, result: Any) -> Any:
        return hook(site, (args, kwargs), result)

    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        # Fused attention and compiled code would pass the hooks by.
        mha = torch.backends.mha
        stack.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for module in model.modules():
            _lend(module, running, stack)
        for site in sites:
            call = functools.partial(forward_hook, site)
            stack.enter_context(site.node.layer.register_forward_hook(call, with_kwargs=True))
        yield


def _lend(module: Any, running: bool, stack: contextlib.ExitStack) -> None:
    """Set the module's mode, and give it copies of whatever a forward pass may write to."""
    parameters, buffers = own_tensors(module)
    custom = not type(module).__module__.startswith("torch.")
    for held in (vars(module), *vars(module).values()) if custom else ():
        if type(held) in (dict, list, set):  # a cache must stay in step with its buffers
            stack.callback(_refill, held, held.copy())
    modes: dict[str, Any] = {"training": _is_batch_norm(module) and not running}
    if isinstance(module, nn.RNNBase):  # cuDNN has no backward pass in the other mode
        modes = {"training": True, "dropout": 0.0}
    stack.enter_context(patched(vars(module), **modes))
    copies = {key: buffer.clone() for key, buffer in buffers.items() if buffer is not None}
    stack.enter_context(patched(buffers, **copies))
    writes = custom or getattr(module, "max_norm", None) is not None
    copies = {
        key: nn.Parameter(weight.detach().clone(), weight.requires_grad)
        for key, weight in parameters.items()
        if type(weight) is nn.Parameter and (writes or weight.is_inference())
    }
    stack.enter_context(patched(parameters, **copies))


def _refill(held: Any, items: Any) -> None:
    held.clear()
    (held.extend if isinstance(held, list) else held.update)(items)


def _is_batch_norm(module: Any) -> bool:
    return hasattr(module, "track_running_stats")


PROBE = TorchProbe
