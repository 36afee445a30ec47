"""The layers of `flax.nnx`."""

from collections.abc import Callable
from typing import Any

from flax import nnx

from initium._adapters.jax import slots
from initium._models.slots import Description, Slot

_NORMS = nnx.LayerNorm, nnx.RMSNorm, nnx.GroupNorm, nnx.InstanceNorm

SLOTS: dict[type, Description] = {
    nnx.Linear: slots.general(0, 1, 1),
    nnx.LinearGeneral: lambda x: slots.general(
        len(x.batch_axis), len(x.in_features), len(x.out_features)
    ),
    nnx.Einsum: lambda x: slots.einsum(x.einsum_str, len(x.kernel_shape)),
    nnx.Conv: slots.conv,
    nnx.ConvTranspose: slots.conv_transpose,
    nnx.Embed: slots.EMBED,
    nnx.BatchNorm: slots.BATCH_NORM,
    **dict.fromkeys(_NORMS, slots.NORM),
    nnx.PReLU: slots.PRELU,
    nnx.MultiHeadAttention: slots.ATTENTION,
    nnx.SimpleCell: slots.cell("dense_i", "dense_h", "", "dense_i"),
    nnx.GRUCell: slots.cell("dense_i", "dense_h", "rzn", "dense_i"),
    nnx.OptimizedLSTMCell: slots.cell("dense_i", "dense_h", "ifgo", "dense_h", "lstm_bias"),
    nnx.LSTMCell: slots.lstm("if_"),
    nnx.LoRA: {
        "lora_a": Slot("lora_random", "in out", name="lora_A.weight"),
        "lora_b": Slot("lora_zero", "in out", name="lora_B.weight"),
    },
}

# The attributes that have another component in logical names, or none.
NAMES: dict[type, dict[str, str]] = {
    nnx.Sequential: {"layers": ""},
    nnx.RNN: {"cell": ""},
    nnx.Bidirectional: slots.DIRECTIONS,
    nnx.LoRA: {"base_module": ""},
    nnx.LoRALinear: {"lora": ""},
    nnx.WeightNorm: {"layer_instance": ""},
    nnx.SpectralNorm: {"layer_instance": ""},
}

# The buffers of attention that start as zeros.
CACHE = ("cached_key", "cached_value", "cache_index")


def _general(layer: Any) -> dict[str, Any]:
    batch = tuple(layer.batch_axis.values())
    kernel = (*batch, *layer.in_features, *layer.out_features)
    return {"kernel": kernel, "bias": (*batch, *layer.out_features)}


def _conv(layer: Any) -> dict[str, Any]:
    return {"kernel": layer.kernel_shape, "bias": (layer.out_features,)}


def _norm(layer: Any) -> dict[str, Any]:
    return dict.fromkeys(slots.BATCH_NORM, (layer.num_features,))


# The shapes of a layer's arrays when it is not stacked.
SHAPES: dict[type, Callable[[Any], dict[str, Any]]] = {
    nnx.Linear: lambda x: {"kernel": (x.in_features, x.out_features), "bias": (x.out_features,)},
    nnx.LinearGeneral: _general,
    nnx.Einsum: lambda x: {"kernel": x.kernel_shape, "bias": x.bias_shape},
    nnx.Conv: _conv,
    nnx.ConvTranspose: _conv,
    nnx.Embed: lambda x: {"embedding": (x.num_embeddings, x.features)},
    **dict.fromkeys((nnx.BatchNorm, *_NORMS), _norm),
    nnx.GroupNorm: lambda x: dict.fromkeys(slots.NORM, (x.num_groups * x.group_size,)),
}
