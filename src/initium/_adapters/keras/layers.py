"""What the variables of Keras's own layers are, and what their sublayers are called."""

import dataclasses
import functools
from typing import Any

from keras import layers

from initium._models import einsum
from initium._models.parameter import Role
from initium._models.slots import Description, Slot, Slots, slots_of
from initium._spec.layout import Layout

_KERNEL = Layout("... in out")
_BIAS = Slot("bias")
_PROJECTIONS = {
    "_query_dense": "query",
    "_key_dense": "key",
    "_value_dense": "value",
    "_gate_dense": "gate",
    "_output_dense": "out",
}
# No array has this key. It tells the kind of the layer, whichever arrays that has.
_ATTENDS = {"*": Slot("attention", "in out")}


def _lora(attribute: str, layout: Layout | str) -> Slots:
    """The first factor is the weight with its last axis cut down to the rank."""
    return {
        f"lora_{attribute}_a": Slot("lora_random", layout, name="lora_A.weight"),
        f"lora_{attribute}_b": Slot("lora_zero", "in out", name="lora_B.weight"),
    }


_MATRIX = Slot("dense", "in out", name="weight")
_DENSE = {"kernel": _MATRIX, "bias": _BIAS, **_lora("kernel", "in out")}
_TABLE = {"embeddings": Slot("embedding", "out in", name="weight"), **_lora("embeddings", "in out")}
_UNTIED = {**_TABLE, "reverse_embeddings": Slot("embedding", "in out", name="reverse.weight")}
_NORM = {"gamma": Slot("scale", name="weight"), "beta": Slot("offset", name="bias")}
_STATISTICS = {
    "moving_mean": Slot("running_mean", name="running_mean"),
    "moving_variance": Slot("running_var", name="running_var"),
    "renorm_mean": Slot("running_mean"),
    "moving_stddev": Slot("running_var"),
    "renorm_stddev": Slot("running_var"),
}


@functools.cache
def _einsum(equation: str, bias_axes: str | None, bias_rank: int) -> Slots:
    kernel = einsum.kernel_layout(equation)
    bias = einsum.bias_layout(equation, bias_axes, bias_rank) if bias_axes else None
    weight = Slot("dense", kernel, name="weight")
    return {"kernel": weight, "bias": Slot("bias", bias), **_lora("kernel", kernel)}


def _einsum_dense(layer: Any) -> Slots:
    rank = getattr(getattr(layer, "bias", None), "ndim", 0)
    return _einsum(layer.equation, "".join(layer.bias_axes or ""), rank)


@functools.cache
def _conv(**options: Any) -> Slots:
    weight = Slot("conv", Layout("... in out", **options), name="weight")
    return {"kernel": weight, "bias": _BIAS, **_lora("kernel", _KERNEL)}


@functools.cache
def _transposed(strides: tuple[int, ...]) -> Slots:
    layout = Layout("... out in", transposed=True, stride=strides)
    return {"kernel": Slot("conv", layout, name="weight"), "bias": _BIAS}


def _depthwise(layer: Any, attribute: str = "kernel") -> Slots:
    kernel = getattr(layer, attribute, None)
    return _conv(groups=1 if kernel is None else kernel.shape[-2], group_axis="in")


def _separable(layer: Any) -> Slots:
    return {
        "depthwise_kernel": _inside(
            "depthwise", "", _depthwise(layer, "depthwise_kernel")["kernel"]
        ),
        "pointwise_kernel": _inside("pointwise", "", _conv()["kernel"]),
        "bias": _inside("pointwise", "bias", _BIAS),
    }


def _cell(gates: str | None, bias: Role, axes: str = "in out") -> dict[str, Any]:
    layout = Layout(axes, blocks=gates)
    return {
        "kernel": Slot("rnn_input", layout, name="input.weight"),
        "recurrent_kernel": Slot("recurrent", layout, name="recurrent.weight"),
        "bias": Slot(bias, Layout("out", blocks=gates), name="input.bias", summed=True),
    }


