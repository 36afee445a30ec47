"""Projections that a layer stores as one array: attention, gated MLPs and experts.

The order of a fused array shows only in its layer's `forward`, so layers are listed by name. One
that is not listed is a single dense weight.
"""

import functools
from collections.abc import Callable
from typing import Any

from initium._adapters.torch.tensors import own_tensors
from initium._adapters.torch.wrappers import children
from initium._models.slots import Slot, Slots
from initium._spec.layout import Layout

_QKV = ("query", "key", "value")
_GATE_UP = ("gate_proj", "up_proj")


@functools.lru_cache(maxsize=256)
def fused(child: str, blocks: Any = _QKV, interleave: int = 1, axes: str = "out in") -> Slots:
    """The slots of a dense layer whose blocks are named as if they were layers beside it."""
    weight, bias = (Layout(x, blocks=blocks, interleave=interleave) for x in (axes, "out"))
    return {
        f"{child}.weight": Slot("dense", weight, name="weight"),
        f"{child}.bias": Slot("bias", bias, name="bias"),
    }


def _grouped(queries: int, keys: int, labels: Any = _QKV) -> Any:
    return tuple(zip(labels, (queries, keys, keys), strict=True))


def _gpt2(layer: Any) -> Slots:
    return fused("c_attn", _QKV[1:] if layer.is_cross_attention else _QKV, axes="in out")


def _by_head(layer: Any) -> Slots:
    heads = getattr(layer, "num_heads", None) or layer.config.num_attention_heads
    return fused("query_key_value", interleave=heads)


def _falcon(layer: Any) -> Slots:
    groups = layer.num_kv_heads
    blocks = _grouped(layer.num_heads * layer.head_dim, groups * layer.head_dim)
    return fused("query_key_value", blocks, groups)


def _bigcode(layer: Any) -> Slots:
    if layer.is_cross_attention:
        return {}
    turns = 1 if layer.multi_query else layer.num_heads
    return fused("c_attn", _grouped(layer.embed_dim, layer.kv_dim), turns)


def _phi3(layer: Any) -> Slots:
    heads = layer.config.num_attention_heads, layer.config.num_key_value_heads
    queries, keys = (count * layer.head_dim for count in heads)
    return fused("qkv_proj", _grouped(queries, keys, ("q_proj", "k_proj", "v_proj")))


ATTENTION: dict[str, Callable[[Any], Slots]] = {
    **dict.fromkeys(("GPT2Attention", "DecisionTransformerGPT2Attention"), _gpt2),
    **dict.fromkeys(("GPTNeoXAttention", "BloomAttention", "PersimmonAttention"), _by_head),
    **dict.fromkeys(("Phi3Attention", "Phi4MultimodalAttention"), _phi3),
    **dict.fromkeys(("ModernBertAttention", "MptAttention"), lambda _: fused("Wqkv")),
    "FalconAttention": _falcon,
    "GPTBigCodeAttention": _bigcode,
}


def gated(layer: Any) -> Slots:
    """An MLP with one dense layer for gate and up, or a stack of such MLPs."""
    if "gate_up_proj" in dict(children(layer)):
        return fused("gate_up_proj", _GATE_UP)
    down = own_tensors(layer)[0].get("down_proj")
    # `use_experts_implementation` declares the order, and Llama 4 does without that decorator.
    transposed = getattr(
        layer, "is_transposed", type(layer).__name__ == "Llama4TextExperts" or None
    )
    if down is None or down.ndim != 3 or transposed is None:
        return {}
    width = down.shape[1 if transposed else 2]
    return _experts(transposed, 1 if getattr(layer, "is_concatenated", True) else width)


@functools.lru_cache(maxsize=256)
def _experts(transposed: bool, interleave: int) -> Slots:
    """Slice 3 of a stack is named as entry 3 of a list of MLPs would be."""
    matrix = "batch in out" if transposed else "batch out in"
    slots = {}
    for suffix, leaf, axes in (("", "weight", matrix), ("_bias", "bias", "batch out")):
        role: Any = "bias" if suffix else "dense"
        both = Layout(axes, blocks=_GATE_UP, interleave=interleave)
        slots[f"gate_up_proj{suffix}"] = Slot(role, both, name=f"{{batch}}.{leaf}")
        for one in (*_GATE_UP, "down_proj"):
            slots[one + suffix] = Slot(role, axes, name=f"{{batch}}.{one}.{leaf}")
    return slots
