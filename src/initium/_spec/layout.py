"""`Layout`: what each axis of a stored weight means."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from initium._spec import arguments

WORDS = ("out", "in", "kernel", "batch", "...")

Blocks = int | str | Sequence[int] | Sequence[str] | Mapping[str, int]


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Layout:
    """What each axis of a stored weight means, and how the layer is connected.

    Args:
        axes: One word for each axis: `out`, `in`, `kernel`, `batch` (stacked layers or experts),
            or `...` for any number of kernel axes. A repeated word is one flattened axis.
        groups: The number of groups of a grouped or depthwise convolution.
        group_axis: The axis that runs over all groups, `"out"` or `"in"`; the other holds one
            group's channels. The default is `"out"`, except for a transposed weight whose first
            axis is `in`, as PyTorch stores it.
        blocks: Weights fused along the first `out` axis, in stored order: a count (`3`), sizes
            (`(256, 64, 64)`), labels (`"q k v"`, `"ifgo"`) or labels with sizes
            (`{"q": 256, "k": 64, "v": 64}`). Each has its own fans, and a label gives it its
            own name.
        interleave: The blocks take turns this many times, for instance once for each head.
        transposed: The layer is a transposed convolution.
        stride: The convolution's stride. It divides the fan-in of a transposed one.
        flipped: The kernel axes are stored in reverse, relative to PyTorch.
        channels_last: The `in` axis of this dense weight is a flattened channels-last image with
            this many channels. It gets the values of a layer that flattens channels first.

    >>> Layout("out in ...", groups=4)
    Layout('out in ...', groups=4)
    """

    axes: str
    groups: int = 1
    group_axis: str = "out"
    blocks: Any = None  # None, a count, or a tuple of sizes, labels or (label, size) pairs
    interleave: int = 1
    transposed: bool = False
    stride: int | tuple[int, ...] = 1
    flipped: bool = False
    channels_last: int = 1  # with one channel the two orders are the same

    def __init__(
        self,
        axes: str | Sequence[str],
        *,
        groups: int = 1,
        group_axis: str | None = None,
        blocks: Blocks | None = None,
        interleave: int = 1,
        transposed: bool = False,
        stride: int | Sequence[int] = 1,
        flipped: bool = False,
        channels_last: int = 1,
    ) -> None:
        words = _words(axes)
        if group_axis is None:
            group_axis = _default_group_axis(words, transposed)
        strides = arguments.integers("stride", stride)
        vars(self).update(
            axes=" ".join(words),
            groups=arguments.integer("groups", groups),
            group_axis=arguments.choice("group_axis", group_axis, ("out", "in")),
            blocks=_blocks(blocks),
            interleave=arguments.integer("interleave", interleave),
            transposed=arguments.flag("transposed", transposed),
            stride=strides[0] if len(strides) == 1 else strides,
            flipped=arguments.flag("flipped", flipped),
            channels_last=arguments.integer("channels_last, a number of channels,", channels_last),
        )
        if self.groups > 1 and self.group_axis not in words:
            raise ValueError(f'groups need an "{self.group_axis}" axis in layout "{self.axes}".')
        if self.blocks is None and self.interleave > 1:
            raise ValueError(f"interleave={interleave} needs blocks to interleave.")
        if self.blocks is not None and "out" not in words:
            raise ValueError(f'blocks divide an "out" axis, and layout "{self.axes}" has none.')
        if self.blocks is not None and self.groups > 1:
            raise ValueError("A layout takes blocks or groups, not both.")
        dense = [word for word in words if word not in ("out", "batch")] == ["in"]
        if self.channels_last > 1 and (self.groups > 1 or not dense):
            raise ValueError(
                'channels_last is for the dense layer after a flatten: one "in" axis, no kernel '
                f'axes and no groups, as in Layout("in out", channels_last=16). Got {self}.'
            )

    def roles(self, shape: tuple[int, ...]) -> tuple[str, ...]:
        """One word for each axis of `shape`, with `...` expanded."""
        words = self.axes.split()
        named = len(words) - words.count("...")
        if "..." in words and len(shape) >= named:
            at = words.index("...")
            words[at : at + 1] = ["kernel"] * (len(shape) - named)
        if len(words) != len(shape):
            hint = ""
            if len(shape) > 2 and words in (["out", "in"], ["in", "out"]):
                example = "out in ..." if words[0] == "out" else "... in out"
                hint = f' For a convolution use "{example}".'
            raise ValueError(
                f'layout "{self.axes}" names {named} axes, but shape {shape} has {len(shape)}.'
                + hint
            )
        return tuple(words)

    def to_config(self) -> dict[str, Any]:
        """Plain data from which `Layout(**config)` builds an equal layout."""
        plain = Layout(self.axes, transposed=self.transposed)
        changed = {key: value for key, value in vars(self).items() if value != vars(plain)[key]}
        return {"axes": self.axes, **changed, **({"transposed": True} if self.transposed else {})}

    def __hash__(self) -> int:
        return hash(self.axes)  # quick, for the caches; equality tells the options apart

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Layout, **self.to_config()), ()

    def __repr__(self) -> str:
        options = [f"{key}={value!r}" for key, value in self.to_config().items() if key != "axes"]
        return f"Layout({', '.join([repr(self.axes), *options])})"


Layout.__module__ = "initium"  # pickles name it, so they must name the public path
LayoutLike = Layout | str | Sequence[str]
_from_text = functools.lru_cache(maxsize=256)(Layout)


def as_layout(layout: LayoutLike | None) -> Layout | None:
    if layout is None or isinstance(layout, Layout):
        return layout
    return _from_text(layout) if isinstance(layout, str) else Layout(layout)


def _default_group_axis(words: list[str], transposed: bool) -> str:
    first = next((word for word in words if word != "batch"), None)
    return "in" if transposed and first == "in" else "out"


def _words(axes: Any) -> list[str]:
    if isinstance(axes, list | tuple):
        axes = " ".join("..." if word is ... else str(word) for word in axes)
    if not isinstance(axes, str):
        raise TypeError(f'layout must be a string such as "out in" or a Layout, got {axes!r}.')
    spaced = axes.replace(",", " ").replace("…", "...").replace("...", " ... ")
    words = [arguments.choice("each word of layout", word, WORDS) for word in spaced.split()]
    if words.count("...") > 1:
        raise ValueError(f'layout may hold "..." once, got "{axes}".')
    return words


def _blocks(blocks: Any) -> Any:
    if blocks is None:
        return None
    if not isinstance(blocks, Iterable):
        return arguments.integer("blocks", blocks)
    if isinstance(blocks, str):
        text, blocks = blocks, arguments.labels(blocks)
        if "".join(blocks) == text.strip() and not text.strip().isalpha():
            raise ValueError(
                f'blocks="{text}" is not a letter for each block. Use a list of labels.'
            )
    if isinstance(blocks, set | frozenset):
        raise TypeError(f"blocks must be in stored order, which a set lacks; got {blocks!r}.")
    entries = tuple(blocks.items() if isinstance(blocks, Mapping) else blocks)
    if not entries:
        raise ValueError("blocks must not be empty.")
    if all(isinstance(entry, str) for entry in entries):
        return _labels(entries)
    if all(isinstance(entry, list | tuple) and len(entry) == 2 for entry in entries):
        labels, sizes = zip(*entries, strict=True)
        return tuple(zip(_labels(labels), arguments.integers("blocks", sizes), strict=True))
    return arguments.integers("blocks", entries)


def _labels(labels: tuple[Any, ...]) -> tuple[str, ...]:
    if not all(isinstance(label, str) and label for label in labels):
        raise TypeError(f"The labels of blocks must be non-empty strings, got {labels!r}.")
    if len(set(labels)) < len(labels):
        raise ValueError(f"The labels of blocks must differ, or the blocks are equal: {labels!r}.")
    return labels
