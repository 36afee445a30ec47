"""Weight initializers with the same bits in NumPy, PyTorch, JAX and TensorFlow."""

from initium._dispatch import fill, sample
from initium._spec.basic import constant, normal, ones, truncated_normal, uniform, zeros
from initium._spec.custom import Draws, Fans, initializer
from initium._spec.describe import Description, describe
from initium._spec.initializer import Initializer, from_config
from initium._spec.keys import STREAM
from initium._spec.layout import Layout
from initium._spec.scaling import (
    fan_in_uniform,
    glorot_normal,
    glorot_uniform,
    he_normal,
    he_uniform,
    lecun_normal,
    lecun_uniform,
    variance_scaling,
)
from initium._spec.structured import (
    delta_orthogonal,
    identity,
    orthogonal,
    sparse,
    unit_forget_gate,
)

__version__ = "0.1.0"

xavier_normal, xavier_uniform = glorot_normal, glorot_uniform
kaiming_normal, kaiming_uniform = he_normal, he_uniform

__all__ = [
    "STREAM",
    "Description",
    "Draws",
    "Fans",
    "Initializer",
    "Layout",
    "constant",
    "delta_orthogonal",
    "describe",
    "fan_in_uniform",
    "fill",
    "from_config",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "identity",
    "initializer",
    "kaiming_normal",
    "kaiming_uniform",
    "lecun_normal",
    "lecun_uniform",
    "normal",
    "ones",
    "orthogonal",
    "sample",
    "sparse",
    "truncated_normal",
    "uniform",
    "unit_forget_gate",
    "variance_scaling",
    "xavier_normal",
    "xavier_uniform",
    "zeros",
]
