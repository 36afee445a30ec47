"""`Parameter`: one stored array of a layer, described without any framework."""

import functools
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from initium._spec import keys
from initium._spec.geometry import Geometry
from initium._spec.layout import Layout

Role = Literal[
    "dense",
    "conv",
    "attention",
    "embedding",
    "rnn_input",
    "recurrent",
    "bias",
    "lstm_bias",
    "scale",
    "offset",
    "running_mean",
    "running_var",
    "slope",
]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Parameter:
    """One stored array of a layer. It holds one logical weight, or one for each block and slice.

    Attributes:
        name: The logical name, such as `"encoder.0.weight"`. It decides the values.
        role: What the array does in its layer, which selects its entry in a `Recipe`. Without a
            role, only a rule can give it an initializer.
        shape: The stored shape.
        layout: What each axis is, and the groups and blocks.
        weight: For a bias, the weight that it belongs to, whose fans it shares.
    """

    name: str
    role: Role | None
    shape: tuple[int, ...]
    layout: Layout
    weight: "Parameter | None" = field(default=None, repr=False)

    @functools.cached_property
    def geometry(self) -> Geometry:
        return Geometry(self.layout, self.shape, self.name.count(keys.BATCH))

    @property
    def part_names(self) -> list[str]:
        """The name of each logical weight, in stored order."""
        return [keys.part_name(self.name, part) or self.name for part in self.geometry.parts]

    @property
    def fan_in(self) -> float | None:
        """The connections into one output."""
        return (self.weight or self).geometry.weights[0].fan_in

    @property
    def fan_out(self) -> float | None:
        """The connections out of one input, into all blocks together."""
        fans = [weight.fan_out for weight in (self.weight or self).geometry.weights]
        return None if None in fans else sum(filter(None, fans))

    def logical(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """A view of the stored array with its axes in the order batch, group, out, in, kernel.

        Blocks stay in stored order.
        """
        roles, shape, groups = list(self.geometry.roles), list(self.shape), self.layout.groups
        if self.layout.flipped:
            array = np.flip(array, tuple(self.geometry.axes("kernel")))
        if groups > 1:
            at = roles.index(self.layout.group_axis)
            roles.insert(at, "group")
            shape[at : at + 1] = groups, shape[at] // groups
        places = [("batch", "group", "out", "in", "kernel").index(role) for role in roles]
        return array.reshape(shape, copy=False).transpose(np.argsort(places, kind="stable"))
