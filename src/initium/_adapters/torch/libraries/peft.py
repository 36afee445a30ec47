"""The adapters of PEFT, which add nothing to the names of what they wrap, and start as no-ops."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from peft import PeftMixedModel, PeftModel
from peft.tuners.lora import LoraLayer
from peft.tuners.tuners_utils import BaseTuner, BaseTunerLayer
from peft.utils import ModulesToSaveWrapper

from initium._adapters.torch.libraries import Library
from initium._models.slots import Slot, Slots

_WRAPPED: dict[str, Any] = {
    "base_model": (PeftModel, PeftMixedModel),
    "model": BaseTuner,
    "base_layer": BaseTunerLayer,
}
_RANDOM, _ZERO = Slot("lora_random", "out in ..."), Slot("lora_zero", "out in ...")
_FACTORS = {
    "lora_A.{}.weight": _RANDOM,
    "lora_B.{}.weight": _ZERO,
    "lora_B.{}.bias": Slot("lora_zero"),
    "lora_embedding_A.{}": _ZERO,  # for a table the two factors change places
    "lora_embedding_B.{}": _RANDOM,
}
_UNKNOWN = Slot(None)
# These subtract the adapter from the base weight, so a zero factor would lose that part of it.
_CARVED = ("pissa", "olora", "corda", "astra", "loftq", "lora_ga")


class Peft(Library):
    def __init__(self, model: Any) -> None:
        configs = (vars(module).get("peft_config", {}) for module in model.modules())
        self._carved = {
            adapter
            for by_adapter in configs
            if isinstance(by_adapter, dict)
            for adapter, config in by_adapter.items()
            if str(getattr(config, "init_lora_weights", "")).lower().startswith(_CARVED)
        }
        wrappers = [one for one in model.modules() if isinstance(one, ModulesToSaveWrapper)]
        held = model.named_parameters(remove_duplicate=False) if wrappers else ()
        uses = Counter(id(tensor) for _, tensor in held)
        self._leaders = {wrapper: _leader(wrapper, uses) for wrapper in wrappers}
        self._unnamed = {  # the steps from each wrapper to its leader
            id(step)
            for wrapper, leader in self._leaders.items()
            for step in (leader, leader is not wrapper.original_module and wrapper.modules_to_save)
        }

    def slots(self, module: Any) -> Slots | None:
        """Only plain LoRA has roles. A recipe's dense weights would make any other do something."""
        if not isinstance(module, BaseTunerLayer):
            return None
        paths = (path for path, _ in torch.nn.Module.named_parameters(module))
        slots = {path: _UNKNOWN for path in paths if not path.startswith("base_layer.")}
        if isinstance(module, LoraLayer):
            others = {*module.lora_variant, *module.merged_adapters, *self._carved}
            for adapter in module.r.keys() - others:
                slots |= {path.format(adapter): slot for path, slot in _FACTORS.items()}
        return slots

    def name(self, parent: Any, key: str) -> str | None:
        wrapped = isinstance(parent, _WRAPPED.get(key, ()))
        leads = self._unnamed and id(getattr(parent, key, None)) in self._unnamed
        return "" if wrapped or leads else None

    def finish(self, model: Any, written: Sequence[Any]) -> None:
        """A module in `modules_to_save` and its copies start equal."""
        fresh = set(map(id, written))
        for wrapper, leader in self._leaders.items():
            values = leader.state_dict(keep_vars=True)
            for other in (wrapper.original_module, *wrapper.modules_to_save.values()):
                for key, tensor in other.state_dict(keep_vars=True).items():
                    if fresh.issuperset((id(tensor), id(values[key]))):
                        with torch.no_grad():
                            tensor.copy_(values[key])


def _leader(wrapper: Any, uses: Counter[int]) -> Any:
    """The version that has the module's name: the trained copy, unless the original is tied."""
    original = wrapper.original_module
    tied = any(uses[id(tensor)] > 1 for tensor in original.parameters())
    return original if tied else next(iter(wrapper.modules_to_save.values()), original)


LIBRARY = Peft
