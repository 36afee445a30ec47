"""The CUDA driver, which every machine with an NVIDIA GPU has: load PTX, and launch it."""

import ctypes
import functools
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p
from typing import Any

from _initium_backends.base import Stream

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDeviceGet": (c_void_p, c_int),
    "cuDeviceGetAttribute": (c_void_p, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (c_void_p, c_int),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxPopCurrent_v2": (c_void_p,),
    "cuModuleLoadData": (c_void_p, c_char_p),
    "cuModuleGetFunction": (c_void_p, c_void_p, c_char_p),
    "cuLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
    "cuGetErrorString": (c_int, c_void_p),
}


def capability(ordinal: int) -> int:
    """The device's compute capability, such as 90."""
    major, minor = (
        _ask(c_int, "cuDeviceGetAttribute", which, _device(ordinal)) for which in (_MAJOR, _MINOR)
    )
    return major * 10 + minor


def load(ptx: str, name: str, ordinal: int) -> int:
    """A kernel of `ptx`, which the driver compiles for the device. It stays loaded."""
    module = _within(ordinal, _ask, c_void_p, "cuModuleLoadData", ptx.encode())
    return int(_within(ordinal, _ask, c_void_p, "cuModuleGetFunction", module, name.encode()))


def launch(kernel: int, grid: tuple[int, int], block: int, argument: bytes, stream: Stream) -> None:
    """Queue a kernel of one argument. The driver copies that before it returns."""
    sizes, arguments = (*grid, 1, block, 1, 1, 0), (c_char_p * 1)(argument)
    _within(stream.ordinal, _call, "cuLaunchKernel", kernel, *sizes, stream.handle, arguments, None)


def _within(ordinal: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call in the device's context. This thread may have another device's, or none yet."""
    _call("cuCtxPushCurrent_v2", _context(ordinal))
    try:
        return function(*arguments)
    finally:
        _ask(c_void_p, "cuCtxPopCurrent_v2")


@functools.cache
def _context(ordinal: int) -> int:
    """The primary context, which is the one that the frameworks use."""
    return _ask(c_void_p, "cuDevicePrimaryCtxRetain", _device(ordinal))


def _device(ordinal: int) -> int:
    _call("cuInit", 0)
    return _ask(c_int, "cuDeviceGet", ordinal)


def _ask(kind: Any, name: str, *arguments: Any) -> int:
    """The value that a function writes through its first argument."""
    result = kind()
    _call(name, byref(result), *arguments)
    return int(result.value or 0)


def _call(name: str, *arguments: Any) -> None:
    if status := _functions()[name](*arguments):
        text = c_char_p()
        _functions()["cuGetErrorString"](status, byref(text))
        raise RuntimeError(
            f"{name} failed with CUDA error {status}: {(text.value or b'unknown').decode()}. "
            "Unset INITIUM_FUSED_CUDA to draw by the framework's own operations."
        )


@functools.cache
def _functions() -> dict[str, Any]:
    library = _library()
    functions = {name: library[name] for name in _SIGNATURES}
    for name, function in functions.items():
        function.argtypes = _SIGNATURES[name]
    return functions


def _library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
