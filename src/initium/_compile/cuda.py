"""Run kernels over boxes of a CUDA device's memory. Only a launch imports this module."""

import functools
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from _initium_backends import cuda as driver
from _initium_backends.base import Stream
from initium._compile import grid, jit, records
from initium._compile.tiling import Axis
from initium._spec.dtypes import DType

_NEWEST = 80  # the code needs nothing later, and a driver compiles PTX for any later device
_FIRST = 16  # bytes of the table before its records


class Box(NamedTuple):
    kernel: Callable[..., Any]
    values: Sequence[Any]  # the kernel's parameters, as NumPy scalars
    axes: tuple[Axis, ...]
    start: Sequence[int]
    offset: int = 0
    part: int = 0  # which key it takes


class Launch(NamedTuple):
    """As many boxes as one table holds, ready for any key and any address of their alignment."""

    function: int
    grid: tuple[int, int]
    words: int  # in each record
    records: list[tuple[int, bytes]]  # each with its part


def placement(address: int, stream: Stream) -> tuple[int, int]:
    """All that a launch depends on, besides its boxes."""
    return address % records.WIDEST, stream.ordinal


def launches(boxes: Iterable[Box], dtype: DType, misalignment: int, ordinal: int) -> list[Launch]:
    alike: dict[int, list[tuple[int, records.Record]]] = {}  # nearly always one function
    for kernel, values, axes, start, offset, part in boxes:
        function = compiled(kernel, tuple([value.dtype.char for value in values]), dtype, ordinal)
        arguments = b"".join([value.tobytes().ljust(8) for value in values])
        record = records.record(axes, start, offset, arguments, dtype, misalignment)
        alike.setdefault(function, []).append((part, record))

    found = []
    for function, listed in alike.items():
        size = max(len(record.words) for _, record in listed)
        count = (records.WORDS * 8 - _FIRST) // (size + 8)
        for some in (listed[at : at + count] for at in range(0, len(listed), count)):
            blocks = -(-max(record.threads for _, record in some) // records.BLOCK)
            padded = [(part, record.words.ljust(size)) for part, record in some]
            found.append(Launch(function, (blocks, len(some)), size // 8 + 1, padded))
    return found


def run(queued: Sequence[Launch], address: int, keys: Sequence[int], stream: Stream) -> None:
    for function, blocks, words, listed in queued:
        table = struct.pack("2Q", address, words)
        table += b"".join([struct.pack("Q", keys[part]) + record for part, record in listed])
        driver.launch(function, blocks, records.BLOCK, table.ljust(records.WORDS * 8), stream)


@functools.cache
def compiled(
    kernel: Callable[..., Any], parameters: tuple[str, ...], dtype: DType, ordinal: int
) -> int:
    """The function of `grid`, made once for each kernel, dtype and device."""
    text = ptx(kernel, parameters, dtype, min(driver.capability(ordinal), _NEWEST))
    return driver.load(text, "fill", ordinal)


@functools.cache
def ptx(
    kernel: Callable[..., Any], parameters: tuple[str, ...], dtype: DType, capability: int
) -> str:
    """LLVM marks each product and sum `.rn`, which forbids the driver's compiler to fuse them."""
    with jit.LOCK:
        import llvmlite.binding as llvm

        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        halves = llvm.llvm_version_info >= (20,)  # LLVM 15 aborts at a cast to bfloat
        module = llvm.parse_assembly(grid.source(kernel, parameters, dtype, halves=halves))
        module.triple = "nvptx64-nvidia-cuda"
        target = llvm.Target.from_triple(module.triple)
        machine = target.create_target_machine(cpu=f"sm_{capability}", opt=2)
        module.data_layout = str(machine.target_data)
        return str(machine.emit_assembly(module))
