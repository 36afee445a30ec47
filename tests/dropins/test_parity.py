"""One seed and one name give the same bits through the three drop-ins."""

import keras
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import initium
from initium import jax as for_jax
from initium import keras as for_keras
from initium import torch as for_torch

NAMED = {"seed": 4, "name": "w"}
CORE = initium.truncated_normal(std=0.0371, mean=0.0113, cut=(-1, 3))

# For each scheme: the function of PyTorch, its arguments, JAX's initializer and Keras's.
SCHEMES = {
    "glorot_uniform": (
        for_torch.xavier_uniform_,
        (),
        for_jax.glorot_uniform(),
        for_keras.GlorotUniform(**NAMED),
    ),
    "he_uniform": (
        for_torch.kaiming_uniform_,
        (),
        for_jax.he_uniform(),
        for_keras.HeUniform(**NAMED),
    ),
    "untruncated_glorot_normal": (
        for_torch.xavier_normal_,
        (),
        for_jax.variance_scaling(1.0, "fan_avg", "normal"),
        for_keras.VarianceScaling(1.0, "fan_avg", "untruncated_normal", **NAMED),
    ),
    "normal": (
        for_torch.normal_,
        (0.0, 0.02),
        for_jax.normal(0.02),
        for_keras.RandomNormal(0.0, 0.02, **NAMED),
    ),
    "truncated_normal": (
        for_torch.trunc_normal_,
        (0.0, 0.02, -0.04, 0.04),
        for_jax.truncated_normal(0.02),
        for_keras.TruncatedNormal(0.0, 0.02, **NAMED),
    ),
    "uniform": (
        for_torch.uniform_,
        (0.0, 0.3),
        for_jax.uniform(0.3),
        for_keras.RandomUniform(0.0, 0.3, **NAMED),
    ),
    "orthogonal": (for_torch.orthogonal_, (), for_jax.orthogonal(), for_keras.Orthogonal(**NAMED)),
    "bridge": (for_torch.bridge(CORE), (), for_jax.bridge(CORE), for_keras.bridge(CORE, **NAMED)),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("shape", [(48, 20), (12, 5, 3, 2)], ids=["dense", "convolution"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_same_bits_in_each_frameworks_own_layout(scheme, shape, dtype):
    fill, arguments, jax_init, keras_init = SCHEMES[scheme]
    weight = fill(torch.empty(shape, dtype=getattr(torch, dtype)), *arguments, **NAMED)
    want = weight.permute(*range(2, len(shape)), 1, 0).float().numpy()
    assert want.std() > 0
    from_jax = jax_init(for_jax.key(4, "w"), want.shape, dtype)
    from_keras = keras.ops.convert_to_numpy(
        keras.ops.cast(keras_init(want.shape, dtype), "float32")
    )
    assert_array_equal(np.asarray(from_jax, np.float32).view(np.uint32), want.view(np.uint32))
    assert_array_equal(from_keras.view(np.uint32), want.view(np.uint32))
