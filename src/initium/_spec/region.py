"""`region=`: a box of a weight, written as a NumPy index."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from initium._spec import arguments


class Region(NamedTuple):
    ranges: tuple[range, ...]
    dropped: tuple[int, ...] = ()  # the axes that an integer selects from

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(kept) for axis, kept in enumerate(self.ranges) if axis not in self.dropped)

    @property
    def subscript(self) -> tuple[Any, ...]:
        return tuple(
            kept.start if axis in self.dropped else slice(kept.start, kept.stop, kept.step)
            for axis, kept in enumerate(self.ranges)
        )

    def chunks(self, limit: int) -> Iterator[tuple[tuple[slice, ...], "Region"]]:
        """Cover this region with regions of at most `limit` elements, each with its index here."""
        lengths = list(map(len, self.ranges))
        steps = [max(1, limit // math.prod(lengths[axis + 1 :])) for axis in range(len(lengths))]
        cuts = [
            [slice(start, min(start + step, length)) for start in range(0, length, step)]
            for length, step in zip(lengths, steps, strict=True)
        ]
        for box in itertools.product(*cuts):
            ranges = tuple(kept[cut] for kept, cut in zip(self.ranges, box, strict=True))
            index = tuple(cut for axis, cut in enumerate(box) if axis not in self.dropped)
            yield index, Region(ranges, self.dropped)

    def take(self, inner: Sequence[range]) -> "Region":
        """A box within this region, given by its positions on each axis that is not dropped."""
        cuts = (slice(cut.start, cut.stop, cut.step) for cut in inner)
        axes = enumerate(self.ranges)
        ranges = tuple(kept if axis in self.dropped else kept[next(cuts)] for axis, kept in axes)
        return Region(ranges, self.dropped)

    def overlaps(self, held: Sequence[Sequence[range]]) -> Iterator[tuple["Region", "Region"]]:
        """The boxes of this region that a shard holds: each in the weight, and in the shard.

        On each axis the shard stores the stretches `held`, one after another.
        """
        axes = [list(_overlaps(*axis)) for axis in zip(self.ranges, held, strict=True)]
        for box in itertools.product(*axes):
            yield Region(tuple(pair[0] for pair in box)), Region(tuple(pair[1] for pair in box))


def _overlaps(kept: range, spans: Sequence[range]) -> Iterator[tuple[range, range]]:
    stored = 0
    for span in spans:
        first, stop = (len(range(kept.start, end, kept.step)) for end in (span.start, span.stop))
        if both := kept[first:stop]:
            shift = stored - span.start
            yield both, range(both.start + shift, both[-1] + 1 + shift, both.step)
        stored += len(span)


def parse(region: Any, shape: tuple[int, ...]) -> Region:
    """Unlike NumPy's indexing, a slice that reaches past the shape is an error."""
    if isinstance(region, list) and not any(isinstance(entry, slice) for entry in region):
        raise TypeError(
            f"region {region} could mean one index for each axis or a list of rows. "
            "Use a tuple of slices and integers."
        )
    entries = list(region) if isinstance(region, list | tuple) else [region]
    at = next((i for i, entry in enumerate(entries) if entry is ...), len(entries))
    del entries[at : at + 1]
    if len(entries) > len(shape):
        raise ValueError(f"region has {len(entries)} axes, but shape {shape} has {len(shape)}.")
    entries[at:at] = [slice(None)] * (len(shape) - len(entries))

    ranges, dropped = [], []
    for axis, (entry, size) in enumerate(zip(entries, shape, strict=True)):
        if isinstance(entry, slice):
            start, stop = _position(entry.start, 0, size), _position(entry.stop, size, size)
            step = (
                1 if entry.step is None else arguments.integer("the step of a region", entry.step)
            )
        else:
            start = _position(arguments.integer("an entry of region", entry, least=None), 0, size)
            stop, step = start + 1, 1
            dropped.append(axis)
        if not 0 <= start <= stop <= size:
            raise ValueError(f"region has {entry} on axis {axis}, which is outside shape {shape}.")
        ranges.append(range(start, stop, step))
    return Region(tuple(ranges), tuple(dropped))


def _position(value: Any, default: int, size: int) -> int:
    if value is None:
        return default
    position = arguments.integer("a bound of region", value, least=None)
    return position + size if position < 0 else position
