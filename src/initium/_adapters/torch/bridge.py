"""`bridge`: any initializer of the core, as a function like those of `torch.nn.init`."""

import itertools
from typing import Any

from torch import Generator, Tensor

from initium._adapters.torch.call import call
from initium._adapters.torch.schemes import BRIDGED
from initium._spec.initializer import Initializer, check_initializer
from initium._spec.layout import LayoutLike, as_layout

_numbers = itertools.count()


class Bridge:
    """An in-place function of one tensor. It prints, copies and pickles."""

    def __init__(self, init: Initializer, layout: LayoutLike | None) -> None:
        self._init, self._layout = check_initializer(init), as_layout(layout)
        self._number = next(_numbers)
        BRIDGED[self._number] = init

    def __call__(
        self,
        tensor: Tensor,
        generator: Generator | None = None,
        *,
        seed: Any = None,
        name: str | None = None,
        layout: LayoutLike | None = None,
    ) -> Tensor:
        layout = self._layout if layout is None else layout
        return call("bridge", tensor, (self._number,), generator, seed, name, layout)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bridge, (self._init, self._layout)

    def __repr__(self) -> str:
        return f"bridge({self._init}{f', layout={self._layout}' if self._layout else ''})"


def bridge(init: Initializer, *, layout: LayoutLike | None = None) -> Bridge:
    """`init` as `function(tensor, generator=None, *, seed, name, layout)`, which fills in place.

    The layout is PyTorch's, `"out in ..."`, unless one is given here or in the call.

    >>> import torch, initium
    >>> bridge(initium.identity(gain=2))(torch.empty(2, 2)).tolist()
    [[2.0, 0.0], [0.0, 2.0]]
    """
    return Bridge(init, layout)
