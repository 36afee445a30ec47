"""What only Keras on JAX has. `test_keras_backends.py` runs this file."""

import flax.linen as nn
import keras
import numpy as np
import pytest
from keras import distribution, layers

import initium


def model():
    return keras.Sequential([keras.Input((3, 8)), layers.GRU(8), layers.Dense(4, name="head")])


@pytest.mark.parametrize("only", [None, "*.r.*"])
def test_variables_keep_their_sharding(only):
    mesh = distribution.DeviceMesh((2, 2), ("data", "model"))
    layouts = distribution.LayoutMap(mesh)
    layouts[".*kernel"], layouts[".*head/bias"] = ("data", "model"), ("model",)
    with distribution.ModelParallel(layout_map=layouts, batch_dim_name="data").scope():
        sharded = model()
    plain, before = model(), [weight.value.sharding for weight in sharded.weights]
    assert not before[0].is_fully_replicated
    plain.set_weights(sharded.get_weights())
    for one in (sharded, plain):
        keras.utils.set_random_seed(0)
        initium.initialize(one, "torch", only=only, prefix="")
    for weight, sharding, expected in zip(sharded.weights, before, plain.weights, strict=True):
        assert weight.value.sharding.is_equivalent_to(sharding, weight.ndim)
        np.testing.assert_array_equal(weight, expected)


def test_variables_stay_free_to_follow_sharded_inputs():
    assert not any(w.value.committed for w in initium.initialize(model(), "keras").weights)


def test_a_flax_layer_needs_rules():
    layer = layers.FlaxLayer(nn.Dense(2))
    with pytest.raises(ValueError, match="not built"):
        initium.initialize(layer, "keras")
    layer.build((None, 3))
    with pytest.raises(ValueError, match=r'"params\.params\.kernel" has no initializer'):
        initium.initialize(layer, "keras")
    initium.initialize(layer, "keras", rules={"params.*": initium.ones()})
    assert layer(np.ones((1, 3))).tolist() == [[4, 4]]
