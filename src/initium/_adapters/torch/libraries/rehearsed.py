"""A library with too many layers to list, whose own code is asked what their arrays are."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from initium._adapters.torch.layers import LAYERS
from initium._adapters.torch.libraries import Library
from initium._adapters.torch.libraries.norms import Norms
from initium._adapters.torch.libraries.rehearsal import Note, Rehearsal
from initium._adapters.torch.tensors import own_tensors
from initium._models.slots import Slot, Slots, slots_of
from initium._spec.initializer import Initializer

_TOKENS = re.compile(
    r"(cls|class|dist|distillation|reg|register|mask)_(tokens?|embedding)"
    r"|(absolute_)?(pos|position|positional)_embed(dings?)?|relative_position_bias_table"
)
_BIAS, _EMBEDDING = Slot("bias"), Slot("embedding")


class Rehearsed(Library):
    """A subclass fills `own`, and runs the library's initialization in `rehearsal`."""

    def __init__(self) -> None:
        self.own: set[int] = set()  # the ids of the modules that it answers for
        self.rehearsal, self._norms = Rehearsal(), Norms()

    def listed(self, module: Any) -> Slots:
        """What is known of a layer by its class."""
        raise NotImplementedError

    def slots(self, module: Any) -> Slots | None:
        if id(module) not in self.own:
            return None
        slots = {**slots_of(module, LAYERS), **self._norms.slots(module), **self.listed(module)}
        for key, tensor in own_tensors(module)[0].items():
            if tensor is not None:
                slots[key] = _judged(key, slots.get(key), self.rehearsal.note(module, key))
        return slots

    def rebuilt(self, module: Any, attribute: str, layers: Sequence[Any]) -> Initializer | None:
        init = self.rehearsal.note(module, attribute).initializer()
        return None if init is None or init.random else init


def _judged(key: str, slot: Any, note: Note) -> Any:
    """`slot`, unless a recipe's entry for its role would destroy values that have a meaning."""
    if slot is None and _TOKENS.fullmatch(key):
        slot = _EMBEDDING
    elif slot is None and key in ("bias", "q_bias", "k_bias", "v_bias"):
        slot = _BIAS
    role = getattr(slot, "role", "")
    table = role in ("dense", "conv", "embedding") and isinstance(note.value, torch.Tensor)
    if slot is None or table or (role == "bias" and not note.centred):
        return Slot(None, init=note.initializer())
    return slot
