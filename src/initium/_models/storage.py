"""The order of axes in which each backend's functional operations take a weight."""

from collections.abc import Sequence
from typing import NamedTuple

import _initium_backends as backends
from initium._spec.layout import Layout


class Storage(NamedTuple):
    """The layouts of a matrix and of the two kinds of kernel, before groups, blocks and stride."""

    matrix: Layout
    kernel: Layout
    transposed_kernel: Layout


_CHANNELS_LAST = Storage(
    Layout("in out"), Layout("... in out"), Layout("... in out", transposed=True, flipped=True)
)
_EXCEPTIONS = {
    "torch": Storage(Layout("out in"), Layout("out in ..."), Layout("in out ...", transposed=True)),
    "tensorflow": _CHANNELS_LAST._replace(
        transposed_kernel=Layout("... out in", transposed=True, group_axis="in")
    ),
}


def storage_of(backend: backends.Backend) -> Storage:
    return _EXCEPTIONS.get(backend.name, _CHANNELS_LAST)


def stored_shape(
    layout: Layout, inputs: int, outputs: int, kernel: Sequence[int] = ()
) -> tuple[int, ...]:
    """The shape of the weight of a layer with this many channels in all."""
    channels = {"in": inputs // layout.groups, "out": outputs // layout.groups}
    channels[layout.group_axis] *= layout.groups
    sizes = {"...": kernel, **{word: [size] for word, size in channels.items()}}
    return tuple(size for word in layout.axes.split() for size in sizes[word])
