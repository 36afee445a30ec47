"""The ways in which a plan becomes values: compiled for the host or CUDA, fused, or eager."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

import _initium_backends as backends
from _initium_backends import Backend, Memory, Target
from _initium_backends.base import Resident, Stream
from initium._compile.threads import GRAIN
from initium._kernels.ops import Array, Namespace, cast
from initium._kernels.threefry import fold
from initium._plans import Plan
from initium._seeds import Keys
from initium._spec.region import Region

_CHUNK = 2**22  # elements that an eager device computes at once


def create(plan: Plan, keys: Keys, backend: Backend, device: Any) -> Array:
    """A new array."""
    if plan.size == 0 or not backend.holds_values(device):
        return backend.empty(plan.shape, plan.dtype.name, device)
    if keys.words is None and backend.on_host(device):
        return _on_host(plan, keys.bits, backend, device)
    if stream := _stream(backend, device):
        result = backend.empty(plan.shape, plan.dtype.name, device)
        if _launch(plan, keys, backend, result, stream, None):
            return result
        del result
    if not _in_chunks(plan, backend):
        return _on_device(plan, keys, backend, device)
    result = backend.empty(plan.shape, plan.dtype.name, device)
    _assign_chunks(plan, keys, backend, device, result)
    return result


def write(
    plan: Plan, keys: Keys, backend: Backend, array: Array, target: Target, place: Region | None
) -> None:
    """Overwrite `array`, or the region `place` of it."""
    if plan.size == 0:
        return
    if target.memory is not None:
        memory = target.memory if place is None else target.memory.select(place.subscript)
        backend.before_write(array)
        _write_memory(plan, keys.bits, backend, memory)
        return
    stream = None if target.assign else _stream(backend, target.device)
    if stream and _launch(plan, keys, backend, array, stream, place):
        return
    if target.assign is None and _in_chunks(plan, backend):
        view = array if place is None else backend.view(array, place.subscript)
        _assign_chunks(plan, keys, backend, target.device, view)
    else:
        values = create(plan, keys, backend, target.device)
        assign = target.assign or functools.partial(backend.assign, array)
        assign(() if place is None else place.subscript, values)


def _on_host(plan: Plan, keys: list[int], backend: Backend, device: Any) -> Array:
    backends.check_fits(plan.shape, plan.size * plan.dtype.itemsize)
    buffer, memory = backend.allocate(plan.shape, plan.dtype.name)
    _write_memory(plan, keys, backend, memory)
    return backend.adopt(buffer, device)


def _write_memory(plan: Plan, keys: list[int], backend: Backend, memory: Memory) -> None:
    if plan.size <= GRAIN:  # asking a framework for its threads can take longer than the draw
        return plan.write(memory, keys, 1)
    memory.prefer_huge_pages(plan.shape, plan.dtype.itemsize)
    return plan.write(memory, keys, backend.threads())


def _stream(backend: Backend, device: Any) -> Stream | None:
    """Where to launch. It takes a switch, as no launch has been run on a real GPU."""
    setting = os.environ.get("INITIUM_FUSED_CUDA") or "0"
    if setting not in ("0", "1"):
        raise ValueError(f'INITIUM_FUSED_CUDA must be "0" or "1"; got {setting!r}.')
    return backend.stream(device) if setting == "1" else None


def _launch(
    plan: Plan, keys: Keys, backend: Backend, array: Array, stream: Stream, place: Region | None
) -> bool:
    """Queue the draw into `array`, if both can take a launch."""
    if (memory := backend.memory_of(array)) is None:
        return False
    memory.check_disjoint(tuple(array.shape), plan.dtype.itemsize)
    memory = memory if place is None else memory.select(place.subscript)
    backend.before_write(array)
    return plan.launch(Resident(backend, array, memory, stream), keys.bits)


def _in_chunks(plan: Plan, backend: Backend) -> bool:
    """Without fusion every step of a kernel is a temporary array, so only a chunk is in flight."""
    return not backend.fuses and plan.divisible and plan.size > _CHUNK


def _assign_chunks(plan: Plan, keys: Keys, backend: Backend, device: Any, array: Array) -> None:
    for index, region in plan.region.chunks(_CHUNK):
        backend.assign(array, index, _on_device(plan.within(region), keys, backend, device))


def _on_device(plan: Plan, keys: Keys, backend: Backend, device: Any) -> Array:
    words = np.zeros(2, np.int32) if keys.words is None else keys.words
    if plan.needs_float64 and not backend.has_float64(device):

        def on_host(words: Any) -> Array:
            return _on_host(plan, keys.known(words), backends.find("numpy"), None)

        return backend.from_host(on_host, words, plan.shape, plan.dtype.name, device)
    bits = np.array(keys.bits, "<u8").view("<i4").reshape(-1, 2)
    program = _program(plan, backend.dtype(plan.dtype.name))
    if backend.fuses:
        program = plan.programs.setdefault(backend.name, program)
    return backend.run(program, words, bits, device, float64=plan.needs_float64)


def _program(plan: Plan, dtype: Any) -> Callable[..., Array]:
    """A backend keeps its compilations on this function, so they last as long as the plan."""

    def draw(xp: Namespace, device: Any, words: Array, bits: Array) -> Array:
        low, high = fold(xp, [words[i : i + 1] for i in range(words.shape[0])])
        values = plan.compute(xp, device, (low ^ bits[:, 0], high ^ bits[:, 1]))
        values = xp.broadcast_to(values, tuple(map(len, plan.region.ranges)) or (1,))
        return xp.reshape(cast(xp, values, dtype), plan.shape)

    return draw
