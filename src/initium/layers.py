"""Layers declared by their sizes, for `initium.parameters`. They hold no arrays.

The names of their parameters decide the values, so they are as fixed as the stream.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from initium._models.parameter import Parameter, Role, changed
from initium._models.storage import Storage, stored_shape
from initium._models.tree import Layer
from initium._spec import arguments
from initium._spec.layout import Layout, LayoutLike, as_layout

__all__ = [
    "GRU",
    "LSTM",
    "Array",
    "Attention",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dense",
    "Embedding",
    "GroupNorm",
    "Layer",
    "LayerNorm",
    "PReLU",
]


@dataclass(frozen=True)
class Dense(Layer):
    """A fully connected layer: `weight` and `bias`."""

    inputs: int
    outputs: int
    _: KW_ONLY
    bias: bool = True

    def _describe(self, name: str, storage: Storage) -> Any:
        bias: Role | None = "bias" if self.bias else None
        return _affine(name, "dense", bias, storage.matrix, self.inputs, self.outputs)


@dataclass(frozen=True)
class Conv(Layer):
    """A convolution: `weight` and `bias`. `kernel` has a size for each spatial axis."""

    inputs: int
    outputs: int
    kernel: Sequence[int]
    _: KW_ONLY
    groups: int = 1
    bias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        kernel = arguments.integers("kernel", self.kernel)
        if not kernel or not hasattr(self.kernel, "__len__"):
            raise ValueError(
                "kernel must have a size for each spatial axis, as in (3,) or (3, 3); "
                f"got {self.kernel!r}."
            )
        vars(self)["kernel"] = kernel
        _check_divides(self, "groups", "inputs", "outputs")

    def _layout(self, storage: Storage) -> Layout:
        return changed(storage.kernel, groups=self.groups)

    def _describe(self, name: str, storage: Storage) -> Any:
        bias: Role | None = "bias" if self.bias else None
        layout = self._layout(storage)
        return _affine(name, "conv", bias, layout, self.inputs, self.outputs, self.kernel)


@dataclass(frozen=True, kw_only=True)
class ConvTranspose(Conv):
    """A transposed convolution: `weight` and `bias`. `stride` divides its fan-in."""

    stride: int | Sequence[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        stride, rank = arguments.integers("stride", self.stride), len(self.kernel)
        if len(stride) not in (1, rank):
            raise ValueError(f"stride {self.stride!r} does not fit kernel {self.kernel}.")
        vars(self)["stride"] = stride * (rank // len(stride))

    def _layout(self, storage: Storage) -> Layout:
        return changed(storage.transposed_kernel, groups=self.groups, stride=self.stride)


@dataclass(frozen=True)
class BatchNorm(Layer):
    """`weight` and `bias`; with `statistics`, also `running_mean` and `running_var`."""

    channels: int
    _: KW_ONLY
    statistics: bool = False

    def _describe(self, name: str, storage: Storage) -> Any:
        roles: dict[str, Role] = {"weight": "scale", "bias": "offset"}
        if self.statistics:
            roles |= {"running_mean": "running_mean", "running_var": "running_var"}
        return _elementwise(name, (self.channels,), **roles)


@dataclass(frozen=True)
class LayerNorm(Layer):
    """`weight` and `bias`, of the normalized shape. Without `bias` it also serves an RMS norm."""

    shape: int | Sequence[int]
    _: KW_ONLY
    bias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["shape"] = arguments.integers("shape", self.shape)

    def _describe(self, name: str, storage: Storage) -> Any:
        offset: dict[str, Role] = {"bias": "offset"} if self.bias else {}
        return _elementwise(name, arguments.shape(self.shape), weight="scale", **offset)


@dataclass(frozen=True)
class GroupNorm(Layer):
    """`weight` and `bias`, with one value for each channel."""

    channels: int
    _: KW_ONLY
    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_divides(self, "groups", "channels")

    def _describe(self, name: str, storage: Storage) -> Any:
        return _elementwise(name, (self.channels,), weight="scale", bias="offset")


@dataclass(frozen=True)
class LSTM(Layer):
    """`input.weight`, `input.bias` and `recurrent.weight`, each with the gates i, f, g, o."""

    inputs: int
    hidden: int
    _: KW_ONLY
    bias: bool = True

    def _describe(self, name: str, storage: Storage) -> Any:
        return _cell(self, name, storage, "ifgo", "lstm_bias" if self.bias else None, None)


@dataclass(frozen=True)
class GRU(Layer):
    """`input.weight`, `input.bias` and `recurrent.weight`, each with the gates r, z, n.

    `recurrent_bias` adds `recurrent.bias`, for a cell that applies the reset gate after it.
    """

    inputs: int
    hidden: int
    _: KW_ONLY
    bias: bool = True
    recurrent_bias: bool = False

    def _describe(self, name: str, storage: Storage) -> Any:
        second: Role | None = "recurrent_bias" if self.recurrent_bias else None
        return _cell(self, name, storage, "rzn", "bias" if self.bias else None, second)


@dataclass(frozen=True)
class Embedding(Layer):
    """`weight`, a table with a row for each entry of the vocabulary."""

    vocabulary: int
    features: int

    def _describe(self, name: str, storage: Storage) -> Any:
        return _affine(name, "embedding", None, Layout("out in"), self.features, self.vocabulary)


@dataclass(frozen=True)
class Attention(Layer):
    """The projections `query`, `key`, `value` and `out`, each with `weight` and `bias`.

    Args:
        features: The width of the queries' source and of the result.
        heads: The number of heads, which lie one after another along a projection's axis.
        head_size: The width of one head; `features / heads` by default.
        kv_heads: The number of key and value heads, for grouped-query attention.
        context: The width of the keys' and values' source, for cross-attention.
    """

    features: int
    heads: int
    _: KW_ONLY
    head_size: int | None = None
    kv_heads: int | None = None
    context: int | None = None
    bias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.head_size is None:
            _check_divides(self, "heads", "features")
        if self.kv_heads is not None:
            _check_divides(self, "kv_heads", "heads")

    def _describe(self, name: str, storage: Storage) -> Any:
        size = self.head_size or self.features // self.heads
        query = self.features, self.heads * size
        key = self.context or self.features, (self.kv_heads or self.heads) * size
        bias: Role | None = "bias" if self.bias else None
        return {
            part: _affine(f"{name}.{part}", "attention", bias, storage.matrix, *sizes)
            for part, sizes in {
                "query": query,
                "key": key,
                "value": key,
                "out": query[::-1],
            }.items()
        }


@dataclass(frozen=True)
class PReLU(Layer):
    """`weight`, the negative slope: one for all channels, or one for each."""

    channels: int = 1

    def _describe(self, name: str, storage: Storage) -> Any:
        return _elementwise(name, (self.channels,), weight="slope")


@dataclass(frozen=True)
class Array(Layer):
    """A bare array, with one shape on every backend. A rule must give it an initializer.

    `layout` is required for two or more axes.
    """

    shape: int | Sequence[int]
    layout: LayoutLike | None = None

    def __post_init__(self) -> None:
        shape, layout = arguments.shape(self.shape), as_layout(self.layout)
        if layout is None and len(shape) > 1:
            raise ValueError(f'layout is required for shape {shape}, as in layout="out in".')
        layout = layout or Layout(["out"] * len(shape))
        if layout.blocks is not None:
            raise ValueError(f"{layout} has blocks. Declare each block as an Array of its own.")
        layout.roles(shape)
        vars(self).update(shape=shape, layout=layout)

    def _describe(self, name: str, storage: Storage) -> Any:
        return Parameter(name, None, **vars(self))


def _affine(
    name: str,
    role: Role,
    bias: Role | None,
    layout: Layout,
    inputs: int,
    outputs: int,
    kernel: Sequence[int] = (),
) -> dict[str, Parameter]:
    shape = stored_shape(layout, inputs, outputs, kernel)
    found = {"weight": Parameter(f"{name}.weight", role, shape, layout)}
    if bias:
        along = Layout("out", blocks=layout.blocks)
        found["bias"] = Parameter(f"{name}.bias", bias, (outputs,), along)
    return found


def _cell(
    cell: LSTM | GRU,
    name: str,
    storage: Storage,
    gates: str,
    bias: Role | None,
    second: Role | None,
) -> dict[str, Any]:
    layout, width = changed(storage.matrix, blocks=gates), len(gates) * cell.hidden
    return {
        "input": _affine(f"{name}.input", "rnn_input", bias, layout, cell.inputs, width),
        "recurrent": _affine(f"{name}.recurrent", "recurrent", second, layout, cell.hidden, width),
    }


def _elementwise(name: str, shape: tuple[int, ...], **roles: Role) -> dict[str, Parameter]:
    layout = Layout(["out"] * len(shape))
    return {key: Parameter(f"{name}.{key}", role, shape, layout) for key, role in roles.items()}


def _check_divides(layer: Layer, divisor: str, *sizes: str) -> None:
    values = vars(layer)
    for size in sizes:
        if values[size] % values[divisor]:
            raise ValueError(f"{divisor}={values[divisor]} does not divide {size}={values[size]}.")
