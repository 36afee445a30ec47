"""Under Keras on TensorFlow, a forward pass may draw from TensorFlow's own generators."""

import keras
import pytest
import tensorflow as tf

from diagnostics.twins import IMAGES
from initium.diagnostics import calibrate, signal

DRAWS = {
    "unseeded": lambda: tf.random.normal(()),
    "seeded": lambda: tf.random.normal((), seed=1),
    "generator": lambda: tf.random.get_global_generator().normal(()),
    "keras": lambda: keras.random.normal(()),
}


@pytest.mark.parametrize("call", [signal, calibrate])
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_later_draws_are_the_same(draw, call):
    noise = keras.layers.Lambda(lambda x: x + draw(), output_shape=lambda shape: shape)
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), noise, keras.layers.Dense(2)])

    def draw_after(work):
        keras.utils.set_random_seed(0)
        tf.random.get_global_generator().reset_from_seed(0)
        work()
        return float(draw())

    assert draw_after(lambda: call(model, IMAGES)) == draw_after(lambda: None)
