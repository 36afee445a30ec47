"""`Parameter`: an array of a layer, described without any framework."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_args

from initium._spec import keys
from initium._spec.geometry import Geometry
from initium._spec.layout import Layout

T = TypeVar("T")
Role = Literal[
    "dense",
    "conv",
    "attention",
    "embedding",
    "rnn_input",
    "recurrent",
    "bias",
    "lstm_bias",
    "recurrent_bias",
    "scale",
    "scale_delta",
    "offset",
    "running_mean",
    "running_var",
    "count",
    "slope",
    "lora_random",
    "lora_zero",
]
ROLES: tuple[Role, ...] = get_args(Role)
WEIGHTS = ("dense", "conv", "attention", "embedding", "rnn_input", "recurrent")
BIASES = ("bias", "lstm_bias", "recurrent_bias")

_DEPTH = re.compile(r"(?:^|\.)(?:\w+_)?(\d+)(?=\.)")
_geometry = functools.lru_cache(maxsize=1024)(Geometry)


@dataclass(frozen=True)
class Parameter:
    """A weight of a model, as a rule sees it.

    A rule gets each gate, block and slice of a stored array as a parameter of its own, so it
    decides the same however a framework stores them.

    Attributes:
        name: The logical name, such as `"encoder.0.weight"`. It decides the values.
        role: What the array does in its layer, which selects its entry in a `Recipe`. Without a
            role, only a rule can give it an initializer.
        shape: The shape, in the framework's order of axes.
        layout: What each axis is.
        layers: The framework's layers that hold it, from the model down to its own.
        model: Every parameter of the model, by name.
        origin: The name of its stored array before `names=`.
        label: Its gate or block before `names=`, if it is one.
    """

    name: str
    role: Role | None
    shape: tuple[int, ...]
    layout: Layout
    layers: tuple[Any, ...] = field(default=(), repr=False, compare=False)
    model: Mapping[str, "Parameter"] = field(default_factory=dict, repr=False, compare=False)
    origin: str = field(default="", repr=False, compare=False)
    label: str | None = field(default=None, repr=False, compare=False)

    def noted(self, survey: Callable[[Any], T]) -> T:
        """`survey(self.model)`, which runs once however many parameters ask."""
        notes: dict[Any, T] = getattr(self.model, "notes", {})
        if survey not in notes:
            notes[survey] = survey(self.model)
        return notes[survey]

    @property
    def weight(self) -> "Parameter | None":
        """For a bias, the weight that it belongs to."""
        find = getattr(self.model, "weight_of", None)
        return find(self.name) if find and self.role in BIASES else None

    @property
    def fan_in(self) -> float | None:
        """The connections into one output. A bias has the fans of its weight."""
        return (self.weight or self).geometry.weights[0].fan_in

    @property
    def fan_out(self) -> float | None:
        """The connections out of one input."""
        return (self.weight or self).geometry.weights[0].fan_out

    @property
    def depth(self) -> int | None:
        """The first number in the path: 3 for `blocks.3.fc.weight` and for `dense_3.weight`."""
        found = _DEPTH.search(self.name)
        return int(found[1]) if found else None

    @property
    def geometry(self) -> Geometry:
        return _geometry(self.layout, self.shape, self.name.count(keys.BATCH))

    @property
    def part_names(self) -> list[str]:
        """The name of each logical weight that the array holds, in stored order."""
        geometry = self.geometry
        if geometry.layout.blocks is None and "{" not in self.name:
            return [self.name] * len(geometry.parts)
        return [keys.part_name(self.name, part) or self.name for part in geometry.parts]


@functools.lru_cache(maxsize=1024)
def alone(geometry: Geometry, named_axes: int, block: int) -> tuple[tuple[int, ...], Layout]:
    """The shape and layout that one block of one slice would have as an array of its own."""
    shape, layout = list(geometry.shape), geometry.layout
    label, size = geometry.blocks[block]
    if layout.blocks is not None:
        shape[geometry.axes("out")[0]] = size
    kept = [axis for axis in range(len(shape)) if axis not in geometry.axes("batch")[:named_axes]]
    axes = [geometry.roles[axis] for axis in kept]
    return (
        tuple(shape[axis] for axis in kept),
        changed(layout, axes=axes, blocks=label and [label], interleave=1),
    )


def changed(layout: Layout, **options: Any) -> Layout:
    return Layout(**{**vars(layout), **options})
