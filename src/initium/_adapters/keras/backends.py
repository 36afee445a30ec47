"""`sample` on each of Keras's backends, with the dtype and device that Keras would use."""

from collections.abc import Callable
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

    def sharded(self, draw: Callable[[Any], Any], layout: Any) -> Any:
        """`draw(device)`, for the layout of a distributed variable."""
        raise TypeError(f"layout={layout!r} in a call is a sharding, which needs the JAX backend.")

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

    def sharded(self, draw: Callable[[Any], Any], layout: Any) -> Any:
        """Keras calls under an explicit form of its mesh, which its own variables do not have."""
        import jax

        from _initium_backends.jax import BACKEND

        sharding = BACKEND.device(getattr(layout, "backend_layout", layout))  # of a TensorLayout
        with jax.sharding.use_abstract_mesh(sharding.mesh.abstract_mesh):
            return jax.device_put(draw(sharding), sharding)

    def is_symbolic(self, value: Any) -> bool:
        import jax

        return isinstance(value, jax.core.Tracer) or jax.export.is_symbolic_dim(value)


class _Torch(Backend):
    def key(self, state: Any) -> Any:
        return np.zeros(2, np.uint32) if state.is_meta else super().key(state)

    def sample(self, init: Initializer, shape: Any, dtype: str, **draw: Any) -> Any:
        like = keras.ops.empty((0,), dtype)  # Keras keeps a device scope of its own
        return sample(
            init, shape, backend="torch", dtype=like.dtype, **draw | {"device": like.device}
        )


_BACKENDS = {"tensorflow": _TensorFlow(), "jax": _Jax(), "torch": _Torch()}
_HOST = Backend()


def current() -> Backend:
    return _BACKENDS.get(keras.backend.backend(), _HOST)
