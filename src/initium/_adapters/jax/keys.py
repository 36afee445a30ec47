"""JAX keys: the one that gives the portable weights, and what any key says about a draw."""

from typing import Any

import jax
import numpy as np

from _initium_backends.jax import BACKEND
from initium._kernels.threefry import unfold
from initium._spec import keys


def key(seed: int, name: str) -> jax.Array:
    """The JAX key that gives the weight called `name` the values that it has in every framework.

    >>> import initium, initium.jax
    >>> kernel = initium.jax.normal(0.02)(key(4, "w"), (3, 2))
    >>> w = initium.sample(initium.normal(std=0.02), (2, 3), layout="out in", seed=4, name="w")
    >>> bool((kernel == w.T).all())
    True
    """
    words = unfold(keys.seeded(keys.check_seed(seed), keys.check_name(name)))
    return jax.random.wrap_key_data(np.array(words, np.uint32), impl="threefry2x32")


def check_key(key: Any) -> jax.Array:
    """Refuse the other seeds that `sample` takes: None, above all, would not repeat."""
    if isinstance(key, np.ndarray) and key.dtype == np.uint32:
        key = jax.device_put(key)
    if isinstance(key, jax.Array) and (key.ndim or not isinstance(key.dtype, np.dtype)):
        return key
    raise TypeError(
        f"key must be a JAX key, got {key!r}. Make one with jax.random.key(seed), or with "
        "initium.jax.key(seed, name)."
    )


def committed_to(key: jax.Array) -> Any:
    """Where a concrete key pins the result, as it pins any JAX computation; else None."""
    if isinstance(key, jax.core.Tracer) or not key.committed:
        return None
    return BACKEND.replicated(key.sharding)
