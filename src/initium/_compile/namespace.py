"""The part of the Array API that kernels use, over values that are lines of LLVM IR.

A value is either one vector of elements or the same for all of them. Work on the second kind is
emitted before the loop. Nothing is marked fast-math, so LLVM keeps every rounding.
"""

import itertools
import struct
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

_BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64}
_FLOATS = ("float", "double")


class Builder:
    """The instructions before the loop and in its body, for vectors of `lanes` elements."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.prologue: list[str] = []
        self.body: list[str] = []
        self.block = "body"
        self._numbers = itertools.count()
        self._hoisted: dict[str, str] = {}

    def emit(self, instruction: str, dtype: str, varies: bool) -> "Value":
        if varies or instruction not in self._hoisted:
            name = f"%v{next(self._numbers)}"
            (self.body if varies else self.prologue).append(f"{name} = {instruction}")
            if varies:
                return Value(self, name, dtype, True)
            self._hoisted[instruction] = name
        return Value(self, self._hoisted[instruction], dtype, False)

    def type(self, dtype: str, vector: bool) -> str:
        return f"<{self.lanes} x {dtype}>" if vector else dtype

    def operand(self, x: Any, dtype: str, vector: bool) -> str:
        """The text for a value or a Python number, spread over the lanes if `vector`."""
        if isinstance(x, Value) and (x.varies or not vector):
            return x.name
        if isinstance(x, Value):
            return self.emit(self.splat(x.name, dtype, self.prologue), dtype, False).name
        if dtype in _FLOATS:
            exact = struct.unpack("f", struct.pack("f", x))[0] if dtype == "float" else x
            x = f"0x{struct.pack('>d', exact).hex()}"
        return f"<{', '.join([f'{dtype} {x}'] * self.lanes)}>" if vector else str(x)

    def splat(self, scalar: str, dtype: str, lines: list[str]) -> str:
        """The instruction that repeats `scalar` in every lane, after one added to `lines`."""
        vector, first = self.type(dtype, True), f"{scalar}.first"
        if (
            line := f"{first} = insertelement {vector} undef, {dtype} {scalar}, i32 0"
        ) not in lines:
            lines.append(line)
        return (
            f"shufflevector {vector} {first}, {vector} undef, <{self.lanes} x i32> zeroinitializer"
        )

    def binary(self, integer: str, floating: str, a: Any, b: Any) -> "Value":
        dtype, varies = _common(a, b)
        opcode = floating if dtype in _FLOATS else integer
        operands = ", ".join(self.operand(x, dtype, varies) for x in (a, b))
        result = "i1" if "cmp" in opcode else dtype
        return self.emit(f"{opcode} {self.type(dtype, varies)} {operands}", result, varies)

    def where(self, condition: "Value", a: Any, b: Any) -> "Value":
        dtype, varies = _common(a, b, condition)
        typed = ((condition, "i1"), (a, dtype), (b, dtype))
        operands = (f"{self.type(t, varies)} {self.operand(x, t, varies)}" for x, t in typed)
        return self.emit(f"select {', '.join(operands)}", dtype, varies)

    def extreme(self, name: str, a: Any, b: Any) -> "Value":
        """The "min" or the "max"."""
        return self.where(a < b if name == "min" else a > b, a, b)

    def any(self, condition: "Value") -> "Value":
        """One flag for all lanes, which can only be branched on."""
        mask = f"i{self.lanes}"
        bits = self.emit(f"bitcast {self.type('i1', True)} {condition.name} to {mask}", mask, True)
        return self.emit(f"icmp ne {mask} {bits.name}, 0", "i1", True)

    def where_rarely(
        self, condition: "Value", compute: Callable[[], "Value"], otherwise: "Value"
    ) -> "Value":
        number, before, needed = next(self._numbers), self.block, self.any(condition)
        self.body += [
            f"br i1 {needed.name}, label %rare{number}, label %join{number}, !prof !0",
            f"rare{number}:",
        ]
        self.block = f"rare{number}"
        chosen = self.where(condition, compute(), otherwise)
        self.body += [f"br label %join{number}", f"join{number}:"]
        sources = f"[{chosen.name}, %{self.block}], [{otherwise.name}, %{before}]"
        self.block = f"join{number}"
        return self.emit(f"phi {self.type(chosen.dtype, True)} {sources}", chosen.dtype, True)

    def convert(self, opcode: str, x: "Value", dtype: str) -> "Value":
        source, target = self.type(x.dtype, x.varies), self.type(dtype, x.varies)
        return self.emit(f"{opcode} {source} {x.name} to {target}", dtype, x.varies)

    def astype(self, x: "Value", dtype: str) -> "Value":
        if x.dtype == dtype:
            return x
        wider = _BITS[dtype] > _BITS[x.dtype]
        opcode = {
            (True, True): "fpext" if wider else "fptrunc",
            (True, False): "fptosi",
            (False, True): "sitofp",
            (False, False): "zext" if wider else "trunc",
        }[x.dtype in _FLOATS, dtype in _FLOATS]
        return self.convert(opcode, x, dtype)

    def make_complex(self, real: "Value", imaginary: "Value") -> "Value":
        """The parts in alternate lanes of a vector twice as long, which can only be stored."""
        vector, lanes = self.type(real.dtype, True), self.lanes
        parts = ", ".join(f"{vector} {self.operand(x, x.dtype, True)}" for x in (real, imaginary))
        order = ", ".join(f"i32 {i // 2 + i % 2 * lanes}" for i in range(2 * lanes))
        return self.emit(f"shufflevector {parts}, <{2 * lanes} x i32> <{order}>", real.dtype, True)

    def namespace(self) -> SimpleNamespace:
        return SimpleNamespace(
            int32="i32",
            float32="float",
            float64="double",
            astype=self.astype,
            where=self.where,
            equal=lambda a, b: self.binary("icmp eq", "fcmp oeq", a, b),
            minimum=lambda a, b: self.extreme("min", a, b),
            maximum=lambda a, b: self.extreme("max", a, b),
            bitwise_left_shift=lambda x, count: self.binary("shl", "", x, count),
            bitwise_right_shift=lambda x, count: self.binary("ashr", "", x, count),
            bitcast=lambda x, dtype: self.convert("bitcast", x, dtype),
            where_rarely=self.where_rarely,
            make_complex=self.make_complex,
        )


def _operator(integer: str, floating: str = "") -> Callable[["Value", Any], "Value"]:
    return lambda a, b: a.builder.binary(integer, floating, a, b)


class Value:
    """A named result of an instruction, with the operators of an array."""

    def __init__(self, builder: Builder, name: str, dtype: str, varies: bool) -> None:
        self.builder, self.name, self.dtype, self.varies = builder, name, dtype, varies

    __add__ = __radd__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lt__ = _operator("icmp slt", "fcmp olt")
    __gt__ = _operator("icmp sgt", "fcmp ogt")
    __ge__ = _operator("icmp sge", "fcmp oge")

    def __neg__(self) -> "Value":
        return self * -1


def _common(*operands: Any) -> tuple[str, bool]:
    values = [x for x in operands if isinstance(x, Value)]
    return values[0].dtype, any(value.varies for value in values)
