"""The layers of `flax.linen`."""

from typing import Any

import flax.linen as nn

from initium._adapters.jax import slots
from initium._models.slots import Description, Slot, Slots


def _general(layer: Any) -> Slots:
    counts = (len(slots.sizes(x)) for x in (layer.batch_dims, layer.axis, layer.features))
    return slots.general(next(counts), next(counts), next(counts))


def _local(layer: Any) -> Slots:
    """A matrix for each position of the output, whose inputs are a flattened patch."""
    return slots.general(len(slots.sizes(layer.kernel_size)), 1, 1, "conv")


def _conv_lstm(layer: Any) -> Slots:
    axes = "kernel " * len(layer.kernel_size) + "in out"
    return {
        "ih.kernel": slots.gate_weight("input", "igfo", axes),
        "hh.kernel": slots.gate_weight("recurrent", "igfo", axes),
        "ih.bias": slots.gate_bias("lstm_bias", "igfo"),
        "hh.bias": slots.gate_bias("recurrent_bias", "igfo"),
    }


def _candidate(reset: bool) -> dict[str, Slot]:
    """The gate n. A reset gate comes between its two biases, so they cannot be summed."""
    gate = slots.cell("in", "hn", "n", "in")
    if reset:
        gate["in.bias"] = slots.gate_bias("bias", "n")
        gate["hn.bias"] = slots.gate_bias("recurrent_bias", "n")
    return gate


SLOTS: dict[type, Description] = {
    nn.Dense: slots.general(0, 1, 1),
    nn.DenseGeneral: _general,
    nn.Einsum: lambda x: slots.einsum(x.einsum_str, len(x.shape)),
    nn.Conv: slots.conv,
    nn.ConvLocal: _local,
    nn.ConvTranspose: slots.conv_transpose,
    nn.Embed: slots.EMBED,
    nn.BatchNorm: slots.BATCH_NORM,
    **dict.fromkeys((nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, nn.InstanceNorm), slots.NORM),
    nn.PReLU: slots.PRELU,
    nn.MultiHeadDotProductAttention: slots.ATTENTION,
    nn.SimpleCell: slots.cell("i", "h", "", "i"),
    **dict.fromkeys((nn.LSTMCell, nn.OptimizedLSTMCell), slots.lstm("if")),
    nn.GRUCell: slots.cell("ir", "hr", "r", "ir")
    | slots.cell("iz", "hz", "z", "iz")
    | _candidate(True),
    nn.MGUCell: lambda x: slots.cell("if", "hf", "f", "if") | _candidate(x.reset_gate),
    nn.ConvLSTMCell: _conv_lstm,
}

# The attributes that have another component in logical names, or none.
NAMES: dict[type, dict[str, str]] = {
    nn.Sequential: {"layers": ""},
    nn.RNN: {"cell": ""},
    nn.Bidirectional: slots.DIRECTIONS,
    nn.WeightNorm: {"layer_instance": ""},
    nn.SpectralNorm: {"layer_instance": ""},
}
