"""What libraries built on PyTorch tell the reader about their modules."""

import importlib
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from initium._models.slots import Slots
from initium._spec.initializer import Initializer

# The first to answer for a module wins, and either of the first two may sit inside the last.
_LIBRARIES = {"peft": "peft", "timm": "timm", "transformers.modeling_utils": "transformers"}


class Library:
    """The hooks of one library. Each answers None, or nothing, for a module that is not its own."""

    def slots(self, module: Any) -> Slots | None:
        """What its arrays are. `register_layer` overrides this, and this overrides `torch.nn`'s."""
        return None

    def name(self, parent: Any, key: str) -> str | None:
        """The component that the child `key` adds to logical names: "" if `parent` wraps it."""
        return None

    def ties(self, model: Any) -> Iterable[tuple[str, str]]:
        """Pairs of paths from `model`, as `get_parameter` takes them, that should be one tensor.

        The reader ties a pair if either is abstract. It keeps the second, unless only the first
        has values.
        """
        return ()

    def rebuilt(self, module: Any, attribute: str, layers: Sequence[Any]) -> Initializer | None:
        """The values of an abstract buffer. `layers` runs from the model down to `module`."""
        return None

    def finish(self, model: Any, written: Sequence[Any]) -> None:
        """Called after the last write, with the parameters and buffers that were written."""


def active(model: Any) -> Sequence[Library]:
    """For one reading of `model`, those of the libraries that the program has imported."""
    return [
        importlib.import_module(f"{__name__}.{adapter}").LIBRARY(model)
        for module, adapter in _LIBRARIES.items()
        if module in sys.modules
    ]
