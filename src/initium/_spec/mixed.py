"""The initializers that serve whole models, and that no factory builds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from initium._spec.initializer import Initializer


class Mixed(Initializer):
    """An initializer for each part, in the order of `Geometry.parts`."""

    inits: tuple[Initializer, ...]

    def __init__(self, inits: Sequence[Initializer]) -> None:
        super().__init__("mixed", inits=tuple(inits))
        vars(self).update(
            inits=tuple(inits),
            random=any(init.random for init in inits),
            cacheable=all(init.cacheable for init in inits),
        )


class Verbatim(Initializer):
    """Given values, of the target's whole shape and its dtype. In a trace they may be traced."""

    random, cacheable = False, False
    values: np.ndarray[Any, Any]

    def __init__(self, values: np.ndarray[Any, Any]) -> None:
        super().__init__("verbatim", at=id(values))
        vars(self)["values"] = values


def mixed(inits: Sequence[Initializer]) -> Initializer:
    return inits[0] if len(set(inits)) == 1 else Mixed(inits)
