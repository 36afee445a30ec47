"""The contract of a reader, which describes the models of one framework and decides nothing."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from _initium_backends import Backend
from initium._models.slots import Slots
from initium._seeds import settle
from initium._spec.initializer import Initializer

# A framework's module, the base class of its layers, and the adapter that reads them. A Keras layer
# may also be a module of its backend, so Keras comes first.
_READERS = (
    ("keras", "Layer", "keras.reader"),
    ("torch.nn", "Module", "torch.reader"),
    ("flax.nnx", "Module", "nnx.reader"),
    ("flax.linen", "Module", "linen.reader"),
    ("equinox", "Module", "equinox.reader"),
)


class Stored:
    """An array of a model. A reader gives the same object wherever a tied array appears."""

    shape: tuple[int, ...]
    dtype: Any  # the one that it will have once it is written
    buffer = False  # state that is not learned: without a role, it keeps its values
    abstract = False  # it has no values yet
    obstacle: str | None = None  # why it cannot be written, as the rest of a sentence on its name
    normalized = False  # it is divided by its own norm, so it must not be zero
    stack_axes: tuple[int, ...] = ()  # the axes that scanning added, outermost first
    keys: tuple[str, ...] = ()  # the attributes that really hold it, if it is computed from those

    def write(self, fill: Callable[[Any], None]) -> None:
        """Call `fill` on something that `initium.fill` takes, and make that the array's value.

        It must hold the present values, if there are any, since `fill` may write only a part.
        """
        raise NotImplementedError

    def read(self) -> np.ndarray[Any, Any]:
        raise NotImplementedError

    def rebuilt(self) -> Initializer | None:
        """For a buffer without a role, the values that its layer gives it, if those are known."""
        return None


@dataclass(slots=True)
class Node:
    """A layer, or a list of layers, in a model's tree.

    Attributes:
        key: What the parent calls it, in the framework's own paths.
        name: Its component of logical names. It is empty for a wrapper, and None where the
            framework numbers or names the layer by itself.
        arrays: Those that it holds itself, by attribute.
        slots: What they are, from `slots_of`. A dotted key goes by `key`, and skips wrappers.
        children: In order, with those that hold no array.
        stacked: How many stack axes its index adds to the names below it.
        optional: The framework writes its paths both with `key` and without.
    """

    layer: Any
    key: str = ""
    name: str | None = ""
    arrays: dict[str, Stored] = field(default_factory=dict)
    slots: Slots = field(default_factory=dict)
    children: list["Node"] = field(default_factory=list)
    stacked: int = 0
    optional: bool = False


class Request(NamedTuple):
    """The arguments of a call that only a reader understands."""

    inputs: Any = None
    variables: Any = None
    device: Any = None
    dtype: str | None = None
    prefix: str | None = None


class Reader:
    """One model, read for one call. Reading leaves the model's values as they are."""

    framework: str  # as messages name it
    layer_type: type  # the base class of its models
    in_place = True  # else `finish` returns a new tree
    takes: tuple[str, ...] = ("device", "dtype")  # the fields of `Request` that it can use

    backend: Backend
    root: Node

    def __init__(self, model: Any, request: Request) -> None:
        self.model = model

    def seed(self, seed: Any) -> Any:
        """The integer or JAX key behind `seed=`, which every process must agree on."""
        return settle(seed, self.backend)

    def finish(self) -> Any:
        """The call's result, once its arrays are written."""
        return self.model


def reader_for(model: Any) -> type[Reader]:
    for module, base, adapter in _READERS:
        if isinstance(model, getattr(sys.modules.get(module), base, ())):
            reader: type[Reader] = importlib.import_module(f"initium._adapters.{adapter}").READER
            return reader
    raise TypeError(
        "model must be a module of PyTorch, Keras, Flax or Equinox, "
        f"got {type(model).__name__}. For a single array use fill or sample."
    )
