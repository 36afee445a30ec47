"""Keras's three kinds of seed, as the two words of a key."""

from typing import Any

import keras
import numpy as np

from initium._adapters.keras import backends


class Picked(int):
    """The seed that an unseeded initializer picked, with a count of the weights that it has made.

    `EinsumDense` draws from a copy of its initializer, to which it passes the original's `seed`.
    So the count lives on the seed, where both can advance it.
    """

    count = 0


def words(seed: Any) -> Any:
    """The key of the next weight. A generator or a picked seed moves on, and an integer repeats."""
    if isinstance(seed, keras.random.SeedGenerator):
        return backends.current().key(seed.next())
    if not isinstance(seed, Picked):
        return np.array([seed % 2**32, (seed >> 32) % 2**32], np.uint32)
    key = np.array([seed, seed.count], np.uint32)
    seed.count += not is_rehearsal()
    return key


def agreed(key: Any, sharding: Any) -> Any:
    """The first process's key: under `jax.distributed`, each picks a seed of its own."""
    from _initium_backends.jax import BACKEND

    bits = BACKEND.agreed(int.from_bytes(key.tobytes()), sharding)
    return np.frombuffer(bits.to_bytes(8), key.dtype)


def is_rehearsal() -> bool:
    """Whether Keras will discard this call's result, and ask again for the variable's value.

    It traces a model for its shapes in a `StatelessScope`. Tracing alone does not tell: a variable
    that is created in a `tf.function` takes its value from the one traced call.
    """
    from keras.src.backend.common.stateless_scope import in_stateless_scope  # private

    return bool(in_stateless_scope())
