"""The models of timm."""

from operator import methodcaller
from typing import Any

from initium._adapters.torch.libraries.fused import fused
from initium._adapters.torch.libraries.rehearsal import apart
from initium._adapters.torch.libraries.rehearsed import Rehearsed
from initium._models.slots import Slots

# Their `qkv` is all queries, then all keys, then all values. Some others go head by head.
_FUSED = {
    "timm.layers.attention.Attention",
    "timm.layers.attention.AttentionRope",
    "timm.models.beit.Attention",
    "timm.models.eva.EvaAttention",
    "timm.models.swin_transformer.WindowAttention",
    "timm.models.swin_transformer_v2.WindowAttention",
}


class Timm(Rehearsed):
    def __init__(self, model: Any) -> None:
        super().__init__()
        ours = [x for x in model.modules() if any(c.startswith("timm.") for c in _classes(x))]
        self.own.update(map(id, ours))
        with apart():
            for module in reversed(ours):  # children first
                for method in ("reset_parameters", "init_non_persistent_buffers"):
                    if hasattr(type(module), method):
                        self.rehearsal.run(methodcaller(method), module)

    def listed(self, module: Any) -> Slots:
        return {} if _FUSED.isdisjoint(_classes(module)) else fused("qkv")


def _classes(module: Any) -> list[str]:
    return [f"{kind.__module__}.{kind.__name__}" for kind in type(module).__mro__]


LIBRARY = Timm
