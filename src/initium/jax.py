"""A drop-in for `jax.nn.initializers`: `from initium import jax as initializers`."""

from _initium_backends import naming_extras

with naming_extras():
    from jax.nn.initializers import Initializer

from initium._adapters.jax.basic import (
    bridge,
    constant,
    delta_orthogonal,
    normal,
    ones,
    ones_init,
    orthogonal,
    truncated_normal,
    uniform,
    zeros,
    zeros_init,
)
from initium._adapters.jax.keys import key
from initium._adapters.jax.scaling import (
    glorot_normal,
    glorot_uniform,
    he_normal,
    he_uniform,
    lecun_normal,
    lecun_uniform,
    variance_scaling,
)

xavier_normal, xavier_uniform = glorot_normal, glorot_uniform
kaiming_normal, kaiming_uniform = he_normal, he_uniform

__all__ = [
    "Initializer",
    "bridge",
    "constant",
    "delta_orthogonal",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "kaiming_normal",
    "kaiming_uniform",
    "key",
    "lecun_normal",
    "lecun_uniform",
    "normal",
    "ones",
    "ones_init",
    "orthogonal",
    "truncated_normal",
    "uniform",
    "variance_scaling",
    "xavier_normal",
    "xavier_uniform",
    "zeros",
    "zeros_init",
]