_GRU = _cell("zrn", "bias")
_GRU_RESET_AFTER = _GRU | {
    "bias": (
        Slot("bias", _GRU["bias"].layout, name="input.bias", row=0),
        Slot("recurrent_bias", _GRU["bias"].layout, name="recurrent.bias", row=1),
    )
}


@functools.cache
def _inside(name: str, attribute: str, slot: Any, role: Role | None = None) -> Any:
    """The slot of a part called `name`, as the whole layer sees it."""
    if isinstance(slot, tuple):
        return tuple(_inside(name, attribute, row) for row in slot)
    return dataclasses.replace(
        slot, name=f"{name}.{slot.name or attribute}", role=role or slot.role
    )


def _stacked_cells(layer: Any) -> Slots:
    return {
        f"cells.{index}.{key}": _inside(str(index), key, slot)
        for index, cell in enumerate(layer.cells if len(layer.cells) > 1 else ())
        for key, slot in slots_of(cell, LAYERS).items()
    }


def _multi_head(layer: Any) -> Slots:
    slots = dict(_ATTENDS)
    for attribute, name in _PROJECTIONS.items():
        for key, slot in slots_of(getattr(layer, attribute, None), LAYERS).items():
            role = "attention" if key == "kernel" else None
            slots[f"{attribute}.{key}"] = _inside(name, key, slot, role)
    return slots


_SCORES = {"scale": Slot("scale"), "concat_score_weight": Slot("scale"), **_ATTENDS}
_ADDITIVE = {"scale": Slot("attention", "kernel", name="weight")}  # it sums over its one axis


def _family(pattern: str, description: Description, ranks: str = "123") -> dict[type, Description]:
    return {getattr(layers, pattern.format(rank)): description for rank in ranks}


LAYERS: dict[type, Description] = {
    layers.Dense: _DENSE,
    layers.EinsumDense: _einsum_dense,
    **_family("Conv{}D", lambda layer: _conv(groups=layer.groups)),
    **_family("Conv{}DTranspose", lambda layer: _transposed(tuple(layer.strides))),
    **_family("DepthwiseConv{}D", _depthwise, "12"),
    **_family("SeparableConv{}D", _separable, "12"),
    layers.Embedding: lambda layer: _TABLE if getattr(layer, "tie_weights", True) else _UNTIED,
    layers.BatchNormalization: _NORM | _STATISTICS,
    layers.GroupNormalization: _NORM,
    layers.LayerNormalization: _NORM,
    layers.PReLU: {"alpha": Slot("slope", name="weight")},
    layers.SimpleRNNCell: _cell(None, "bias"),
    layers.LSTMCell: _cell("ifgo", "lstm_bias"),
    layers.GRUCell: lambda cell: _GRU_RESET_AFTER if cell.reset_after else _GRU,
    layers.StackedRNNCells: _stacked_cells,
    **_family("ConvLSTM{}D", _cell("ifgo", "lstm_bias", "... in out")),  # its cell is not public
    layers.MultiHeadAttention: _multi_head,
    layers.GroupQueryAttention: _multi_head,
    layers.Attention: lambda layer: _SCORES if layer.use_scale or layer.score_mode != "dot" else {},
    layers.AdditiveAttention: lambda layer: _ADDITIVE if layer.use_scale else {},
}
_RECENT = {"RMSNormalization": {"scale": _NORM["gamma"]}, "TernaryDense": _DENSE}
LAYERS |= {getattr(layers, name): x for name, x in _RECENT.items() if hasattr(layers, name)}

WRAPPERS = (layers.TimeDistributed, layers.SpectralNormalization)
_SUBLAYERS = {
    WRAPPERS: {"layer": ""},
    layers.RNN: {"cell": ""},
    layers.StackedRNNCells: {"cells": ""},
    layers.Bidirectional: {"forward_layer": "forward", "backward_layer": "backward"},
    (layers.MultiHeadAttention, layers.GroupQueryAttention): _PROJECTIONS,
}


@functools.cache
def sublayer_names(kind: type) -> dict[str, str]:
    """The attributes of a class that go by another name. An empty one adds no component."""
    return next((names for base, names in _SUBLAYERS.items() if issubclass(kind, base)), {})
