"""The CUDA kernel around a kernel: each thread finds its place once, then walks with additions.

    void fill(table)

The table is passed by value, so a launch copies nothing to the device beforehand. It holds an
address, the length of a record, and one record for each box; `records` writes them. A block's `y`
picks its record.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from initium._compile.loop import inputs, loads
from initium._compile.namespace import Builder, Value
from initium._compile.narrow import narrow
from initium._compile.records import AXIS, BLOCK, HEADER, MOVE, WORDS, lanes_of
from initium._kernels.elementwise import Coordinates
from initium._spec.dtypes import DType

_TEMPLATE = """
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
{declarations}
define ptx_kernel void @fill([{words} x i64]* byval([{words} x i64]) align 8 %table) nounwind {{
entry:
  %tid = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %box = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
  %tid.i64 = zext i32 %tid to i64
  %block.i64 = zext i32 %block to i64
  %box.i64 = zext i32 %box to i64
  %earlier = mul i64 %block.i64, {block}
  %thread = add i64 %earlier, %tid.i64
  %words = bitcast [{words} x i64]* %table to i64*
  {table_loads}
  %skipped = mul i64 %box.i64, %record_words
  %records = getelementptr i64, i64* %words, i64 2
  %record = getelementptr i64, i64* %records, i64 %skipped
  %arguments = getelementptr i64, i64* %record, i64 {header_words}
  %axis_list = getelementptr i64, i64* %arguments, i64 {parameters}
  {prologue}
  %needed = icmp ult i64 %thread, %threads
  br i1 %needed, label %locate, label %done
locate:
  %number = phi i32 [0, %entry], [%next_number, %locate]
  %rest = phi i64 [%thread, %entry], [%next_rest, %locate]
  {locate_phis}
  %word = mul i32 %number, {axis_words}
  %axis = getelementptr i64, i64* %axis_list, i32 %word
  {axis_loads}
  %next_rest = udiv i64 %rest, %size
  %whole = mul i64 %next_rest, %size
  %index = sub i64 %rest, %whole
  {locate_sums}
  %next_number = add i32 %number, 1
  %more_axes = icmp ne i64 %next_rest, 0
  br i1 %more_axes, label %locate, label %located
located:
  %extra = icmp ult i64 %thread, %longer
  %extra.i32 = zext i1 %extra to i32
  %turns.i32 = trunc i64 %turns to i32
  %count = add i32 %turns.i32, %extra.i32
  %start = add i64 %address, %first.offset
  %is_wide = icmp ne i64 %wide, 0
  {truncations}
  br label %body
body:
  %turn = phi i32 [0, %located], [%next_turn, %stored]
  %place = phi i64 [%start, %located], [%next_place, %stored]
  {body}
  %bits = bitcast {vector} {result} to {packed}
  br i1 %is_wide, label %store, label %scatter
store:
  %target = inttoptr i64 %place to {packed} addrspace(1)*
  store {packed} %bits, {packed} addrspace(1)* %target, align {bytes}
  br label %stored
scatter:
  %turn.i64 = zext i32 %turn to i64
  %walked = mul i64 %turn.i64, %turn.along
  %along = add i64 %first.along, %walked
  %room = sub i64 %length, %along
  %elements = bitcast {vector} {result} to <{lanes} x {element}>
  {scatter}
  br label %stored
stored:
  %next_place = add i64 %place, %turn.offset
  {advances}
  %next_turn = add i32 %turn, 1
  %more_turns = icmp ult i32 %next_turn, %count
  br i1 %more_turns, label %body, label %done
done:
  ret void
}}
!0 = !{{!"branch_weights", i32 1, i32 50}}
"""

_LANE = """%ahead{n} = mul i64 %lane.along, {n}
  %inside{n} = icmp slt i64 %ahead{n}, %room
  br i1 %inside{n}, label %put{n}, label %stored
