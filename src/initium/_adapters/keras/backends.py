"""`sample` on each of Keras's backends, with the dtype and device that Keras would use."""

from typing import Any

import keras
import numpy as np

from initium._dispatch import sample
from initium._spec.initializer import Initializer


class Backend:
    """A backend whose tensors live on the host: NumPy or OpenVINO."""

    def key(self, state: Any) -> Any:
        """The state of a `SeedGenerator`, as a `seed=` that gives equal bits on every backend."""
        return keras.ops.convert_to_numpy(state).astype(np.uint32)

    def sample(self, init: Initializer, shape: Any, dtype: str, **draw: Any) -> Any:
        return keras.ops.convert_to_tensor(sample(init, shape, dtype=dtype, **draw), dtype)

    def is_symbolic(self, value: Any) -> bool:
        """Whether a size or a number is known only when a compiled function runs."""
        return False


class _TensorFlow(Backend):
    def key(self, state: Any) -> Any:
        return keras.ops.cast(state, "int32")

    def sample(self, init: Initializer, shape: Any, dtype: str, **draw: Any) -> Any:
        return sample(init, shape, backend="tensorflow", dtype=dtype, **draw)

    def is_symbolic(self, value: Any) -> bool:
        import tensorflow as tf

        return bool(tf.is_symbolic_tensor(value))


class _Jax(Backend):
    def key(self, state: Any) -> Any:
        return state

    def sample(self, init: Initializer, shape: Any, dtype: str, **draw: Any) -> Any:
        import jax

        dtype = jax.dtypes.canonicalize_dtype(dtype)  # without x64, Keras's float64 is float32
        return sample(init, shape, backend="jax", dtype=dtype, **draw)

    def is_symbolic(self, value: Any) -> bool:
        import jax

        return isinstance(value, jax.core.Tracer) or jax.export.is_symbolic_dim(value)


class _Torch(Backend):
    def key(self, state: Any) -> Any:
        return np.zeros(2, np.uint32) if state.is_meta else super().key(state)

    def sample(self, init: Initializer, shape: Any, dtype: str, **draw: Any) -> Any:
        like = keras.ops.empty((0,), dtype)  # Keras keeps a device scope of its own
        return sample(init, shape, backend="torch", dtype=like.dtype, device=like.device, **draw)


_BACKENDS = {"tensorflow": _TensorFlow(), "jax": _Jax(), "torch": _Torch()}
_HOST = Backend()


def current() -> Backend:
    return _BACKENDS.get(keras.backend.backend(), _HOST)
