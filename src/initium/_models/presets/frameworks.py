"""Each framework's defaults, with its way of counting fans, for a model of any framework."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any

from initium._models.parameter import Parameter
from initium._models.recipe import Recipe
from initium._spec import scaling
from initium._spec.basic import constant, normal, uniform, zeros
from initium._spec.geometry import Weight
from initium._spec.initializer import Initializer
from initium._spec.structured import orthogonal, unit_forget_gate

# A model has many layers and few distinct fans.
_fan_in_uniform = functools.lru_cache(maxsize=1024)(scaling.fan_in_uniform)
_glorot_uniform = functools.lru_cache(maxsize=1024)(scaling.glorot_uniform)
_lecun_normal = functools.lru_cache(maxsize=1024)(scaling.lecun_normal)
_ZEROS = zeros()


@functools.cache
def torch() -> Recipe:
    """The layers of `torch.nn`: weights and biases uniform on ±1/√fan_in, for the most part."""
    return Recipe(
        dense=_torch_weight,
        conv=_torch_weight,
        rnn_input=_torch_weight,
        recurrent=_torch_weight,
        bias=_torch_bias,
        lstm_bias=_torch_bias,
        recurrent_bias=_torch_bias,
        attention=_torch_attention,
        embedding=normal(std=1),
    )


@functools.cache
def keras() -> Recipe:
    """The layers of Keras 3: Glorot uniform, orthogonal recurrence and a unit forget gate."""
    return Recipe(
        scaling.glorot_uniform(),
        dense=_keras_dense,
        conv=_keras_conv,
        embedding=uniform(bound=0.05),
        rnn_input=_glorot_over_all_gates,
        recurrent=_orthogonal_over_all_gates,
        lstm_bias=unit_forget_gate(),
        slope=zeros(),
        lora_random=scaling.he_uniform(),
    )


@functools.cache
def flax() -> Recipe:
    """The layers of Flax linen: truncated LeCun normal, and an orthogonal matrix for each gate."""
    return Recipe(
        scaling.lecun_normal(truncated=True),
        conv=_flax_conv,
        embedding=scaling.lecun_normal(),
        recurrent=orthogonal(),
        slope=constant(0.01),
    )


@functools.cache
def matlab() -> Recipe:
    """MATLAB's Deep Learning Toolbox: Glorot uniform, and Keras's recurrent cells."""
    return Recipe(
        scaling.glorot_uniform(),
        conv=_matlab_conv,
        embedding=normal(std=0.01),
        rnn_input=_glorot_over_all_gates,
        recurrent=_orthogonal_over_all_gates,
        lstm_bias=unit_forget_gate(),
    )


def _sizes(parameter: Parameter) -> Weight:
    return parameter.geometry.weights[0]


def _gates(parameter: Parameter) -> int:
    return next((len(gates) for gates in ("ifgo", "rzn") if parameter.label in tuple(gates)), 1)


def _torch_weight(parameter: Parameter) -> Initializer:
    sizes = _sizes(parameter)
    if parameter.role in ("rnn_input", "recurrent"):
        fan = sizes.outputs
    elif parameter.layout.axes == "out in in":  # bilinear
        fan = parameter.shape[1]
    else:  # the second stored axis, which holds the outputs of a transposed convolution
        fan = sizes.outputs * sizes.taps if parameter.layout.transposed else sizes.columns
    return _fan_in_uniform(fan_in=fan or 1)


def _torch_bias(parameter: Parameter) -> Initializer:
    if parameter.role != "bias":
        return _fan_in_uniform(fan_in=_sizes(parameter).outputs or 1)
    if parameter.origin.endswith(("bias_k", "bias_v")):
        return normal(std=parameter.shape[-1] ** -0.5)
    weight = parameter.weight
    return _ZEROS if weight is None or weight.role == "attention" else _torch_weight(weight)


def _torch_attention(parameter: Parameter) -> Initializer:
    """Glorot's fan-out counts all three projections where PyTorch would fuse them."""
    if f".{parameter.origin}".endswith(".out.weight"):
        return _torch_weight(parameter)
    fused = len(parameter.noted(_projection_fans)[_attention_layer(parameter)]) == 1
    return _glorot_uniform(fan_out=(3 if fused else 1) * _sizes(parameter).outputs or 1)


def _projection_fans(model: Mapping[str, Parameter]) -> dict[str, set[Any]]:
    """For each attention layer, the distinct fans of its query, key and value."""
    fans: dict[str, set[Any]] = {}
    for one in model.values():
        if one.role == "attention":
            fans.setdefault(_attention_layer(one), set()).add((one.fan_in, one.fan_out))
    return fans


def _attention_layer(parameter: Parameter) -> str:
    return re.sub(r"(^|\.)((query|key|value)\.)?weight$", "", parameter.origin)


def _keras_dense(parameter: Parameter) -> Initializer:
    """Keras counts the outputs of all stacked matrices."""
    sizes = _sizes(parameter)
    return _glorot_uniform(fan_out=sizes.outputs * sizes.matrices or 1)


def _keras_conv(parameter: Parameter) -> Initializer:
    """Keras takes the last two stored axes for channels, and so counts all groups in one fan."""
    sizes, groups = _sizes(parameter), parameter.layout.groups
    depthwise = sizes.inputs == 1
    return _glorot_uniform(
        fan_in=sizes.columns * (groups if depthwise else 1) or 1,
        fan_out=sizes.outputs * sizes.taps * (1 if depthwise else groups) or 1,
    )


def _flax_conv(parameter: Parameter) -> Initializer:
    return _lecun_normal(truncated=True, fan_in=_sizes(parameter).columns or 1)


def _matlab_conv(parameter: Parameter) -> Initializer:
    return _glorot_uniform(fan_in=_sizes(parameter).columns or 1)


def _glorot_over_all_gates(parameter: Parameter) -> Initializer:
    return _glorot_uniform(fan_out=_gates(parameter) * (parameter.fan_out or 1))


def _orthogonal_over_all_gates(parameter: Parameter) -> Initializer:
    """n orthogonal gates, scaled alike, stack to a matrix with orthonormal columns.

    Unlike one draw of the whole, each gate keeps its values in any stored order, fused or not.
    """
    sizes = _sizes(parameter)
    one, whole = (max(sizes.columns, n * sizes.outputs, 1) for n in (1, _gates(parameter)))
    return orthogonal(gain=math.sqrt(one / whole))
