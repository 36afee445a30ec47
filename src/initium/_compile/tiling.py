"""A strided box of memory, cut into tiles of about a thousand elements for the compiled loop.

Tables give each element's coordinates and address relative to its tile. So the loop runs at full
width whatever the strides, and however short the last axis is.
"""

import functools
import math
import struct
from typing import NamedTuple

import numpy as np

TILE = 1024
PADDING = 128  # a vector may read this far past a table's end
HEADER = ("tiles", "length", "last_length", "contiguous", "axes", "table", "batch")
AXIS = ("size", "stride", "step0", "step1", "step2")


class Axis(NamedTuple):
    size: int
    stride: int  # in bytes
    step: tuple[int, ...]  # of each coordinate


@functools.lru_cache(maxsize=1024)
def tiling(axes: tuple[Axis, ...], itemsize: int) -> bytes:
    """The header, the axes that enumerate the tiles, three coordinate tables and any addresses.

    The first of those axes is the one that tiles cut; its last tile has `last_length` elements.
    """
    outer = sorted((axis for axis in axes if axis.size > 1), key=lambda axis: abs(axis.stride))
    inner: list[Axis] = []
    length, contiguous = 1, True
    cut, last_length = Axis(1, 0, (0, 0, 0)), 0
    while outer and not last_length:
        adjacent = outer[0].stride == length * itemsize
        if contiguous and not adjacent and length >= 64:
            break  # short vector stores beat long scattered ones
        axis, contiguous = outer.pop(0), contiguous and adjacent
        count = axis.size
        if length * count > 2 * TILE:
            count = max(TILE // length, 1)
            steps = tuple(step * count for step in axis.step)
            cut = Axis(math.ceil(axis.size / count), axis.stride * count, steps)
            last_length = length * (axis.size - (cut.size - 1) * count)
        inner.append(axis._replace(size=count))
        length *= count

    table = np.zeros((4, 1), np.int64)
    for axis in inner:
        steps_and_stride = np.array([*axis.step, axis.stride])[:, None, None]
        table = (steps_and_stride * np.arange(axis.size)[:, None] + table[:, None]).reshape(4, -1)
    size = -(-length // 16) * 16 + PADDING
    coordinates = np.zeros((3, size), np.int32)
    coordinates[:, :length] = table[:3]  # wraps, as the counters do

    outer.insert(0, cut)
    tiles = math.prod(axis.size for axis in outer)
    # A thread claims up to 2 MB at once, so that it has a huge page to itself.
    batch = max(1, min(2**21 // (length * itemsize), tiles // 16))
    numbers = [tiles, length, last_length or length, contiguous, len(outer), size * 4, batch]
    numbers += [number for axis in outer for number in (axis.size, axis.stride, *axis.step)]
    addresses = b"" if contiguous else table[3].tobytes()
    return struct.pack(f"{len(numbers)}q", *numbers) + coordinates.tobytes() + addresses
