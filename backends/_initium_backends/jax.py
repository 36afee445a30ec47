"""JAX."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import (
    AbstractMesh,
    AxisType,
    NamedSharding,
    PartitionSpec,
    Sharding,
    SingleDeviceSharding,
)

from _initium_backends import jax_shards
from _initium_backends.base import Program, Shape, Target, kept_on_program, unknown_device
from _initium_backends.memory import numpy_dtype
from _initium_backends.shards import Draw, Spreading


class _Namespace:
    """`jax.numpy`, with the attributes that kernels look for."""

    def __init__(self) -> None:
        self.traced = True
        self.bitcast = jax.lax.bitcast_convert_type
        self.make_complex = lambda a, b: jax.lax.complex(*jnp.broadcast_arrays(a, b))

    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name)


class Jax(Spreading):
    name = "jax"
    fuses = True

    def owns(self, array: Any) -> bool:
        return isinstance(array, jax.Array)

    def dtype(self, name: str) -> Any:
        dtype = numpy_dtype(name)
        if dtype.itemsize > 4 and jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(
                f"dtype {name} is switched off in JAX. "
                'Call jax.config.update("jax_enable_x64", True).'
            )
        return dtype

    def device(self, device: Any) -> Any:
        if device is None:
            meshless = jax.sharding.get_abstract_mesh().empty or self.tracing()
            return None if meshless else self._on_current_mesh(PartitionSpec())
        if isinstance(device, PartitionSpec):
            return self._on_current_mesh(device)
        if _is_abstract(device) and not self.tracing():
            return self._on_current_mesh(device.spec)
        if isinstance(device, jax.Device | Sharding):
            return device
        try:
            platform, _, index = device.strip().lower().partition(":")
            return dict(enumerate(jax.local_devices(backend=platform)))[int(index or 0)]
        except (RuntimeError, KeyError, ValueError, AttributeError):
            raise unknown_device(device, f"JAX has {self.devices()}.") from None

    def _on_current_mesh(self, spec: Any) -> Any:
        mesh = jax.sharding.get_abstract_mesh() if self.tracing() else jax.sharding.get_mesh()
        if mesh.empty:
            raise ValueError(
                f"The sharding {spec} names no devices. Enter a mesh with jax.set_mesh, or pass "
                "a NamedSharding over a Mesh."
            )
        return NamedSharding(mesh, spec)

    def devices(self) -> list[Any]:
        return list(dict.fromkeys([*jax.local_devices(backend="cpu"), *jax.local_devices()]))

    def has_float64(self, device: Any) -> bool:
        return _platform(device) != "tpu"

    def tracing(self) -> bool:
        return not jax._src.core.trace_state_clean()  # private: nothing public tells

    def compilers(self, device: Any) -> dict[str, Callable[..., Any]]:
        return {"jax.jit": functools.partial(jax.jit, out_shardings=_sharding(device))}

    def enabling(self, dtype: str) -> Any:
        off = jax.dtypes.canonicalize_dtype(dtype) != jnp.dtype(dtype)
        return jax.enable_x64(True) if off else super().enabling(dtype)

    def key(self, seed: Any) -> Any:
        if not isinstance(seed, jax.Array):
            return None
        typed = not isinstance(seed.dtype, np.dtype)
        traced = isinstance(seed, jax.core.Tracer)
        if not typed and seed.ndim == 0 and not traced:
            return None
        words = seed if not typed else jax.random.key_data(seed) if traced else _key_words(seed)
        if words.dtype != np.uint32 or words.ndim != 1 or words.shape[0] not in (1, 2, 4):
            raise TypeError(
                f"seed must be a single JAX key, got {seed.dtype}{list(seed.shape)}. Make one with "
                "jax.random.key, and use jax.vmap for several."
            )
        if isinstance(words, jax.core.Tracer):
            return jax.lax.bitcast_convert_type(words, jnp.int32)
        return np.asarray(words)

    def on_host(self, device: Any) -> bool:
        if self.tracing() or _platform(device) != "cpu":
            return False
        sharded = isinstance(device, Sharding)
        return not sharded or bool(device.is_fully_replicated and device.is_fully_addressable)

    def replicated(self, device: Any) -> Any:
        named = isinstance(device, NamedSharding)
        return NamedSharding(device.mesh, PartitionSpec()) if named else device

    def shards_on_host(self, device: Any) -> bool:
        return not (self.tracing() or self.on_host(device)) and _platform(device) == "cpu"

    def assemble(self, draw: Draw, shape: Shape, dtype: str, device: Any) -> Any:
        return jax_shards.assemble(draw, shape, self.dtype(dtype), device)

    def agreed(self, key: int, device: Any) -> int:
        return key if self.tracing() else jax_shards.agreed(key, _sharding(device))

    def adopt(self, buffer: Any, device: Any) -> Any:
        if device is None:
            return _adopt_uncommitted(buffer)
        return jax.device_put(buffer, device, may_alias=True)

    def run(self, program: Program, words: Any, bits: Any, device: Any, *, float64: bool) -> Any:
        return _compiled(program, _sharding(device), float64)(words, bits)

    def from_host(
        self, make: Callable[[Any], Any], words: Any, shape: Shape, dtype: str, device: Any
    ) -> Any:
        if not self.tracing():
            return self.from_numpy(make(words), device)
        result = jax.ShapeDtypeStruct(shape, self.dtype(dtype))
        values = jax.pure_callback(make, result, words, vmap_method="sequential")
        return self.from_numpy(values, device)

    def from_numpy(self, array: np.ndarray[Any, Any], device: Any) -> Any:
        if not isinstance(array, jax.Array):
            array = np.array(array)  # JAX may alias what it is given
        if self.tracing():
            return _compiled(_unchanged, _sharding(device), False)(array, None)
        return jax.device_put(array, device)

    def empty(self, shape: Shape, dtype: str, device: Any) -> Any:
        return self.from_numpy(np.empty(shape, self.dtype(dtype)), device)

    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        return np.asarray(array)

    def inspect(self, array: Any) -> Target:
        raise TypeError('array is a JAX array, which is immutable. Use sample(..., backend="jax").')


def _key_words(key: Any) -> Any:
    """`key_data` of a concrete key. Private: the public call is a third of a small draw's work."""
    return key._base_array


