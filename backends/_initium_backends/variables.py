"""The variables of Keras and Flax NNX: boxes around a framework's array, filled by assignment."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from _initium_backends.base import Backend, Target


def inspect(variable: Any, find: Callable[[str], Backend]) -> tuple[Backend, Target] | None:
    """The backend and the target of such a variable; None for anything else."""
    keras, nnx = sys.modules.get("keras"), sys.modules.get("flax.nnx")
    if keras and isinstance(variable, keras.Variable):
        backend, value, replace = find(keras.backend.backend()), variable.value, variable.assign
        device = backend.device_of(value)
        if backend.name == "jax" and _is_unplaced(value, device):
            device = None
    elif nnx and isinstance(variable, nnx.Variable):
        backend, value = find("jax"), variable.get_value()
        replace = functools.partial(variable.__setitem__, ...)
        if not hasattr(value, "__array__"):
            raise ValueError(f"array is an abstract variable, with no values to replace: {value}.")
        device = backend.device(backend.device_of(value))
    else:
        return None

    def assign(index: tuple[Any, ...], values: Any) -> None:
        if index and hasattr(value, "at"):  # JAX's, which may be traced
            sharding = sys.modules["jax"].typeof(value).sharding
            values = value.at[index].set(values, out_sharding=sharding)
        elif index:  # the other frameworks share no way to update a strided part
            whole = np.array(backend.to_numpy(value))
            whole[index] = backend.to_numpy(values)
            values = backend.from_numpy(whole, device)
        replace(values)

    return backend, Target(tuple(value.shape), value.dtype, device, assign=assign)


def _is_unplaced(value: Any, device: Any) -> bool:
    """Whether a JAX array is free to follow its operands, which naming its device would end."""
    jax = sys.modules["jax"]
    default = jax.config.jax_default_device or jax.local_devices()[0]
    return bool(device == default and not value.committed)
