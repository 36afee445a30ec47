"""The slots of the layers that are alike in NNX and linen, and in part in Equinox."""

import functools
from typing import Any

from initium._models.einsum import kernel_layout
from initium._models.parameter import Role
from initium._models.slots import Slot, Slots
from initium._spec.layout import Layout

EMBED = {"embedding": Slot("embedding", "out in", name="weight")}
NORM = {"scale": Slot("scale", name="weight"), "bias": Slot("offset")}
BATCH_NORM = {
    **NORM,
    "mean": Slot("running_mean", name="running_mean"),
    "var": Slot("running_var", name="running_var"),
}
PRELU = {"negative_slope": Slot("slope", name="weight")}
DIRECTIONS = {"forward_rnn": "forward", "backward_rnn": "backward"}


@functools.cache
def affine(role: Role, axes: str, key: str = "kernel", **options: Any) -> Slots:
    return {key: Slot(role, Layout(axes, **options), name="weight"), "bias": Slot("bias")}


def general(batch: int, inputs: int, outputs: int, role: Role = "dense") -> Slots:
    """A kernel with this many axes of each kind."""
    return affine(role, "batch " * batch + "in " * inputs + "out " * outputs)


def einsum(equation: str, rank: int) -> Slots:
    """The kernel has `rank` axes, of which "..." may stand for some."""
    equation = equation.replace(" ", "")
    kernel = equation.partition(",")[2].partition("->")[0]
    spelled = equation.replace("...", "*" * (rank - len(kernel.replace("...", ""))))
    return affine("dense", kernel_layout(spelled).axes)


def conv(layer: Any) -> Slots:
    axes = "kernel " * len(sizes(layer.kernel_size)) + "in out"
    return affine("conv", axes, groups=layer.feature_group_count)


def conv_transpose(layer: Any) -> Slots:
    flipped = not layer.transpose_kernel
    axes = "kernel " * len(sizes(layer.kernel_size)) + ("in out" if flipped else "out in")
    return affine("conv", axes, transposed=True, flipped=flipped, stride=sizes(layer.strides or 1))


def sizes(value: Any) -> tuple[int, ...]:
    return tuple(value) if hasattr(value, "__len__") else (value,)


def projection(key: str, name: str, axes: str, weight: str = "kernel") -> dict[str, Slot]:
    """The sublayer `key` of an attention layer."""
    return {
        f"{key}.{weight}": Slot("attention", axes, name=f"{name}.weight"),
        f"{key}.bias": Slot("bias", name=f"{name}.bias"),
    }


ATTENTION = {
    **projection("query", "query", "in out out"),
    **projection("key", "key", "in out out"),
    **projection("value", "value", "in out out"),
    **projection("out", "out", "in in out"),
    **{f"{key}.scale": Slot("scale", name=f"{key}.weight") for key in ("query_ln", "key_ln")},
}


def gate_weight(side: str, gates: str, axes: str = "in out") -> Slot:
    """The weight of a cell's "input" or "recurrent" side, for these gates in stored order."""
    role: Role = "rnn_input" if side == "input" else "recurrent"
    return Slot(role, Layout(axes, blocks=list(gates) or None), name=f"{side}.weight")


def gate_bias(role: Role, gates: str, *, summed: bool = False) -> Slot:
    name = "recurrent.bias" if role == "recurrent_bias" else "input.bias"
    return Slot(role, Layout("out", blocks=list(gates) or None), name=name, summed=summed)


def cell(
    inputs: str, recurrent: str, gates: str, bias: str, role: Role = "bias"
) -> dict[str, Slot]:
    """Two dense sublayers. The one called `bias` has the only bias of these gates."""
    return {
        f"{inputs}.kernel": gate_weight("input", gates),
        f"{recurrent}.kernel": gate_weight("recurrent", gates),
        f"{bias}.bias": gate_bias(role, gates, summed=True),
    }


def lstm(forget: str) -> dict[str, Slot]:
    """An LSTM with two sublayers for each gate. `forget` is that of the forget gate's input."""
    found: dict[str, Slot] = {}
    for gate in "ifgo":
        inputs = forget if gate == "f" else f"i{gate}"
        found |= cell(inputs, f"h{gate}", gate, f"h{gate}", "lstm_bias")
    return found
