"""Give memory to a tensor on the meta device, in such a way that a parameter stays itself."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from _initium_backends.dtensor import is_dtensor


def unlike_dense(tensor: Any) -> str | None:
    """Why an empty tensor of this one's kind could not be filled."""
    if is_dtensor(tensor):
        if any(placement.is_partial() for placement in tensor.placements):
            return "has a Partial placement. Redistribute it to Shard or Replicate first."
        tensor = tensor.detach().to_local()
    wraps = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if wraps or tensor.layout != torch.strided or tensor.is_quantized:
        return "is sparse, quantized or a wrapper. Initialize a dense model, and convert that."
    return None


def in_use(parameter: Any, holders: Sequence[Any]) -> str | None:
    """Why `replace` would fail. These are the conditions of `swap_tensors`."""
    ours = {id(ref) for module in holders for ref in _weak_references(module)}
    if parameter._use_count() > 1 or any(id(x) not in ours for x in weakref.getweakrefs(parameter)):
        return (
            "is on the meta device, and a view, an autograd graph or a weak reference holds on to "
            "it. Drop those, such as the output of a forward pass, or call to_empty first."
        )
    return None


def empty(like: Any, device: Any, dtype: Any) -> Any:
    with torch.inference_mode(like.is_inference()):
        if like.is_contiguous() and not is_dtensor(like):  # on meta, empty_like runs in Python
            return torch.empty(like.shape, device=device, dtype=dtype)
        return torch.empty_like(like.detach(), device=device, dtype=dtype)


def replace(parameter: Any, new: Any, holders: Sequence[Any]) -> None:
    """Put `new` behind the parameter, which keeps its class, attributes and hooks."""
    for module in holders:
        _weak_references(module).clear()
    with torch.inference_mode(new.is_inference()):
        twin = new.detach().requires_grad_(parameter.requires_grad)
    twin.__class__, twin.__dict__ = type(parameter), vars(parameter)
    torch.utils.swap_tensors(parameter, twin)
    _reattach_hooks(parameter)


def refresh(module: Any) -> None:
    """Have a recurrent layer track its weights again, and lay them out for cuDNN."""
    if isinstance(module, torch.nn.RNNBase):
        module._init_flat_weights()


def _weak_references(module: Any) -> list[Any]:
    """Those by which a recurrent layer notices that its weights were exchanged."""
    return module._flat_weight_refs if isinstance(module, torch.nn.RNNBase) else []


def _reattach_hooks(parameter: Any) -> None:
    """Autograd learns of a tensor's hooks when they are assigned, and forgets them in a swap."""
    for kind in "_backward_hooks", "_post_accumulate_grad_hooks":
        if (hooks := getattr(parameter, kind)) is not None:
            setattr(parameter, kind, hooks)
