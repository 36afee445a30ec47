"""Weights that are spread over devices: each shard is a region, and is drawn on its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

import _initium_backends as backends
from _initium_backends import Backend, Sharded, Spreading, Target
from initium import _routes
from initium._kernels.ops import Array
from initium._plans import Plan
from initium._seeds import Keys, is_value
from initium._spec.region import Region

Planner = Callable[[Region], Plan]  # the plan of any region of one weight


def agreed(plan: Plan, keys: Keys, seed: Any, agree: Callable[[int], int]) -> Keys:
    """The first process's keys, if they came from a generator, which may differ among processes.

    One key will do, as the parts' salts are the same.
    """
    if not plan.init.random or not plan.size or is_value(seed):
        return keys
    change = keys.bits[0] ^ agree(keys.bits[0])
    return keys._replace(bits=[bits ^ change for bits in keys.bits])


def create(
    plan: Plan, planner: Planner, keys: Keys, seed: Any, backend: Spreading, device: Any
) -> Array:
    """A new array on what may be a sharding. On the host, nothing is compiled for its shape."""
    keys = agreed(plan, keys, seed, lambda key: backend.agreed(key, device))
    if keys.words is not None or not plan.size or not backend.shards_on_host(device):
        return _routes.create(plan, keys, backend, device)
    whole = None if plan.divisible else _routes.create(plan, keys, backends.find("numpy"), None)

    def draw(box: tuple[range, ...], place: Any) -> Array:
        if whole is None:
            return _routes.create(planner(plan.region.take(box)), keys, backend, place)
        return backend.from_numpy(np.asarray(whole[Region(box).subscript]), place)

    return backend.assemble(draw, plan.shape, plan.dtype.name, device)


def assign(
    plan: Plan,
    planner: Planner,
    keys: Keys,
    seed: Any,
    backend: Spreading,
    target: Target,
    place: Region | None,
) -> None:
    """Overwrite a variable, or the region `place` of it, which its sharding need not divide."""
    assert target.assign is not None
    device = target.device if place is None else backend.replicated(target.device)
    if plan.size:
        values = create(plan, planner, keys, seed, backend, device)
        target.assign(() if place is None else place.subscript, values)


def write(
    plan: Plan,
    planner: Planner,
    keys: Keys,
    backend: Backend,
    array: Array,
    target: Sharded,
    place: Region | None,
) -> None:
    """Overwrite this process's share of `array`, or of the region `place` of it."""
    if target.shard is None:
        return
    shard, local, held = target.shard
    boxes = list((place or Region(tuple(map(range, target.shape)))).overlaps(held))
    if boxes and local.memory is not None:
        local.memory.check_disjoint(local.shape, plan.dtype.itemsize)
    parts = [planner(box if place else plan.region.take(box.ranges)) for box, _ in boxes]
    backend.before_write(array)
    for part, (_, stored) in zip(parts, boxes, strict=True):
        _routes.write(part, keys, backend, shard, local, stored)
