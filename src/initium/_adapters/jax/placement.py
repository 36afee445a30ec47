"""Where an array of a JAX model is made: `device=`, and the partitioning that it declares."""

from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding, SingleDeviceSharding

from _initium_backends.jax import BACKEND


def requested(device: Any) -> Any:
    """`device=` as a sharding, or None."""
    if isinstance(device, Mesh):
        return NamedSharding(device, PartitionSpec())
    device = None if device is None else BACKEND.device(device)
    return SingleDeviceSharding(device) if isinstance(device, jax.Device) else device


def place(value: Any, declared: Any, wanted: Any) -> Any:
    """The sharding of the array that replaces `value`; None leaves it uncommitted.

    Args:
        declared: A `PartitionSpec` or a sharding from the framework's metadata, or None.
        wanted: From `requested`.

    Raises:
        ValueError: With the reason why the array cannot be made there.
    """
    if isinstance(value, jax.core.Tracer):
        own = jax.typeof(value).sharding
        own = own if any(own.spec) else None  # a type knows only of explicit axes
    elif isinstance(value, jax.Array):
        return value.sharding if value.committed else None
    else:
        own = getattr(value, "sharding", None)
    sharding = _chosen(own if _divides(own) or declared is None else declared, wanted, value.ndim)
    if isinstance(sharding, Sharding):
        sharding.shard_shape(value.shape)
    return sharding


def _divides(sharding: Any) -> bool:
    """Whether it says more than that the array is on some mesh."""
    return sharding is not None and any(getattr(sharding, "spec", [True]))


def _chosen(own: Any, wanted: Any, rank: int) -> Any:
    if wanted is not None and not isinstance(wanted, NamedSharding):
        return wanted
    if wanted is not None and not _divides(own):
        return wanted.update(spec=PartitionSpec(*wanted.spec[:rank]))
    if isinstance(own, NamedSharding) and not isinstance(own.mesh, Mesh):
        return BACKEND.device(own if wanted is None else wanted.update(spec=own.spec))
    if isinstance(own, PartitionSpec):
        if wanted is not None:
            return wanted.update(spec=own)
        own = None if jax.sharding.get_abstract_mesh().empty else own  # as in Flax's own `init`
    return BACKEND.device(own)
