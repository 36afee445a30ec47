"""Weights that are spread over devices: each shard is a region, and is drawn on its own."""

from collections.abc import Callable

from _initium_backends import Backend, Sharded
from initium import _routes
from initium._kernels.ops import Array
from initium._plans import Plan
from initium._seeds import Keys
from initium._spec.region import Region

Planner = Callable[[Region], Plan]  # the plan of any region of one weight


def agreed(keys: Keys, target: Sharded) -> Keys:
    """The keys of the first process. Those of the parts differ by the same salts everywhere."""
    first = keys.bits[0] if keys.bits else 0
    change = first ^ target.agree(first)
    return Keys([bits ^ change for bits in keys.bits])


def write(
    plan: Plan,
    planner: Planner,
    keys: Keys,
    backend: Backend,
    array: Array,
    target: Sharded,
    *,
    in_place: bool,
) -> None:
    """Write this process's share of `plan`.

    `array` is the whole weight if `in_place`, and otherwise only the plan's region of it.
    """
    if target.shard is None:
        return
    shard, local, held = target.shard
    written = plan.region if in_place else Region(tuple(map(range, target.shape)))
    backend.before_write(array)
    for box, place in written.overlaps(held):
        if local.memory is not None:
            local.memory.check_disjoint(local.shape, plan.dtype.itemsize)
        part = planner(box if in_place else plan.region.take(box.ranges))
        _routes.write(part, keys, backend, shard, local, place)
