"""A small Keras network, trained for a few steps. Only the marked import differs from plain Keras.

Run it on any backend: KERAS_BACKEND=jax python examples/keras_dropin.py
"""

import keras
import numpy as np

from initium import keras as initializers  # was: from keras import initializers


def main() -> list[float]:
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Conv2D(
                8, 3, activation="relu", kernel_initializer=initializers.HeNormal()
            ),
            keras.layers.Flatten(),
            keras.layers.Dense(32, "tanh", kernel_initializer=initializers.Orthogonal()),
            keras.layers.Dense(
                1,
                kernel_initializer=initializers.GlorotUniform(),
                bias_initializer=initializers.Constant(0.1),
            ),
        ]
    )
    model.compile(keras.optimizers.Adam(3e-3), keras.losses.BinaryCrossentropy(from_logits=True))

    images = np.random.default_rng(0).normal(size=(128, 8, 8, 1)).astype("float32")
    top_is_brighter = images[:, :4].sum(axis=(1, 2)) > images[:, 4:].sum(axis=(1, 2))
    labels = top_is_brighter.astype("float32")
    losses: list[float] = model.fit(images, labels, epochs=5, verbose=0).history["loss"]
    print("loss by epoch:", *(f"{loss:.3f}" for loss in losses))
    return losses


if __name__ == "__main__":
    main()