def _adopt_uncommitted(buffer: Any) -> Any:
    """`device_put(buffer, may_alias=True)`. Private: the public call is another third."""
    pxla = jax._src.interpreters.pxla
    device = pxla.get_default_device()
    aval, sharding = _placement(buffer.shape, buffer.dtype, device)
    return pxla.batched_device_put(aval, sharding, [buffer], [device], committed=False)


@functools.lru_cache(maxsize=1024)
def _placement(shape: Shape, dtype: Any, device: Any) -> tuple[Any, Any]:
    return jax.core.ShapedArray(shape, dtype), _sharding(device)


def _is_abstract(device: Any) -> bool:
    return isinstance(device, NamedSharding) and isinstance(device.mesh, AbstractMesh)


_default_platform = functools.cache(jax.default_backend)


def _platform(device: Any) -> str:
    if isinstance(device, Sharding):
        device = None if _is_abstract(device) else next(iter(device.device_set))
    device = device or jax.config.jax_default_device or _default_platform()
    return str(getattr(device, "platform", device))


def _sharding(device: Any) -> Any:
    return SingleDeviceSharding(device) if isinstance(device, jax.Device) else device


def _unchanged(xp: Any, device: Any, array: Any, bits: None) -> Any:
    """The program that only places an array. In a trace, `device_put` does not always do so."""
    return array


@kept_on_program
def _compiled(program: Program, sharding: Any, float64: bool) -> Any:
    def draw(words: Any, bits: Any) -> Any:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return program(BACKEND.xp, None, words, bits)

    function = draw
    if float64:
        # Batching would trace the body again, outside the scope that enables float64.
        function = jax.custom_batching.sequential_vmap(jax.enable_x64(True)(draw))
    if isinstance(sharding, NamedSharding) and AxisType.Explicit in sharding.mesh.axis_types:
        # Let the compiler carry the result's sharding back to the counters.
        def explicit(words: Any, bits: Any) -> Any:
            with jax.sharding.use_abstract_mesh(sharding.mesh.abstract_mesh):
                return jax.sharding.auto_axes(function, out_sharding=sharding.spec)(words, bits)

        return jax.jit(explicit, out_shardings=None if _is_abstract(sharding) else sharding)
    if _is_abstract(sharding):  # as `out_shardings` it would lose the names of its axes
        return jax.jit(lambda *args: jax.lax.with_sharding_constraint(function(*args), sharding))
    return jax.jit(function, out_shardings=sharding)


BACKEND = Jax(_Namespace())
