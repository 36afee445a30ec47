"""The named recipes, each as a table from role to initializer."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

from initium._models.parameter import Parameter
from initium._spec.basic import constant, normal, ones, zeros
from initium._spec.initializer import Initializer
from initium._spec.scaling import glorot_uniform
from initium._spec.structured import orthogonal, unit_forget_gate

Choice: TypeAlias = Initializer | Callable[[Parameter], Initializer]

WEIGHTS = ("dense", "conv", "attention", "embedding", "rnn_input", "recurrent")
NEUTRAL: Mapping[str, Choice] = {
    **dict.fromkeys(("bias", "lstm_bias", "offset", "running_mean"), zeros()),
    **dict.fromkeys(("scale", "running_var"), ones()),
    "slope": constant(0.25),
}


def _glorot_ignoring_stride(parameter: Parameter) -> Initializer:
    return glorot_uniform(fan_in=parameter.geometry.weights[0].columns)


def _glorot_over_all_gates(parameter: Parameter) -> Initializer:
    return glorot_uniform(fan_out=parameter.fan_out)


def _orthogonal_over_all_gates(parameter: Parameter) -> Initializer:
    """n orthogonal gates of gain 1/√n stack to a matrix with orthonormal columns.

    Unlike one draw of the whole, each gate keeps its values in any stored order, fused or not.
    """
    return orthogonal(gain=math.sqrt(1 / len(parameter.geometry.blocks)))


PRESETS: Mapping[str, Mapping[str, Choice]] = {
    "matlab": {
        **NEUTRAL,
        "dense": glorot_uniform(),
        "conv": _glorot_ignoring_stride,
        "attention": glorot_uniform(),
        "embedding": normal(std=0.01),
        "rnn_input": _glorot_over_all_gates,
        "recurrent": _orthogonal_over_all_gates,
        "lstm_bias": unit_forget_gate(),
    },
}
