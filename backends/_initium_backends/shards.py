"""How a backend describes an array of which this process holds only a part."""

from collections.abc import Callable
from typing import Any, NamedTuple

from _initium_backends.base import Backend, Shape, Target

Held = tuple[tuple[range, ...], ...]  # for each axis, the stretches that a shard stores in a row
Draw = Callable[[tuple[range, ...], Any], Any]  # the array of a box, on a single device


class Sharded(NamedTuple):
    """An array spread over processes, each of which overwrites its own shard."""

    shape: Shape  # of the whole
    dtype: Any
    device: Any
    agree: Callable[[int], int]  # turns each process's key into a common one; all must call it
    shard: tuple[Any, Target, Held] | None = None  # None where this process has no part in it


class Spreading(Backend):
    """A backend whose `device` may be a sharding, over the devices of one process or of several."""

    def agreed(self, key: int, device: Any) -> int:
        """One 64-bit key for all processes with a part in `device`. Each must call this."""
        raise NotImplementedError

    def replicated(self, device: Any) -> Any:
        """The same devices, each with the whole array."""
        raise NotImplementedError

    def shards_on_host(self, device: Any) -> bool:
        """Whether `device` is a sharding whose shards can be made in host memory right now."""
        raise NotImplementedError

    def assemble(self, draw: Draw, shape: Shape, dtype: str, device: Any) -> Any:
        """The array made of this process's shards."""
        raise NotImplementedError
