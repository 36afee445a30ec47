"""A layout applied to a shape: the logical weights that one stored array holds, and their fans."""

import itertools
import math
from typing import NamedTuple

from initium._spec.layout import Layout

COUNTER_LIMIT = 2**32
MAX_PARTS = 2**20


class Block(NamedTuple):
    label: str | None
    size: int  # along the first out axis


class Weight(NamedTuple):
    """The sizes of a logical weight: all that an initializer may depend on."""

    roles: tuple[str, ...]
    matrices: int  # unnamed batch slices × groups
    outputs: int  # of one group
    inputs: int  # of one group
    kernel: tuple[int, ...]
    fan_in: float | None  # None where the layout does not tell
    fan_out: float | None
    label: str | None  # of the block
    span: range  # the outputs that it takes of the whole fused weight
    fused_outputs: int

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def columns(self) -> int:
        return self.inputs * self.taps

    @property
    def centre(self) -> int:
        """The flattened position of the kernel's middle tap; the lower one of two."""
        position = 0
        for size in self.kernel:
            position = position * size + (size - 1) // 2
        return position


class Part(NamedTuple):
    """The share of a stored array that has one key and one distribution."""

    weight: Weight
    slices: tuple[int, ...]  # its index on each named batch axis
    first_row: int


class Geometry:
    """The parts of a stored array, ordered by batch slice and then by block.

    The first `named_axes` batch axes have a name for each slice.
    """

    def __init__(self, layout: Layout, shape: tuple[int, ...], named_axes: int = 0) -> None:
        self.layout, self.shape, self.roles = layout, shape, layout.roles(shape)
        batch_axes = self.axes("batch")
        if named_axes > len(batch_axes):
            raise ValueError(
                f'name holds "{{batch}}" {named_axes} times, but layout "{layout.axes}" has '
                f"{len(batch_axes)} batch axes."
            )
        self._check_groups()
        self._check_channels()
        self.blocks = self._blocks()
        # Rows advance by one step along an unnamed batch axis only while all blocks share a key
        # or a size. Otherwise each slice becomes a part of its own, as a named one always does.
        ragged = len({block.size for block in self.blocks}) > 1
        self.part_axes = batch_axes if ragged else batch_axes[:named_axes]
        self.labelled = self.blocks[0].label is not None
        self.weights = self._weights()
        self.parts = self._parts(named_axes)

    def axes(self, role: str) -> list[int]:
        return [axis for axis, word in enumerate(self.roles) if word == role]

    def size(self, role: str) -> int:
        return math.prod(self.shape[axis] for axis in self.axes(role))

    def rows_per_matrix(self, weight: Weight) -> int:
        """Labelled blocks count their own rows; unlabelled ones share those of the whole."""
        return weight.outputs if self.labelled else weight.fused_outputs

    def _per_group(self, role: str) -> int:
        return self.size(role) // (self.layout.groups if self.layout.group_axis == role else 1)

    def _check_groups(self) -> None:
        groups, role = self.layout.groups, self.layout.group_axis
        if groups > 1 and (size := self.shape[self.axes(role)[0]]) % groups:
            other = "in" if role == "out" else "out"
            raise ValueError(
                f'groups={groups} does not divide the "{role}" axis of shape {self.shape}, which '
                f'has {size}. If the "{other}" axis runs over all groups, use group_axis="{other}".'
            )

    def _check_channels(self) -> None:
        if self.size("in") % self.layout.channels_last:
            raise ValueError(
                f'channels_last={self.layout.channels_last} does not divide the "in" axis of shape '
                f"{self.shape}, which has {self.size('in')}. Give the flattened image's channels."
            )

    def _blocks(self) -> list[Block]:
        spec, turns = self.layout.blocks, self.layout.interleave
        length = self.shape[self.axes("out")[0]] if "out" in self.roles else 1
        if spec is None:
            return [Block(None, length)]
        where = f'the "out" axis of shape {self.shape}, which has {length}'
        count = spec if isinstance(spec, int) else len(spec)
        if count > MAX_PARTS:
            raise ValueError(f"A layout may have at most {MAX_PARTS} blocks, got {count}.")
        if isinstance(spec, int) or isinstance(spec[0], str):
            if length % count:
                raise ValueError(f"{count} equal blocks do not divide {where}.")
            labels = [None] * count if isinstance(spec, int) else spec
            blocks = [Block(label, length // count) for label in labels]
        else:
            blocks = [Block(None, x) if isinstance(x, int) else Block(*x) for x in spec]
        sizes = tuple(block.size for block in blocks)
        if sum(sizes) != length:
            raise ValueError(f"blocks of sizes {sizes} do not add up to {where}.")
        if any(size % turns for size in sizes):
            raise ValueError(f"interleave={turns} does not divide blocks of sizes {sizes}.")
        return blocks

    def _weights(self) -> list[Weight]:
        kernel = tuple(self.shape[axis] for axis in self.axes("kernel"))
        taps, inputs, fused = math.prod(kernel), self._per_group("in"), self._per_group("out")
        stacked = [self.shape[axis] for axis in self.axes("batch") if axis not in self.part_axes]
        matrices = math.prod(stacked) * self.layout.groups
        stride = self._stride(len(kernel))
        fan_in = inputs * taps / stride if stride > 1 else inputs * taps
        length = max(sum(block.size for block in self.blocks), 1)
        weights, start = [], 0
        for block in self.blocks:
            outputs = fused * block.size // length
            weights.append(
                Weight(
                    self.roles,
                    matrices,
                    outputs,
                    inputs,
                    kernel,
                    fan_in if kernel or "in" in self.roles else None,
                    outputs * taps if kernel or "out" in self.roles else None,
                    block.label,
                    range(start, start + outputs),
                    fused,
                )
            )
            start += outputs
        return weights

    def _stride(self, rank: int) -> int:
        """By how much a transposed convolution spreads each input over more outputs."""
        stride = self.layout.stride
        strides = (stride,) * rank if isinstance(stride, int) else stride
        if len(strides) != rank:
            raise ValueError(
                f"stride {stride} does not fit the {rank} kernel axes of {self.shape}."
            )
        return math.prod(strides) if self.layout.transposed else 1

    def _parts(self, named_axes: int) -> list[Part]:
        sizes = [self.shape[axis] for axis in self.part_axes]
        if math.prod(sizes) * len(self.weights) > MAX_PARTS:
            raise ValueError(f"shape {self.shape} has over {MAX_PARTS} named slices and blocks.")
        unnamed = math.prod(self.shape[axis] for axis in self.axes("batch")[named_axes:])
        for weight in self.weights:
            rows = unnamed * self.layout.groups * self.rows_per_matrix(weight)
            if max(rows, weight.columns) > COUNTER_LIMIT:
                raise ValueError(
                    f"shape {self.shape} has {rows} outputs of {weight.columns} inputs; "
                    "the limit is 2**32 of each."
                )
        repeats, parts = math.prod(sizes[named_axes:]), []
        for position, index in enumerate(itertools.product(*map(range, sizes))):
            for weight in self.weights:
                first_row = position % repeats * self.rows_per_matrix(weight)
                first_row += 0 if self.labelled else weight.span.start
                parts.append(Part(weight, index[:named_axes], first_row))
        return parts
