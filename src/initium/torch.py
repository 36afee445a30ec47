"""A drop-in for `torch.nn.init`: its names, signatures and distributions.

Each function fills a tensor in place and returns it. Each also takes `seed=`, `name=` and
`layout=`, as `initium.fill` does, for weights that are the same in every framework.

>>> import torch
>>> from initium import torch as init
>>> w = init.xavier_uniform_(torch.empty(2, 4), seed=4, name="w")
>>> bool(w.abs().max() <= 1)
True
"""

from typing import Any

from _initium_backends import naming_extras

with naming_extras():
    import torch
    from torch.nn.init import calculate_gain

from initium._adapters.torch.basic import constant_, normal_, ones_, trunc_normal_, uniform_, zeros_
from initium._adapters.torch.bridge import bridge
from initium._adapters.torch.scaling import (
    kaiming_normal_,
    kaiming_uniform_,
    lecun_normal_,
    lecun_uniform_,
    variance_scaling_,
    xavier_normal_,
    xavier_uniform_,
)
from initium._adapters.torch.structured import dirac_, eye_, orthogonal_, sparse_, unit_forget_gate_

__all__ = [
    "bridge",
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "lecun_normal_",
    "lecun_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "unit_forget_gate_",
    "variance_scaling_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def __getattr__(name: str) -> Any:
    """Any other attribute is PyTorch's own, such as the fan helpers and the deprecated aliases."""
    if name.startswith("__") or not hasattr(torch.nn.init, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(torch.nn.init, name)
