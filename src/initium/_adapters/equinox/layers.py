"""The layers of `equinox.nn`."""

from collections.abc import Callable
from typing import Any

from equinox import nn

from initium._adapters.jax import slots
from initium._models.slots import Description, Slot, Slots

_NORM = {"weight": Slot("scale"), "bias": Slot("offset")}
_STATISTICS = {
    f"{index}.init.{at}": slots.BATCH_NORM[key]
    for index in ("ema_state_index", "batch_state_index")
    for at, key in enumerate(("mean", "var"))
}
_PROJECTIONS = {"query": "query", "key": "key", "value": "value", "output": "out"}


def _conv(layer: Any, **options: Any) -> Slots:
    axes = "out in" + " kernel" * layer.num_spatial_dims
    return slots.affine("conv", axes, "weight", groups=layer.groups, **options)


def _cell(gates: str) -> dict[str, Slot]:
    return {
        "weight_ih": slots.gate_weight("input", gates, "out in"),
        "weight_hh": slots.gate_weight("recurrent", gates, "out in"),
    }


SLOTS: dict[type, Description] = {
    nn.Linear: slots.affine("dense", "out in", "weight"),
    nn.Conv: _conv,
    nn.ConvTranspose: lambda x: _conv(x, transposed=True, flipped=True, stride=x.stride),
    nn.Embedding: {"weight": Slot("embedding", "out in")},
    **dict.fromkeys((nn.LayerNorm, nn.RMSNorm, nn.GroupNorm), _NORM),
    nn.BatchNorm: {
        **_NORM,
        **_STATISTICS,
        "batch_counter.init": Slot("count", name="num_batches_tracked"),
        "ema_first_time_index.init": Slot(None, name="first_time"),
    },
    nn.PReLU: slots.PRELU,
    nn.MultiheadAttention: {
        key: slot
        for own, name in _PROJECTIONS.items()
        for key, slot in slots.projection(f"{own}_proj", name, "out in", "weight").items()
    },
    nn.LSTMCell: _cell("ifgo") | {"bias": slots.gate_bias("lstm_bias", "ifgo", summed=True)},
    nn.GRUCell: {  # the reader divides `bias`, of which only r and z are sums
        **_cell("rzn"),
        "bias_rz": slots.gate_bias("bias", "rz", summed=True),
        "bias_in": slots.gate_bias("bias", "n"),
        "bias_n": slots.gate_bias("recurrent_bias", "n"),
    },
}

# The attributes that have no component in logical names.
NAMES: dict[type, dict[str, str]] = {
    nn.Sequential: {"layers": ""},
    nn.MLP: {"layers": ""},
    nn.Shared: {"pytree": ""},
    nn.WeightNorm: {"layer": ""},
    nn.SpectralNorm: {"layer": ""},
}


def _linear(layer: Any) -> dict[str, Any]:
    outputs, inputs = (1 if x == "scalar" else x for x in (layer.out_features, layer.in_features))
    return {"weight": (outputs, inputs), "bias": (outputs,)}


def _kernel(layer: Any) -> dict[str, Any]:
    weight = (layer.out_channels, layer.in_channels // layer.groups, *layer.kernel_size)
    return {"weight": weight, "bias": (layer.out_channels, *[1] * layer.num_spatial_dims)}


def _gates(layer: Any, count: int) -> dict[str, Any]:
    hidden, width = layer.hidden_size, count * layer.hidden_size
    weights = {"weight_ih": (width, layer.input_size), "weight_hh": (width, hidden)}
    return {**weights, "bias": (width,), "bias_n": (hidden,)}


# The shapes of a layer's arrays when it is not stacked.
SHAPES: dict[type, Callable[[Any], dict[str, Any]]] = {
    nn.Linear: _linear,
    nn.Conv: _kernel,
    nn.ConvTranspose: _kernel,
    nn.Embedding: lambda x: {"weight": (x.num_embeddings, x.embedding_size)},
    **dict.fromkeys((nn.LayerNorm, nn.RMSNorm), lambda x: dict.fromkeys(_NORM, x.shape)),
    nn.GroupNorm: lambda x: dict.fromkeys(_NORM, (x.channels,)),
    nn.BatchNorm: lambda x: dict.fromkeys(_NORM, (x.input_size,)),
    nn.LSTMCell: lambda x: _gates(x, 4),
    nn.GRUCell: lambda x: _gates(x, 3),
}
