"""What the readers of NNX, linen and Equinox have in common."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeVar

import jax
import numpy as np

from _initium_backends.jax import BACKEND
from initium._adapters.jax import keys, placement
from initium._models.naming import join
from initium._models.readers import Reader, Request
from initium._spec.keys import salt

T = TypeVar("T")


class JaxReader(Reader):
    backend = BACKEND
    _seed: Any = 0

    def __init__(self, model: Any, request: Request) -> None:
        self.model = model
        self.request = request._replace(device=placement.requested(request.device))

    def seed(self, seed: Any) -> Any:
        if not isinstance(seed, Integral | jax.Array) and jax.process_count() > 1:
            raise ValueError(
                f"seed={seed!r} would give each of the {jax.process_count()} processes other "
                "weights. Pass the same integer or JAX key in all of them."
            )
        self._seed = super().seed(seed)
        return self._seed

    def random_state(self, like: Any, name: str) -> Any:
        """What replaces an abstract key, or the abstract count of its uses."""
        if isinstance(like.dtype, np.dtype):
            value = np.zeros(like.shape, like.dtype)
        else:
            blank = jax.numpy.zeros(like.shape, like.dtype)  # `key_impl` takes no abstract key
            words = jax.random.bits(self._key(name), jax.random.key_data(blank).shape, np.uint32)
            value = jax.random.wrap_key_data(words, impl=jax.random.key_impl(blank))
        return BACKEND.from_numpy(value, BACKEND.replicated(BACKEND.device(self.request.device)))

    def _key(self, name: str) -> Any:
        name = join(self.request.prefix or "", name)
        if BACKEND.key(self._seed) is None:
            return keys.key(self._seed, name)
        high, low = divmod(salt(name), 2**32)
        return jax.random.fold_in(jax.random.fold_in(self._seed, high), low)


def entries(tree: Any) -> list[tuple[Any, Any]]:
    """The keys and values directly in a node of a pytree."""
    found, _ = jax.tree.flatten_with_path(tree, is_leaf=lambda value: value is not tree)
    return [(plain(path[0]), value) for path, value in found if path]


def plain(key: Any) -> Any:
    """The attribute, index or key in a step of a pytree's path."""
    return getattr(key, key.__match_args__[0])


def nearest(table: Mapping[Any, T], layer: Any) -> T | None:
    """The entry of the layer's nearest class."""
    return next((table[kind] for kind in type(layer).__mro__ if kind in table), None)
