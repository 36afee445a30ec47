"""Run compiled kernels over boxes of host memory."""

import ctypes
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from initium._compile import threads
from initium._compile.jit import compiled
from initium._compile.tiling import Axis, tiling
from initium._spec.dtypes import DType


class Job(NamedTuple):
    """One box, ready to be written at any address with any key."""

    function: Any
    offset: int
    tiling: bytes
    arguments: bytes
    part: int  # which key it takes
    size: int


def job(
    kernel: Callable[..., Any],
    values: Sequence[Any],
    dtype: DType,
    axes: tuple[Axis, ...],
    start: Sequence[int],
    offset: int = 0,
    part: int = 0,
) -> Job:
    """`values` are the kernel's parameters as NumPy scalars, and `start` the first coordinates."""
    function = compiled(kernel, tuple([value.dtype.char for value in values]), dtype)
    arguments = struct.pack("3q", *start) + b"".join([v.tobytes().ljust(8) for v in values])
    size = math.prod([axis.size for axis in axes])
    return Job(function, offset, tiling(axes, dtype.itemsize), arguments, part, size)


def run(jobs: Sequence[Job], address: int, keys: Sequence[int], most_threads: int) -> None:
    if len(jobs) == 1 and jobs[0].size < 2 * threads.GRAIN:  # here every microsecond shows
        function, offset, tiles, arguments, part, _ = jobs[0]
        function(address + offset, tiles, arguments, keys[part], ctypes.byref(ctypes.c_int64()))
        return
    counters = (ctypes.c_int64 * len(jobs))()

    def work() -> None:
        counter = ctypes.addressof(counters)
        for function, offset, tiles, arguments, part, _ in jobs:
            function(address + offset, tiles, arguments, keys[part], counter)
            counter += 8

    # Threads take turns at the GIL between jobs, so many small ones are faster on one thread.
    size = sum([job.size for job in jobs])
    threads.share(work, min(most_threads, size // threads.GRAIN) if size >> 13 >= len(jobs) else 1)
