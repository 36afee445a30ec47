"""A strided box of device memory, shared out among the threads of a CUDA launch.

A thread computes a vector of lanes from the axis of least stride, and repeats that for a few turns
along one other axis. Its number is split over the axes only once. Neighbouring threads always
write neighbouring memory.
"""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from initium._compile.tiling import Axis
from initium._spec.dtypes import DType

WORDS = 500  # in a launch's table. Every driver takes 4 kB of arguments.
BLOCK = 128  # threads
WIDEST = 16  # bytes in one store
_TURNS = 32  # the most that a thread takes
_THREADS = 2**18  # enough to occupy the largest GPU, before any takes a second turn

# What a step changes: the bytes, the three coordinates, and the position along the lanes' axis.
MOVE = ("offset", "row", "column", "out", "along")
AXIS = ("size", *(f"axis.{name}" for name in MOVE))
HEADER = (
    *("key", "threads", "turns", "longer", "wide", "length"),
    *(f"{owner}.{name}" for owner in ("box", "lane", "turn") for name in MOVE),
)


class Record(NamedTuple):
    words: bytes  # all but the key: the header, the parameters and the axes
    threads: int


def lanes_of(dtype: DType) -> int:
    return min(WIDEST // dtype.itemsize, 8)


def record(
    axes: Sequence[Axis],
    start: Sequence[int],
    offset: int,
    arguments: bytes,
    dtype: DType,
    misalignment: int,
) -> Record:
    """The box begins `offset` bytes past an address that is `misalignment` modulo `WIDEST`."""
    inner, *outer = _merged(axes) or [Axis(1, 0, (0, 0, 0))]
    lanes, unit = lanes_of(dtype), (inner.stride, *inner.step, 1)
    vectors = -(-inner.size // lanes)
    edges = (misalignment + offset, inner.size * inner.stride, *(axis.stride for axis in outer))
    wide = inner.stride == dtype.itemsize and not any(x % (lanes * dtype.itemsize) for x in edges)
    # Without wide stores a thread's lanes lie far apart, so that each store of a warp is dense.
    lane, vector = (unit, _times(unit, lanes)) if wide else (_times(unit, vectors), unit)

    if outer:  # threads walk along the last axis, so it should be long
        outer.append(outer.pop(max(range(len(outer)), key=lambda i: outer[i].size)))
    moves = [(vectors, *vector), *((axis.size, axis.stride, *axis.step, 0) for axis in outer)]
    total, (walk, *step) = math.prod(move[0] for move in moves), moves[-1]
    leap = -(-walk // min(max(total // _THREADS, 1), _TURNS))
    threads = total // walk * leap

    header = [threads, *divmod(total, threads), wide, inner.size]
    header += [offset, *start, 0, *lane, *_times(step, leap)]
    listed = [number for move in moves for number in move]
    return Record(_packed(header) + arguments + _packed(listed), threads)


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    """By rising stride, with any axis that continues the one before it folded into that."""
    merged: list[Axis] = []
    for axis in sorted((axis for axis in axes if axis.size > 1), key=lambda a: abs(a.stride)):
        last = merged[-1] if merged else None
        if last and (axis.stride, *axis.step) == _times((last.stride, *last.step), last.size):
            merged[-1] = last._replace(size=last.size * axis.size)
        else:
            merged.append(axis)
    return merged


def _times(move: Sequence[int], count: int) -> tuple[int, ...]:
    return tuple(entry * count for entry in move)


def _packed(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)
