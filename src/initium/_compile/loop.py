"""The LLVM function around a kernel: claim tiles, compute a vector at a time, and store it.

    void fill(address, tiling, arguments, key, next_tile)

`arguments` has 8 bytes for each of the box's three first coordinates, then for each parameter.
Threads that share the counter `next_tile` share the work.
"""

from collections.abc import Callable, Sequence

from initium._compile.namespace import Builder, Value
from initium._compile.narrow import narrow
from initium._compile.tiling import AXIS, HEADER
from initium._kernels.elementwise import Coordinates
from initium._kernels.threefry import Key
from initium._spec.dtypes import DType

_TYPES = {"i": "i32", "l": "i32", "f": "float", "d": "double"}  # int32 is "l" on Windows

_TEMPLATE = """
define void @fill(i8* %address, i64* %tiling, i64* %arguments, i64 %key, i64* %next_tile)
nounwind {{
entry:
  %buffer = alloca {vector}, align 64
  {prologue}
  %axis_words = mul i64 %axes, {axis_words}
  %axis_list = getelementptr i64, i64* %tiling, i64 {header_words}
  %tables.i64 = getelementptr i64, i64* %axis_list, i64 %axis_words
  %table0 = bitcast i64* %tables.i64 to i8*
  %table1 = getelementptr i8, i8* %table0, i64 %table
  %table2 = getelementptr i8, i8* %table1, i64 %table
  %table3 = getelementptr i8, i8* %table2, i64 %table
  %offsets = bitcast i8* %table3 to i64*
  %dense = icmp ne i64 %contiguous, 0
  %cuts = load i64, i64* %axis_list
  %last_cut = sub i64 %cuts, 1
  br label %claim
claim:
  %claimed = atomicrmw add i64* %next_tile, i64 %batch monotonic
  %batch_end = add i64 %claimed, %batch
  %any_left = icmp slt i64 %claimed, %tiles
  br i1 %any_left, label %tile, label %done
tile:
  %number = phi i64 [%claimed, %claim], [%next_number, %tile_done]
  %cut = urem i64 %number, %cuts
  %is_last = icmp eq i64 %cut, %last_cut
  %count = select i1 %is_last, i64 %last_length, i64 %length
  br label %locate
locate:
  %word = phi i64 [0, %tile], [%next_word, %locate]
  %rest = phi i64 [%number, %tile], [%next_rest, %locate]
  %offset = phi i64 [0, %tile], [%next_offset, %locate]
  {locate_phis}
  %axis = getelementptr i64, i64* %axis_list, i64 %word
  {axis_loads}
  %next_rest = udiv i64 %rest, %size
  %index = urem i64 %rest, %size
  %moved = mul i64 %index, %stride
  %next_offset = add i64 %offset, %moved
  {locate_sums}
  %next_word = add i64 %word, {axis_words}
  %more_axes = icmp slt i64 %next_word, %axis_words
  br i1 %more_axes, label %locate, label %located
located:
  %base = getelementptr i8, i8* %address, i64 %next_offset
  {tile_starts}
  ; The last vector of a contiguous tile overlaps the one before it, rather than the tile's end.
  %last_vector = sub i64 %count, {lanes}
  %long = icmp sge i64 %last_vector, 0
  %direct = and i1 %dense, %long
  %limit = select i1 %direct, i64 %last_vector, i64 %count
  br label %body
body:
  %position = phi i64 [0, %located], [%next_position, %stored]
  %past = icmp sgt i64 %position, %limit
  %at = select i1 %past, i64 %limit, i64 %position
  %at_bytes = shl i64 %at, 2
  {body}
  br i1 %direct, label %store, label %spill, !prof !1
store:
  %bytes = mul i64 %at, {itemsize}
  %target.i8 = getelementptr i8, i8* %base, i64 %bytes
  %target = bitcast i8* %target.i8 to {vector}*
  store {vector} {result}, {vector}* %target, align 1
  br label %stored
spill:
  store {vector} {result}, {vector}* %buffer, align 64
  %elements = bitcast {vector}* %buffer to {element}*
  br label %scatter
scatter:
  %lane = phi i64 [0, %spill], [%next_lane, %put]
  %which = add i64 %at, %lane
  %packed = mul i64 %which, {itemsize}
  br i1 %dense, label %put, label %look_up
look_up:
  %entry.p = getelementptr i64, i64* %offsets, i64 %which
  %listed = load i64, i64* %entry.p
  br label %put
put:
  %where = phi i64 [%packed, %scatter], [%listed, %look_up]
  %source = getelementptr {element}, {element}* %elements, i64 %lane
  %one = load {element}, {element}* %source, align 1
  %slot.i8 = getelementptr i8, i8* %base, i64 %where
  %slot = bitcast i8* %slot.i8 to {element}*
  store {element} %one, {element}* %slot, align 1
  %next_lane = add i64 %lane, 1
  %next_which = add i64 %which, 1
  %in_vector = icmp slt i64 %next_lane, {lanes}
  %in_tile = icmp slt i64 %next_which, %count
  %more_lanes = and i1 %in_vector, %in_tile
  br i1 %more_lanes, label %scatter, label %stored
stored:
  %next_position = add i64 %position, {lanes}
  %more_vectors = icmp slt i64 %next_position, %count
  br i1 %more_vectors, label %body, label %tile_done
tile_done:
  %next_number = add i64 %number, 1
  %in_batch = icmp slt i64 %next_number, %batch_end
  %in_box = icmp slt i64 %next_number, %tiles
  %more_tiles = and i1 %in_batch, %in_box
  br i1 %more_tiles, label %tile, label %claim
done:
  ret void
}}
!0 = !{{!"branch_weights", i32 1, i32 50}}
!1 = !{{!"branch_weights", i32 50, i32 1}}
"""


