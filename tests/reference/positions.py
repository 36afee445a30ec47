"""The page's "Names of blocks and slices" and "Positions"."""

import math
from typing import NamedTuple


class Place(NamedTuple):
    name: str | None
    label: str | None
    first_row: int  # of the matrix: one batch slice, group and block
    fused: tuple[int, int]  # `out` and `O`, with all blocks laid end to end
    out: int
    in_: int
    tap: int
    outs: int  # O
    ins: int  # I
    taps: int  # K
    centre: int
    strides: int  # what divides the fan-in

    @property
    def column(self):
        return self.in_ * self.taps + self.tap

    @property
    def counter(self):
        return self.first_row + self.out, self.column

    @property
    def fans(self):
        return self.ins * self.taps / self.strides, self.outs * self.taps


def locate(
    index,
    shape,
    name,
    axes=None,
    groups=1,
    group_axis=None,
    blocks=None,
    interleave=1,
    transposed=False,
    stride=1,
    flipped=False,
    channels_last=1,
):
    """The place of the stored element `index`. The options are those of `Layout`."""
    roles = _roles(axes, len(shape))
    # The axes of each role, as (index, size) in stored order.
    out_axes, in_axes, kernel_axes, batch_axes = (
        [(i, size) for i, size, role in zip(index, shape, roles, strict=True) if role == wanted]
        for wanted in ("out", "in", "kernel", "batch")
    )

    while name and "{batch}" in name:
        name = name.replace("{batch}", str(batch_axes.pop(0)[0]), 1)
    batch, _ = _flatten(batch_axes)

    tap, taps = _flatten([(k - 1 - i if flipped else i, k) for i, k in kernel_axes])
    centre, _ = _flatten([((k - 1) // 2, k) for _, k in kernel_axes])
    strides = [stride] * len(kernel_axes) if isinstance(stride, int) else stride

    label, earlier, (_, all_outs) = None, 0, _flatten(out_axes)
    if blocks is not None:
        (i, size), rest = out_axes[0], out_axes[1:]
        labels, sizes = _blocks(blocks, size)
        block, i = _find_block(i, sizes, interleave)
        label, out_axes = labels[block], [(i, sizes[block]), *rest]
        earlier = sum(sizes[:block]) * _flatten(rest)[1]

    (out, outs), (in_, ins) = _flatten(out_axes), _flatten(in_axes)
    pixel, channel = divmod(in_, channels_last)
    in_ = channel * (ins // channels_last) + pixel
    if group_axis is None:
        first = next((role for role in roles if role != "batch"), None)
        group_axis = "in" if transposed and first == "in" else "out"
    if group_axis == "out":
        outs //= groups
        group, out = divmod(out, outs)
    else:
        ins //= groups
        group, in_ = divmod(in_, ins)

    if blocks is None or label is not None:
        first_row = (batch * groups + group) * outs
    else:
        first_row = batch * all_outs + earlier
    name = name if label is None else _block_name(name, label)
    divisor = math.prod(strides) if transposed else 1
    fused = (out, outs) if blocks is None else (earlier + out, all_outs)
    return Place(name, label, first_row, fused, out, in_, tap, outs, ins, taps, centre, divisor)


def _roles(axes, rank):
    if axes is None:
        return ["in" if axis else "out" for axis in range(rank)]
    return axes.replace("...", " kernel " * (rank - len(axes.split()) + 1)).split()


def _flatten(axes):
    position, count = 0, 1
    for i, size in axes:
        position, count = position * size + i, count * size
    return position, count


def _blocks(blocks, size):
    """Labels and sizes, from a count or a list of sizes, of labels, or of both in pairs."""
    if isinstance(blocks, int):
        blocks = [size // blocks] * blocks
    if isinstance(blocks[0], int):
        return [None] * len(blocks), blocks
    if isinstance(blocks[0], str):
        return blocks, [size // len(blocks)] * len(blocks)
    return zip(*blocks, strict=True)


def _find_block(i, sizes, turns):
    turn, i = divmod(i, sum(sizes) // turns)
    block = 0
    while i >= (share := sizes[block] // turns):
        block, i = block + 1, i - share
    return block, turn * share + i


def _block_name(name, label):
    if name is None:
        return label
    if "{block}" in name:
        return name.replace("{block}", label)
    *path, last = name.split(".")
    return ".".join([*path, label, last])
