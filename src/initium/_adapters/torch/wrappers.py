"""Modules that wrap, shard, script or pack other modules. Most of their marks are private."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.nn.parallel import DataParallel, DistributedDataParallel

from _initium_backends.dtensor import agreed, is_dtensor, placeholder
from initium._adapters.torch.tensors import Refused, own_tensors

_FSDP1 = "_fsdp_wrapped_module"
# `state_dict` drops the keys of activation checkpointing and FSDP1, but missing keys have them.
OPTIONAL = ("_checkpoint_wrapped_module", _FSDP1)
_WRAPPED = (*OPTIONAL, "_orig_mod", "_packed_params")  # also torch.compile, and quantized layers
_PACKED = frozenset({"_packed_params", "_packed_weight", "_packed_weight_ih", "param", "weight"})
_SCRIPTED = (
    "is in a TorchScript module, which no longer knows its layers. Initialize the model before "
    "scripting or tracing it."
)


def children(module: Any) -> Iterable[tuple[str, Any]]:
    """Unlike `named_children`, this gives a shared module under each of its names."""
    return module._modules.items()  # type: ignore[no-any-return]


def wraps(parent: Any, key: str) -> bool:
    if key == "module":
        return isinstance(parent, DataParallel | DistributedDataParallel)
    return key in _WRAPPED


def refusal(layers: Sequence[Any]) -> str | None:
    """Why nothing in the last of these nested modules, or below it, can be written."""
    module = layers[-1]
    if _left_gathered(layers):
        return (
            "is a copy that FSDP gathered, so a write would not last. Pass the whole model and "
            "only=, or call its reshard() first."
        )
    if isinstance(module, torch.jit.ScriptModule):
        return _SCRIPTED
    if (hook := vars(module).get("_hf_hook")) and any(
        getattr(one, "offload", False) for one in getattr(hook, "hooks", [hook])
    ):
        return (
            "is offloaded by Accelerate, which would undo a write. Initialize before dispatching."
        )
    return None


def hidden_weight(module: Any) -> Refused | None:
    """What a quantized or frozen module holds in place of parameters."""
    for key in _PACKED.intersection(vars(module)):
        held = vars(module)[key]
        if isinstance(held, torch.ScriptObject) or getattr(held, "is_quantized", False):
            return Refused(
                "is quantized. Initialize the model first, and quantize it then.", (key,)
            )
    if isinstance(module, torch.jit.ScriptModule) and not hasattr(module, "training"):
        return Refused(_SCRIPTED)
    return None


def sharding_types() -> Any:
    """For `isinstance`: the modules of FSDP2, if the program has imported it."""
    return getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", ())


def _left_gathered(layers: Sequence[Any]) -> bool:
    """FSDP2 manages the last module from above the first, where the reader cannot reshard."""
    if "_is_fsdp_managed_module" not in vars(layers[-1]):
        return False
    if any(isinstance(x, sharding_types()) or hasattr(x, _FSDP1) for x in layers):
        return False
    held = own_tensors(layers[-1])[0].values()
    return not all(x is None or is_dtensor(x) or placeholder(x) for x in held)


def agreed_by_replicas(key: int, wrapper: Any) -> int:
    """The key of the first rank of a `DistributedDataParallel`."""
    from torch.distributed.device_mesh import DeviceMesh

    return agreed(key, DeviceMesh.from_group(wrapper.process_group, wrapper.device_type))
