"""A CUDA driver without a GPU: it runs each kernel's own IR on the host, thread by thread.

Its functions are C callbacks with the signatures of `cuda.h`, so arguments cross as they would to
the real library. Like that, it refuses a call outside a context and a misaligned store.
"""

import contextlib
import ctypes
import functools
import os
import re
import threading
from ctypes import POINTER, c_char_p, c_int, c_int64, c_uint, c_void_p
from typing import NamedTuple
from unittest import mock

import llvmlite.binding as llvm

import _initium_backends as backends
from _initium_backends import cuda as driver
from _initium_backends.base import Stream
from initium import _plans
from initium._compile import cuda, grid, jit

INVALID_VALUE, INVALID_CONTEXT, INVALID_HANDLE, MISALIGNED_ADDRESS = 1, 201, 400, 716
HANDLE = 0x7F00_0000_0000  # added to every handle, so that none survives a cut to 32 bits

_HARNESS = """
@tid.x = global i32 0
@ctaid.x = global i32 0
@ctaid.y = global i32 0
@counts = global [2 x i64] zeroinitializer  ; bytes stored, and stray low bits of addresses

define i1 @allowed(i64 %address, i64 %size, i64 %low_bits) {{
  %stray.p = getelementptr [2 x i64], [2 x i64]* @counts, i64 0, i64 1
  %bytes.p = getelementptr [2 x i64], [2 x i64]* @counts, i64 0, i64 0
  %stray = and i64 %address, %low_bits
  atomicrmw or i64* %stray.p, i64 %stray monotonic
  atomicrmw add i64* %bytes.p, i64 %size monotonic
  ret i1 1
}}

define bfloat @__truncsfbf2(float %x) {{  ; what LLVM calls where the CPU has no such cast
  %bits = bitcast float %x to i32
  %top = lshr i32 %bits, 16
  %odd = and i32 %top, 1
  %nearly = add i32 %bits, 32767
  %sum = add i32 %nearly, %odd
  %high = lshr i32 %sum, 16
  %half = trunc i32 %high to i16
  %result = bitcast i16 %half to bfloat
  ret bfloat %result
}}

define void @block(i8* %argument, i32 %x, i32 %y, i32 %threads) {{
entry:
  %table = bitcast i8* %argument to {table}*
  store i32 %x, i32* @ctaid.x
  store i32 %y, i32* @ctaid.y
  br label %thread
thread:
  %number = phi i32 [0, %entry], [%next, %thread]
  store i32 %number, i32* @tid.x
  call void @fill({table}* byval({table}) align 8 %table)
  %next = add i32 %number, 1
  %more = icmp ult i32 %next, %threads
  br i1 %more, label %thread, label %done
done:
  ret void
}}
"""
_STORE = re.compile(r"store (<(\d+) x i32>|i(\d+)) (\S+), \1 addrspace\(1\)\* (\S+), align (\d+)")


@functools.cache
def on_host(source):
    """The IR with the special registers as globals, and its stores audited."""

    def audited(match):
        kind, words, bits, value, pointer, alignment = match.groups()
        size = int(words) * 4 if words else int(bits) // 8
        return (
            f"{pointer}.n = ptrtoint {kind} addrspace(1)* {pointer} to i64\n"
            f"call i1 @allowed(i64 {pointer}.n, i64 {size}, i64 {int(alignment) - 1})\n"
            f"store {kind} {value}, {kind} addrspace(1)* {pointer}, align 1"
        )

    text = re.sub(
        r"call i32 @llvm\.nvvm\.read\.ptx\.sreg\.(\S+)\(\)", r"load i32, i32* @\1", source
    )
    text, stores = _STORE.subn(audited, text.replace("ptx_kernel ", ""))
    assert stores == len(re.findall(r"^ *store ", source, re.MULTILINE))
    table = re.search(r"byval\((.*?)\)", source)[1]
    cpu = jit.processor()
    module = llvm.parse_assembly(text + _HARNESS.format(table=table))
    module.triple = llvm.get_process_triple()
    target = llvm.Target.from_triple(module.triple)
    machine = target.create_target_machine(cpu=cpu.name, features=cpu.features, opt=1, jit=True)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    block = ctypes.CFUNCTYPE(None, c_char_p, c_uint, c_uint, c_uint)
    counts = (c_int64 * 2).from_address(engine.get_global_value_address("counts"))
    return block(engine.get_function_address("block")), counts, engine


class Launched(NamedTuple):
    ordinal: int
    stream: int
    blocks: tuple
    written: int  # bytes


_SOURCES = {}  # the IR of each PTX text
_SIGNATURES = {}


def _exported(*types):
    def register(method):
        _SIGNATURES[method.__name__] = ctypes.CFUNCTYPE(c_int, *types)
        return method

    return register


