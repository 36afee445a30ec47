"""One stored array whose blocks or slices have different initializers."""

from collections.abc import Sequence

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


def mixed(inits: Sequence[Initializer]) -> Initializer:
    return inits[0] if len(inits) == 1 or len(set(inits)) == 1 else Mixed(inits)
