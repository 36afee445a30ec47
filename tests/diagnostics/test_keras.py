"""Keras gives PyTorch's figures. `test_keras_backends.py` runs this on the other backends."""

import random

import keras
import numpy as np
import pytest
from keras import layers, ops

import initium
from diagnostics.twins import IMAGES, RECIPE, TOKENS, assert_like_torch
from initium.diagnostics import calibrate, signal


def images():
    x = start = keras.Input(IMAGES.shape[1:])
    x = layers.BatchNormalization(epsilon=1e-5, name="norm")(layers.Conv2D(8, 3, name="conv")(x))
    x = ops.mean(layers.Dropout(0.5)(ops.relu(x)), (1, 2))
    x = layers.Dense(8, "tanh", name="mid")(layers.Dense(8, "relu", name="up")(x))
    return keras.Model(start, layers.Dense(8, name="head")(x))


def tokens():
    start = keras.Input(TOKENS.shape[1:], dtype="int32")
    x = layers.Embedding(20, 8, name="embed")(start)
    x = x + layers.MultiHeadAttention(2, 4, dropout=0.5, name="attention")(x, x)
    x = layers.LSTM(8, return_sequences=True, name="memory")(x)
    return keras.Model(start, layers.TimeDistributed(layers.Dense(8), name="head")(x))


def state(model):
    own = [sorted(vars(layer).keys() & {"call"}) for layer in model.layers]
    activations = [getattr(layer, "activation", None) for layer in model.layers]
    values = [ops.convert_to_numpy(x).tolist() for x in model.variables]
    return own, activations, values, random.getstate()


@pytest.mark.parametrize("build", [images, tokens])
def test_same_figures_as_pytorch(build):
    assert_like_torch(build.__name__, initium.initialize(build(), RECIPE, seed=0, prefix=""))


def test_nothing_changes_even_after_an_error():
    model = images()
    before = state(model)
    assert signal(model, IMAGES, loss=ops.sum).ok
    with pytest.raises(ZeroDivisionError):
        signal(model, IMAGES, loss=lambda result: 1 / 0)
    assert state(model) == before


def test_a_fused_activation_is_calibrated_from_before():
    model = keras.Sequential([keras.Input((8,)), layers.Dense(8, "sigmoid")])
    x = 5 * IMAGES.reshape(16, -1)[:, :8]
    assert calibrate(model, x).ok
    assert (x @ model.get_weights()[0]).var() == pytest.approx(1, abs=1e-4)


def test_masks_and_several_inputs():
    words, extra = keras.Input((6,)), keras.Input((3,))
    x = layers.Dense(8, "relu")(layers.Embedding(20, 8, mask_zero=True)(words))
    x = layers.GlobalAveragePooling1D()(x)
    model = keras.Model([words, extra], layers.Dense(2)(layers.Concatenate()([x, extra])))
    batch = [TOKENS * (np.arange(6) < 3), np.ones((len(TOKENS), 3))]
    result = ops.convert_to_numpy(model([ops.convert_to_tensor(x) for x in batch]))
    report = signal(model, batch)
    assert report[0].input is None  # though Keras has made floats of the tokens
    assert report[-1].output == pytest.approx(np.sqrt((result**2).mean()), rel=1e-4)


def test_an_unbuilt_model_stays_so():
    model = keras.Sequential([layers.Dense(2)])
    with pytest.raises(ValueError, match="not built"):
        signal(model, IMAGES)
    assert not model.built
