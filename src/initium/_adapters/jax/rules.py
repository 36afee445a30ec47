"""JAX's conventions: from its arguments, a shape and a dtype to a core initializer and a layout."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol

from initium._spec import structured
from initium._spec.custom import Draws, initializer
from initium._spec.describe import describe
from initium._spec.initializer import Initializer
from initium._spec.layout import Layout
from initium._spec.scaling import variance_scaling

Shape = tuple[int, ...]
Axes = tuple[int, ...]
Translation = tuple[Initializer, Layout]


class Rule(Hashable, Protocol):
    """A hashable value. A layout that the user gave replaces JAX's axes, and their checks."""

    def __call__(self, shape: Shape, layout: Layout | None, is_complex: bool) -> Translation: ...


@dataclass(frozen=True)
class Fixed:
    """One initializer for every shape, stored as Flax stores kernels and biases."""

    init: Initializer

    def __call__(self, shape: Shape, layout: Layout | None, is_complex: bool) -> Translation:
        return self.init, layout or Layout("... in out" if len(shape) > 1 else ["out"] * len(shape))


@dataclass(frozen=True)
class VarianceScaling:
    init: Initializer
    in_axis: Axes
    out_axis: Axes
    batch_axis: Axes

    def __call__(self, shape: Shape, layout: Layout | None, is_complex: bool) -> Translation:
        init = self.init
        if layout is None:
            init, layout = self._by_axes(shape)
        distribution = init.options["distribution"]
        if is_complex and distribution != "normal":
            radial = _disc if distribution == "uniform" else _cut_complex_normal
            init = radial(std=describe(init, shape, layout=layout).std)
        return init, layout

    def _by_axes(self, shape: Shape) -> Translation:
        """JAX lets one axis have two roles, as in Flax's `Embed`, so its fans are stated."""
        if self.in_axis == (-2,) and len(shape) < 2:
            raise ValueError(
                f"shape {shape} has no in_axis=-2. Use two or more axes, or give in_axis."
            )
        roles, sizes = ["kernel"] * len(shape), {}
        for role in ("batch", "in", "out"):
            axes = [_axis(f"{role}_axis", axis, shape) for axis in getattr(self, f"{role}_axis")]
            sizes[role] = math.prod(shape[axis] for axis in axes) or 1
            for axis in axes:
                roles[axis] = role
        each = (math.prod(shape) or 1) / sizes["batch"]
        fan_in, fan_out = each / sizes["out"], each / sizes["in"]
        return variance_scaling(**self.init.options, fan_in=fan_in, fan_out=fan_out), Layout(roles)


@dataclass(frozen=True)
class Orthogonal:
    gain: float
    column_axis: int

    def __call__(self, shape: Shape, layout: Layout | None, is_complex: bool) -> Translation:
        if layout is None:
            if len(shape) < 2:
                raise ValueError(f"orthogonal needs a shape of two or more axes, got {shape}.")
            roles = ["kernel"] * (len(shape) - 2) + ["in"]
            roles.insert(_axis("column_axis", self.column_axis, shape), "out")
            layout = Layout(roles)
        return structured.orthogonal(gain=self.gain), layout


@dataclass(frozen=True)
class DeltaOrthogonal:
    gain: float

    def __call__(self, shape: Shape, layout: Layout | None, is_complex: bool) -> Translation:
        if layout is None and len(shape) not in (3, 4, 5):
            raise ValueError(f"delta_orthogonal needs a shape of 3, 4 or 5 axes, got {shape}.")
        if layout is None and shape[-1] < shape[-2]:
            raise ValueError(
                f"delta_orthogonal needs at least as many outputs as inputs, got shape {shape}. "
                'Pass layout="... in out" to accept orthonormal columns.'
            )
        return structured.delta_orthogonal(gain=self.gain), layout or Layout("... in out")


def _axis(argument: str, axis: int, shape: Shape) -> int:
    if not -len(shape) <= axis < len(shape):
        raise IndexError(f"{argument} {axis} is out of range for shape {shape}.")
    return axis % len(shape)


# The core cuts the two parts of a complex value separately. JAX cuts the modulus.


@initializer
def _disc(xp: Any, draw: Draws, *, std: float) -> Any:
    """Uniform on a disc."""
    return _turned(xp, draw, xp.sqrt(draw.uniform(0, 2)) * std)


@initializer
def _cut_complex_normal(xp: Any, draw: Draws, *, std: float) -> Any:
    """A complex normal of modulus below 2, rescaled. Its squared modulus is exponential."""
    square = -xp.log(draw.uniform(math.exp(-4), 1))
    return _turned(xp, draw, xp.sqrt(square) * (std / math.sqrt(1 - 4 / math.expm1(4))))


def _turned(xp: Any, draw: Draws, modulus: Any) -> Any:
    angle = draw.uniform(0, 2 * math.pi)  # NumPy's complex `exp` is several times slower
    return modulus * xp.cos(angle) + 1j * (modulus * xp.sin(angle))
