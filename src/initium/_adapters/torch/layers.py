"""What the arrays of each layer of `torch.nn` are."""

import functools
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _NormBase

from initium._models.parameter import Role
from initium._models.slots import Description, Slot, Slots
from initium._spec.layout import Layout

_BIAS = Slot("bias")
_NORM = {"weight": Slot("scale"), "bias": Slot("offset")}
_STATISTICS = {
    "running_mean": Slot("running_mean"),
    "running_var": Slot("running_var"),
    "num_batches_tracked": Slot("count"),
}
_QKV = "query key value"
_ATTENTION = {
    "in_proj_weight": Slot("attention", Layout("out in", blocks=_QKV), name="weight"),
    "in_proj_bias": Slot("bias", Layout("out", blocks=_QKV), name="bias"),
    **{
        f"{x[0]}_proj_weight": Slot("attention", "out in", name=f"{x}.weight") for x in _QKV.split()
    },
    "out_proj.weight": Slot("attention", "out in", name="out.weight"),
    "out_proj.bias": Slot("bias", name="out.bias"),
    "bias_k": _BIAS,
    "bias_v": _BIAS,
}


def _conv(layer: Any) -> Slots:
    return _kernel(layer.groups, layer.transposed, tuple(layer.stride) if layer.transposed else 1)


@functools.cache
def _kernel(groups: int, transposed: bool, stride: Any) -> Slots:
    axes = "in out ..." if transposed else "out in ..."
    layout = Layout(axes, groups=groups, transposed=transposed, stride=stride)
    return {"weight": Slot("conv", layout), "bias": _BIAS}


def _embedding(layer: Any) -> Slots:
    return _table(layer.padding_idx)


@functools.cache
def _table(padding: int | None) -> Slots:
    return {"weight": Slot("embedding", "out in", padding=padding)}


def _cell(gates: str | None, suffix: str = "", path: str = "") -> Slots:
    """`suffix` ends the cell's attributes, and `path` begins its logical names."""
    matrix, vector = Layout("out in", blocks=gates), Layout("out", blocks=gates)
    first_bias: Role = "lstm_bias" if gates == "ifgo" else "bias"
    return {
        f"weight_ih{suffix}": Slot("rnn_input", matrix, name=f"{path}input.weight"),
        f"weight_hh{suffix}": Slot("recurrent", matrix, name=f"{path}recurrent.weight"),
        f"bias_ih{suffix}": Slot(first_bias, vector, name=f"{path}input.bias"),
        f"bias_hh{suffix}": Slot("recurrent_bias", vector, name=f"{path}recurrent.bias"),
        f"weight_hr{suffix}": Slot("dense", "out in", name=f"{path}projection.weight"),
    }


def _recurrent(layer: Any) -> Slots:
    gates = {"LSTM": "ifgo", "GRU": "rzn"}.get(layer.mode)
    return _cells(gates, layer.num_layers, layer.bidirectional)


@functools.cache
def _cells(gates: str | None, depth: int, bidirectional: bool) -> Slots:
    directions = {"": "forward.", "_reverse": "backward."} if bidirectional else {"": ""}
    slots: dict[str, Any] = {}
    for index in range(depth):
        for suffix, direction in directions.items():
            slots |= _cell(gates, f"_l{index}{suffix}", f"{index}." * (depth > 1) + direction)
    return slots


LAYERS: dict[type, Description] = {
    nn.Linear: {"weight": Slot("dense", "out in"), "bias": _BIAS},
    nn.Bilinear: {"weight": Slot("dense", "out in in"), "bias": _BIAS},
    **dict.fromkeys((nn.Conv1d, nn.Conv2d, nn.Conv3d), _conv),
    **dict.fromkeys((nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d), _conv),
    **dict.fromkeys((nn.Embedding, nn.EmbeddingBag), _embedding),
    **dict.fromkeys((nn.LayerNorm, nn.GroupNorm, nn.RMSNorm), _NORM),
    _NormBase: _NORM | _STATISTICS,  # batch and instance norms, also lazy and synchronized
    nn.PReLU: {"weight": Slot("slope")},
    nn.MultiheadAttention: _ATTENTION,
    nn.RNNBase: _recurrent,
    nn.RNNCell: _cell(None),
    nn.LSTMCell: _cell("ifgo"),
    nn.GRUCell: _cell("rzn"),
}
