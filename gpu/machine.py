"""The GPU, or in a dry run the CPU behind the tests' emulated driver."""

import contextlib
import importlib.metadata
import os
import time
from unittest import mock

import torch

from _initium_backends import cuda as driver

DRY = os.environ["GPU_DRY_RUN"] == "1"
DEVICE = "cpu" if DRY else "cuda"
RUNTIME = torch.get_device_module(DEVICE)

if DRY:
    from emulator import emulated

    _EMULATION = emulated()
    _EMULATION.__enter__()


def describe():
    """Fail at once if there is no GPU, or if a dependency is missing."""
    print("A DRY RUN: no figure means anything." if DRY else torch.cuda.get_device_name())
    names = "torch", "jax", "numpy", "llvmlite", "ml_dtypes", "array-api-compat"
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in names))


def sized(real, dry):
    return dry if DRY else real


def launches():
    """A context in which the driver's launches are counted."""
    return mock.patch.object(driver, "launch", wraps=driver.launch)


def eagerly():
    return mock.patch.dict(os.environ, INITIUM_FUSED_CUDA="0")


@contextlib.contextmanager
def held_up():
    """Keep the current stream busy for a second or more, and fail if the body waits for it."""
    if DRY:
        yield
        return
    torch.cuda._sleep(4 * 10**9)  # private: spins for that many cycles
    busy = torch.cuda.current_stream().record_event()
    yield
    assert not busy.query(), "the host waited for the device"


def scratch(function):
    """The bytes that `function` allocates at its peak."""
    if DRY:
        function()
        return 0
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    function()
    return torch.cuda.max_memory_allocated() - before


def by_clock(function, count=1):
    """Seconds for each of `count` calls. JAX has a stream of its own, which events cannot see."""
    RUNTIME.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        result = function()
    getattr(result, "block_until_ready", RUNTIME.synchronize)()
    return (time.perf_counter() - start) / count


def by_events(function, count):
    """Seconds for each of `count` calls in a row, so a slow host counts as well."""
    if DRY:
        return by_clock(function, count)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(count):
        function()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / count


def best(function, timer=by_events):
    """The least of three rounds of about 30 ms, after a call that is not timed."""
    timer(function, 1)
    once = timer(function, 1)
    if DRY or once > 0.5:
        return once
    return min(timer(function, max(1, min(int(0.03 / once), 200))) for _ in range(3))