def source(
    kernel: Callable[..., Value], parameters: Sequence[str], dtype: DType, lanes: int
) -> str:
    """The IR for `kernel(xp, key, at, parameters)`, given the NumPy codes of their types."""
    builder = Builder(lanes)
    builder.prologue += loads("%tiling", HEADER) + loads("%arguments", ("s0", "s1", "s2"))
    key, values = inputs(builder, parameters, 3)
    tile_starts: list[str] = []
    at = Coordinates(*(_coordinate(builder, n, tile_starts) for n in range(3)))

    result = narrow(builder, kernel(builder.namespace(), key, at, values), dtype)
    stored = builder.operand(result, result.dtype, True)
    lines = "\n  ".join
    return _TEMPLATE.format(
        lanes=lanes,
        itemsize=dtype.itemsize,
        element=f"i{dtype.itemsize * 8}",
        vector=f"<{lanes * (2 if dtype.kind == 'complex' else 1)} x {result.dtype}>",
        header_words=len(HEADER),
        axis_words=len(AXIS),
        prologue=lines(builder.prologue),
        axis_loads=lines(loads("%axis", AXIS)),
        locate_phis=lines(f"%c{n} = phi i64 [%s{n}, %tile], [%next{n}, %locate]" for n in range(3)),
        locate_sums=lines(
            f"%d{n} = mul i64 %index, %step{n}\n  %next{n} = add i64 %c{n}, %d{n}" for n in range(3)
        ),
        tile_starts=lines(tile_starts),
        body=lines(builder.body),
        result=stored,
    )


def inputs(builder: Builder, parameters: Sequence[str], first: int) -> tuple[Key, list[Value]]:
    """The words of `%key`, and the parameters, which start at slot `first` of `%arguments`."""
    words = ("%key", builder.emit("lshr i64 %key, 32", "i64", False).name)
    low, high = (builder.emit(f"trunc i64 {word} to i32", "i32", False) for word in words)
    slots = enumerate(parameters, first)
    return (low, high), [_parameter(builder, slot, _TYPES[name]) for slot, name in slots]


def loads(pointer: str, names: Sequence[str]) -> list[str]:
    return [
        f"%{name}.p = getelementptr i64, i64* {pointer}, i64 {slot}\n"
        f"  %{name} = load i64, i64* %{name}.p"
        for slot, name in enumerate(names)
    ]


def _parameter(builder: Builder, slot: int, dtype: str) -> Value:
    address = builder.emit(f"getelementptr i64, i64* %arguments, i64 {slot}", "", False).name
    typed = builder.emit(f"bitcast i64* {address} to {dtype}*", "", False).name
    return builder.emit(f"load {dtype}, {dtype}* {typed}", dtype, False)


def _coordinate(builder: Builder, n: int, tile_starts: list[str]) -> Value:
    """The tile's first coordinate plus the table's entries."""
    vector = builder.type("i32", True)
    tile_starts.append(f"%first{n} = trunc i64 %next{n} to i32")
    spread = builder.splat(f"%first{n}", "i32", tile_starts)
    tile_starts.append(f"%start{n} = {spread}")
    address = builder.emit(f"getelementptr i8, i8* %table{n}, i64 %at_bytes", "", True).name
    typed = builder.emit(f"bitcast i8* {address} to {vector}*", "", True).name
    entries = builder.emit(f"load {vector}, {vector}* {typed}, align 4", "i32", True)
    return entries + Value(builder, f"%start{n}", "i32", True)
