"""How a backend describes an array of which this process holds only a part."""

from collections.abc import Callable
from typing import Any, NamedTuple

from _initium_backends.base import Shape, Target

Held = tuple[tuple[range, ...], ...]  # for each axis, the stretches that a shard stores in a row


class Sharded(NamedTuple):
    """An array spread over processes, each of which overwrites its own shard."""

    shape: Shape  # of the whole
    dtype: Any
    device: Any
    agree: Callable[[int], int]  # turns each process's key into a common one; all must call it
    shard: tuple[Any, Target, Held] | None = None  # None where this process has no part in it
