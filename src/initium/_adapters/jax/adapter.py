"""`Adapter`: a core initializer behind JAX's `init(key, shape, dtype, out_sharding)`."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec, Sharding

from initium._adapters.jax.keys import check_key, committed_to
from initium._adapters.jax.rules import Fixed, Rule, Shape, Translation
from initium._dispatch import sample
from initium._spec import arguments
from initium._spec.dtypes import DTYPES
from initium._spec.layout import Layout, LayoutLike, as_layout


@dataclass(frozen=True, repr=False)
class Adapter:
    """What the factories return. Unlike a closure it prints, pickles, hashes and compares."""

    call: str  # the expression that builds it
    rule: Rule
    dtype: Any = None
    layout: Layout | None = None
    factor: Any = field(default=None, compare=False)  # a tracer or an array; `call` tells which

    __name__ = "init"  # as JAX's closures have it; loggers and config libraries read it

    def __call__(
        self, key: Any, shape: Sequence[int], dtype: Any = ..., out_sharding: Any = None
    ) -> jax.Array:
        """A new array. `dtype` defaults to the factory's; None is JAX's default float."""
        try:
            shape = arguments.shape(shape)
        except TypeError:
            if not (self._is_constant() and _is_symbolic(shape)):
                raise
            known = [1 if jax.export.is_symbolic_dim(size) else size for size in shape]
            return jnp.broadcast_to(self(key, known, dtype), shape, out_sharding=out_sharding)
        dtype = _canonical(self.dtype if dtype is ... else dtype)
        init, layout = _translate(self.rule, shape, self.layout, dtype.kind == "c")
        if not isinstance(out_sharding, Sharding | PartitionSpec | None):
            raise TypeError(
                f"out_sharding must be a NamedSharding or a PartitionSpec, got {out_sharding!r}."
            )
        if self.factor is not None and jnp.iscomplexobj(self.factor) and dtype.kind != "c":
            raise TypeError(f"{self} gives complex values, which dtype {dtype} cannot hold.")
        if init.random:
            key = check_key(key)
            out_sharding = committed_to(key) if out_sharding is None else out_sharding
        direct = self.factor is None and dtype in _CORE_DTYPES
        drawn = dtype if direct else _wide(dtype)
        values = sample(
            init, shape, layout=layout, seed=key, backend="jax", dtype=drawn, device=out_sharding
        )
        if self.factor is not None:
            values = values * _aligned(jnp.asarray(self.factor, drawn), shape)
        return values if direct else values.astype(dtype)

    def _is_constant(self) -> bool:
        return isinstance(self.rule, Fixed) and self.rule.init.scheme == "constant"

    def __repr__(self) -> str:
        return self.call


def adapt(
    name: str, rule: Rule, dtype: Any, layout: LayoutLike | None, factor: Any, /, **shown: Any
) -> Adapter:
    """The result of the factory `name`, which was called with `shown`, `dtype` and `layout`."""
    if dtype is not None and dtype not in _WEAK_TYPES:
        dtype = jnp.dtype(dtype).name
    layout = as_layout(layout)
    shown |= {key: x for key, x in (("dtype", dtype), ("layout", layout)) if x is not None}
    listed = ", ".join(f"{key}={value!r}" for key, value in shown.items())
    return Adapter(f"initium.jax.{name}({listed})", rule, dtype, layout, factor)


_CORE_DTYPES = frozenset(map(jnp.dtype, DTYPES))
_WEAK_TYPES = frozenset((float, complex, int))  # their width follows `jax_enable_x64`


@functools.lru_cache(maxsize=1024)
def _translate(rule: Rule, shape: Shape, layout: Layout | None, is_complex: bool) -> Translation:
    return rule(shape, layout, is_complex)


def _aligned(factor: jax.Array, shape: Shape) -> jax.Array:
    """`factor` with the rank of `shape`. Broadcasting it would put a whole weight on one device."""
    if np.broadcast_shapes(factor.shape, shape) != shape:
        raise ValueError(f"A scale of shape {factor.shape} does not broadcast to {shape}.")
    return jax.lax.broadcast_to_rank(factor, len(shape))


def _is_symbolic(shape: Any) -> bool:
    """Whether `jax.export` leaves a size open, as it does the batch of a recurrent cell's carry."""
    return isinstance(shape, Sequence) and any(map(jax.export.is_symbolic_dim, shape))


def _canonical(dtype: Any) -> np.dtype[Any]:
    """The dtype that JAX gives for this request: without x64, the 32-bit one."""
    dtype = float if dtype is None else dtype
    result: np.dtype[Any] = jax.dtypes.canonicalize_dtype(dtype)
    if result != dtype and dtype not in _WEAK_TYPES:
        warnings.warn(
            f"dtype {jnp.dtype(dtype)} is switched off in JAX, so the result is {result}. "
            'To keep it, call jax.config.update("jax_enable_x64", True).',
            stacklevel=3,
        )
    return result


def _wide(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype to work in before the one cast to `dtype`."""
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int32)
