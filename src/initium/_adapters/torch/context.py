"""What surrounds a call. The private APIs of PyTorch and Transformers that it takes are here."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.overrides import _get_current_function_mode_stack, has_torch_function_unary
from torch.utils._device import DeviceContext

from _initium_backends.torch import BACKEND

PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)


def transformers_skips(tensor: Any) -> bool:
    """Whether Transformers has `torch.nn.init` leave this tensor alone at the moment.

    It swaps that module's functions: for guarded ones around `_init_weights`, and for an empty one
    in `no_init_weights`. A loaded tensor keeps its mark afterwards, so the mark alone won't do.
    """
    current = torch.nn.init.dirac_
    return getattr(current, "__module__", None) == "transformers.initialization" and bool(
        current.__name__ == "empty_func" or getattr(tensor, "_is_hf_initialized", False)
    )


def overridden(tensor: Any) -> bool:
    """Whether a subclass or a `TorchFunctionMode` expects to see PyTorch's own functions.

    The mode behind `with torch.device(...)` does not count: it only places new tensors.
    """
    if type(tensor) not in PLAIN_TENSORS:
        return has_torch_function_unary(tensor) or not isinstance(tensor, torch.Tensor)
    return has_torch_function_unary(tensor) and any(
        type(mode) is not DeviceContext for mode in _get_current_function_mode_stack()
    )


def holds_no_values(tensor: Any) -> bool:
    """Whether a tensor, or the one that it wraps, is meta or fake."""
    return bool(tensor.is_meta or is_fake(tensor))


recorded = BACKEND.tracing
