"""The backend contract. Its defaults serve any Array API namespace, eagerly."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from _initium_backends.memory import Memory, aligned, numpy_dtype

_F = TypeVar("_F", bound=Callable[..., Any])
Shape = tuple[int, ...]
Program = Callable[..., Any]  # of (namespace, device, words, bits)


class Target(NamedTuple):
    """An array that may be overwritten. With `memory`, it is written in place on the host."""

    shape: Shape
    dtype: Any
    device: Any
    memory: Memory | None = None
    assign: Callable[[tuple[Any, ...], Any], None] | None = None  # in place of the backend's


class Stream(NamedTuple):
    """Where a framework queues its work on a CUDA device."""

    ordinal: int  # of the device
    handle: int


class Resident(NamedTuple):
    """An array that a CUDA launch may write. `memory` is all of it, or a region."""

    backend: "Backend"
    array: Any
    memory: Memory
    stream: Stream

    def view(self, offset: int, shape: Shape, strides: Shape) -> Any:
        """An array over `memory`, from `offset` bytes on."""
        return self.backend.array_over(
            self.array, Memory(self.memory.address + offset, strides), shape
        )


class Backend:
    name = ""  # one of `FRAMEWORKS`, or empty for any other namespace
    fuses = False  # `run` compiles a program into one pass with no temporaries

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    # What the framework has

    def owns(self, array: Any) -> bool:
        return False

    def dtype(self, name: str) -> Any:
        if not hasattr(self.xp, name):
            raise ValueError(f"dtype {name} does not exist in {self.xp.__name__}.")
        return getattr(self.xp, name)

    def device(self, device: Any) -> Any:
        """The checked form of `device=`."""
        try:
            return None if device is None else self.xp.empty((0,), device=device).device
        except (ValueError, TypeError) as error:
            raise unknown_device(device, error) from None

    def devices(self) -> list[Any]:
        """Every device that this process can use."""
        return [None]

    def has_float64(self, device: Any) -> bool:
        return True

    def holds_values(self, device: Any) -> bool:
        return True

    def tracing(self) -> bool:
        return False

    def compilers(self, device: Any) -> dict[str, Callable[..., Any]]:
        """By name, each decorator that turns a function into a graph to be run on `device`."""
        return {}

    def enabling(self, dtype: str) -> contextlib.AbstractContextManager[Any]:
        """A scope in which `dtype` is switched on, if the framework keeps it behind a switch."""
        return contextlib.nullcontext()

    # Keys

    def key(self, seed: Any) -> Any:
        """64 bits drawn from a generator, or a key's 32-bit words; None for another's seed.

        Words are a NumPy vector, or one of the framework's own int32 while they are traced.
        """
        return None

    def default_key(self) -> Any:
        """The same from the framework's global generator, if it has one."""
        return None

    # The host route

    def on_host(self, device: Any) -> bool:
        """Whether a new array on `device` can be made in host memory right now."""
        return False

    def threads(self) -> int:
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        if limit.isdecimal() and int(limit):
            return int(limit)
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )

    def allocate(self, shape: Shape, dtype: str) -> tuple[Any, Memory]:
        return aligned(shape, numpy_dtype(dtype))

    def adopt(self, buffer: Any, device: Any) -> Any:
        """The framework's array over a buffer from `allocate`."""
        return buffer

    def before_write(self, array: Any) -> None:
        """Tell the framework that the memory of `array` is about to change."""

    # The CUDA route

    def stream(self, device: Any) -> Stream | None:
        """The current stream, if `device` is an NVIDIA GPU that can take a launch right now."""
        return None

    def memory_of(self, array: Any) -> Memory | None:
        """The memory of an array on such a device, unless its values are not those bits."""
        raise NotImplementedError

    def array_over(self, array: Any, memory: Memory, shape: Shape) -> Any:
        """A view of `memory`, which lies within that of `array`."""
        raise NotImplementedError

    # The array route

    def run(self, program: Program, words: Any, bits: Any, device: Any, *, float64: bool) -> Any:
        arguments = (self.xp.asarray(x, device=device) for x in (words, bits))
        return program(self.xp, device, *arguments)

    def from_host(
        self, make: Callable[[Any], Any], words: Any, shape: Shape, dtype: str, device: Any
    ) -> Any:
        """The NumPy array `make(words)`, on the device."""
        return self.from_numpy(make(words), device)

    def from_numpy(self, array: np.ndarray[Any, Any], device: Any) -> Any:
        return self.xp.asarray(array, device=device)

    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        return np.from_dlpack(array, device="cpu")

    def empty(self, shape: Shape, dtype: str, device: Any) -> Any:
        return self.xp.empty(shape, dtype=self.dtype(dtype), device=device)

    # Existing arrays

    def device_of(self, array: Any) -> Any:
        return getattr(array, "device", None) or None  # tracers and graphs know of none

    def inspect(self, array: Any) -> Target:
        """Describe an array that is to be filled, or raise the reason why it cannot be."""
        return Target(tuple(array.shape), array.dtype, array.device)

    def view(self, array: Any, index: tuple[Any, ...]) -> Any:
        return array[(*index, ...)]

    def assign(self, array: Any, index: tuple[Any, ...], values: Any) -> None:
        array[(*index, ...)] = values


def unknown_device(device: Any, reason: object) -> ValueError:
    return ValueError(f"device {device!r} is not available: {str(reason).splitlines()[0]}")


def kept_on_program(compile_: Callable[..., Any]) -> Callable[..., Any]:
    """Cache `compile_(program, *options)` for as long as the program lives, and no longer."""

    @functools.wraps(compile_)
    def cached(program: Program, *options: Any) -> Any:
        known = vars(program).setdefault("compiled", {})
        if options not in known:
            known[options] = compile_(program, *options)
        return known[options]

    return cached


def as_written(function: _F) -> _F:
    """Keep TensorFlow's AutoGraph from rewriting `function` and all that it calls.

    This is the private mark that `do_not_convert` leaves, set without importing TensorFlow.
    """
    vars(function)["autograph_info__"] = None
    return function