class Driver:
    """Devices 0 and 1. `chosen` may pick the blocks of a grid that are run."""

    def __init__(self):
        self.stream, self.chosen, self.capability = Stream(0, 0), range, (9, 0)
        self.modules, self.launched, self.started = [], [], False
        self._threads, self._callbacks = threading.local(), []
        self._one_at_a_time = threading.Lock()

    def __getitem__(self, name):
        """A function without declared arguments, as `ctypes.CDLL` gives."""
        self._callbacks.append(_SIGNATURES[name](getattr(self, name)))
        return ctypes.CDLL(None)._FuncPtr(ctypes.cast(self._callbacks[-1], c_void_p).value)

    @property
    def contexts(self):
        return vars(self._threads).setdefault("stack", [])

    @_exported(c_uint)
    def cuInit(self, flags):
        self.started = flags == 0
        return 0

    @_exported(POINTER(c_int), c_int)
    def cuDeviceGet(self, device, ordinal):
        device[0] = ordinal + 10
        return 0 if self.started and ordinal < 2 else INVALID_VALUE

    @_exported(POINTER(c_int), c_int, c_int)
    def cuDeviceGetAttribute(self, value, attribute, device):
        value[0] = self.capability[attribute - 75]
        return 0 if device in (10, 11) else INVALID_VALUE

    @_exported(POINTER(c_void_p), c_int)
    def cuDevicePrimaryCtxRetain(self, context, device):
        context[0] = HANDLE + device - 10
        return 0

    @_exported(c_void_p)
    def cuCtxPushCurrent_v2(self, context):
        self.contexts.append(context - HANDLE)
        return 0 if context - HANDLE in (0, 1) else INVALID_CONTEXT

    @_exported(POINTER(c_void_p))
    def cuCtxPopCurrent_v2(self, context):
        context[0] = self.contexts.pop() + HANDLE
        return 0

    @_exported(POINTER(c_void_p), c_char_p)
    def cuModuleLoadData(self, module, image):
        if not self.contexts:
            return INVALID_CONTEXT
        with self._one_at_a_time:
            module[0] = HANDLE + len(self.modules)
            self.modules.append((self.contexts[-1], image.decode()))
        return 0

    @_exported(POINTER(c_void_p), c_void_p, c_char_p)
    def cuModuleGetFunction(self, function, module, name):
        function[0] = module
        return 0 if f".entry {name.decode()}(" in self.modules[module - HANDLE][1] else 500

    @_exported(c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p)
    def cuLaunchKernel(self, function, x, y, z, threads, ty, tz, shared, stream, arguments, extra):
        ordinal, ptx = self.modules[function - HANDLE]
        if self.contexts[-1:] != [ordinal]:
            return INVALID_HANDLE
        size = int(re.search(r"fill_param_0\[(\d+)\]", ptx)[1])
        fits = 0 < x < 2**31 and 0 < y < 2**16 and 0 < threads <= 1024 and size <= 4096
        if not fits or (z, ty, tz, shared, extra) != (1, 1, 1, 0, None):
            return INVALID_VALUE
        table = ctypes.string_at(arguments[0], size)
        with self._one_at_a_time:
            block, counts, _ = on_host(_SOURCES[ptx])
            counts[:] = 0, 0
            for box in range(y):
                for number in self.chosen(x):
                    block(table, number, box, threads)
            self.launched.append(Launched(ordinal, stream or 0, (x, y), counts[0]))
            return MISALIGNED_ADDRESS if counts[1] else 0

    @_exported(c_int, POINTER(c_char_p))
    def cuGetErrorString(self, status, text):
        text[0] = b"the emulator refuses"
        return 0


def _forget():
    for cached in (driver._functions, driver._context, cuda.compiled, _plans.plan):
        cached.cache_clear()


@contextlib.contextmanager
def emulated():
    """Within this, PyTorch's CPU passes for a GPU with the fused launch switched on."""
    gpu, backend = Driver(), backends.find("torch")
    inspect, ptx = backend.inspect, cuda.ptx

    def noted(kernel, parameters, dtype, capability):
        text = ptx(kernel, parameters, dtype, capability)
        halves = llvm.llvm_version_info >= (20,)
        _SOURCES[text] = grid.source(kernel, parameters, dtype, halves=halves)
        return text

    as_device = {
        "on_host": lambda device: False,
        "inspect": lambda array: inspect(array)._replace(memory=None),
        "stream": lambda device: None if backend.tracing() else gpu.stream,
    }
    with (
        mock.patch.dict(os.environ, INITIUM_FUSED_CUDA="1"),
        mock.patch.dict(vars(backend), as_device),
        mock.patch.object(driver, "_library", return_value=gpu),
        mock.patch.object(cuda, "ptx", noted),
    ):
        _forget()
        try:
            yield gpu
        finally:
            _forget()
