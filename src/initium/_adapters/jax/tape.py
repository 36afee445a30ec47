"""Values and gradients of JAX, by callbacks that reach into `scan`, `jit` and `remat`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from initium._diagnostics.probes import Tape
from initium._models.logical import Values

_RUN = jax.make_user_context()  # a cached trace would hold the callbacks of another run, or none


class JaxTape(Tape):
    """Every tapped value depends on one number, whose gradient draws all others."""

    def holds(self, value: Any) -> bool:
        return isinstance(value, jax.Array) and bool(jnp.issubdtype(value.dtype, jnp.floating))

    def look(self, function: Callable[..., None], *values: Any) -> None:
        jax.debug.callback(lambda *known: function(*map(np.asarray, known)), *values, ordered=True)

    def replace(self, function: Callable[[Values], Values], value: Any) -> Any:
        if not isinstance(value, jax.core.Tracer):
            return jax.device_put(function(np.asarray(value)), value.sharding)
        like = jax.ShapeDtypeStruct(value.shape, value.dtype)
        # `remat` refuses a callback that declares its effects.
        return jax.pure_callback(
            lambda known: function(np.asarray(known)), like, value, vmap_method="sequential"
        )

    def tap(self, function: Callable[[Values], None], value: Any) -> Any:
        def backward(_: None, gradient: Any) -> tuple[Any, None]:
            self.look(function, gradient)
            return gradient, None

        same = jax.custom_vjp(lambda value, zero: value)
        same.defvjp(lambda value, zero: (value, None), backward)
        return same(value, self._zero)

    def evaluate(self, run: Callable[[], Any]) -> None:
        with _RUN(object()):
            jax.block_until_ready(run())

    def differentiate(self, run: Callable[[], list[Any]], seed: Callable[[Any], Values]) -> None:
        def forward(zero: Any) -> list[Any]:
            self._zero = zero
            return run()

        with _RUN(object()):
            results, backward = jax.vjp(forward, 0.0)
            jax.effects_barrier()
            backward([jnp.asarray(seed(result.shape), result.dtype) for result in results])
        jax.effects_barrier()


TAPE = JaxTape