put{n}:
  %gap{n} = mul i64 %lane.offset, {n}
  %place{n} = add i64 %place, %gap{n}
  %slot{n} = inttoptr i64 %place{n} to {element} addrspace(1)*
  %one{n} = extractelement <{lanes} x {element}> %elements, i32 {n}
  store {element} %one{n}, {element} addrspace(1)* %slot{n}, align {alignment}"""

_HALVES = {"float16": "half", "bfloat16": "bfloat"}


class _ThreadBuilder(Builder):
    """A GPU thread keeps each lane in a register of its own."""

    def __init__(self, lanes: int) -> None:
        super().__init__(lanes)
        self.declarations: dict[str, None] = {}

    def any(self, condition: Value) -> Value:
        vector = f"{self.type('i1', True)} {condition.name}"
        flags = [
            self.emit(f"extractelement {vector}, i32 {n}", "i1", True) for n in range(self.lanes)
        ]
        return functools.reduce(
            lambda a, b: self.emit(f"or i1 {a.name}, {b.name}", "i1", True), flags
        )

    def extreme(self, name: str, a: Any, b: Any) -> Value:
        """One instruction, where a comparison and a choice are two. No kernel meets a NaN or -0."""
        if a.dtype != "float":
            return super().extreme(name, a, b)
        vector, function = self.type("float", True), f"@llvm.{name}num.v{self.lanes}f32"
        self.declarations[f"declare {vector} {function}({vector}, {vector})"] = None
        operands = ", ".join(f"{vector} {self.operand(x, 'float', True)}" for x in (a, b))
        return self.emit(f"call {vector} {function}({operands})", "float", True)


def source(
    kernel: Callable[..., Value], parameters: Sequence[str], dtype: DType, *, halves: bool
) -> str:
    """The IR for `kernel(xp, key, at, parameters)`, given the NumPy codes of their types.

    `halves` leaves the 16-bit formats to LLVM, and a GPU then rounds two in one instruction.
    """
    lanes = lanes_of(dtype)
    builder = _ThreadBuilder(lanes)
    builder.prologue += loads("%record", HEADER)
    key, values = inputs(builder, parameters, 0)
    names = Coordinates._fields
    builder.body += [f"%{c} = phi i32 [%{c}.i32, %located], [%next_{c}, %stored]" for c in names]
    at = Coordinates(*(_coordinate(builder, name) for name in names))
    value = kernel(builder.namespace(), key, at, values)
    if halves and dtype.name in _HALVES:
        result = builder.convert("fptrunc", value, _HALVES[dtype.name])
    else:
        result = narrow(builder, value, dtype)
    stored = builder.operand(result, result.dtype, True)
    size, element = lanes * dtype.itemsize, f"i{dtype.itemsize * 8}"
    steps = [builder.emit(f"trunc i64 %turn.{c} to i32", "i32", False).name for c in names]
    lines = "\n  ".join
    return _TEMPLATE.format(
        words=WORDS,
        block=BLOCK,
        lanes=lanes,
        bytes=size,
        element=element,
        vector=f"<{lanes * (2 if dtype.kind == 'complex' else 1)} x {result.dtype}>",
        packed=f"<{size // 4} x i32>",
        header_words=len(HEADER),
        axis_words=len(AXIS),
        parameters=len(parameters),
        declarations="\n".join(builder.declarations),
        table_loads=lines(loads("%words", ("address", "record_words"))),
        prologue=lines(builder.prologue),
        axis_loads=lines(loads("%axis", AXIS)),
        locate_phis=lines(
            f"%sum.{m} = phi i64 [%box.{m}, %entry], [%first.{m}, %locate]" for m in MOVE
        ),
        locate_sums=lines(
            f"%moved.{m} = mul i64 %index, %axis.{m}\n  %first.{m} = add i64 %sum.{m}, %moved.{m}"
            for m in MOVE
        ),
        truncations=lines(f"%{c}.i32 = trunc i64 %first.{c} to i32" for c in names),
        body=lines(builder.body),
        result=stored,
        scatter=lines(
            _LANE.format(n=n, lanes=lanes, element=element, alignment=dtype.real.itemsize)
            for n in range(lanes)
        ),
        advances=lines(f"%next_{c} = add i32 %{c}, {s}" for c, s in zip(names, steps, strict=True)),
    )


def _coordinate(builder: Builder, name: str) -> Value:
    """The coordinate of this turn's first lane, plus each lane's distance from it."""
    vector = builder.type("i32", True)
    step = builder.emit(f"trunc i64 %lane.{name} to i32", "i32", False)
    spread = builder.operand(step, "i32", True)
    numbers = ", ".join(f"i32 {n}" for n in range(builder.lanes))
    apart = builder.emit(f"mul {vector} {spread}, <{numbers}>", "i32", False)
    first = builder.emit(builder.splat(f"%{name}", "i32", builder.body), "i32", True)
    return first + Value(builder, apart.name, "i32", True)
