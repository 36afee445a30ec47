"""JAX's shardings, outside a trace: one process's shards, and one key for several processes."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

from _initium_backends.base import Shape
from _initium_backends.shards import Draw


def assemble(draw: Draw, shape: Shape, dtype: Any, sharding: Any) -> Any:
    """Draw each distinct shard once. Its replicas are copies."""
    drawn: dict[tuple[range, ...], Any] = {}
    shards = []
    for device, index in sharding.addressable_devices_indices_map(shape).items():
        box = tuple(range(size)[cut] for size, cut in zip(shape, index, strict=True))
        place = SingleDeviceSharding(device, memory_kind=sharding.memory_kind)
        if box in drawn:
            shards.append(jax.device_put(drawn[box], place))
        else:
            shards.append(drawn.setdefault(box, draw(box, place)))
    return jax.make_array_from_single_device_arrays(shape, sharding, shards, dtype=dtype)


def agreed(key: int, sharding: Any) -> int:
    """The key of the first process in `sharding`. `multihost_utils` would wait for all others."""
    if sharding.is_fully_addressable or not sharding.addressable_devices:
        return key
    devices = sorted(sharding.device_set, key=lambda device: (device.process_index, device.id))
    mesh, words = Mesh(np.array(devices), "devices"), np.array([[key]], "<u8").view("<u4")
    with jax.set_mesh(mesh):
        apart = NamedSharding(mesh, PartitionSpec("devices"))
        keys = jax.make_array_from_callback((len(devices), 2), apart, lambda _: words)
        first = jax.jit(_first, out_shardings=PartitionSpec())(keys)
    return int(np.asarray(first).view("<u8")[0])


def _first(keys: Any) -> Any:
    return keys[0]
