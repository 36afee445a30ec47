"""The initializers that draw nothing."""

import math
from collections.abc import Mapping
from typing import Any, Self

import keras
from keras import initializers as builtin

from initium._adapters.keras.base import DropIn, Region, public
from initium._adapters.keras.shapes import Shape
from initium._spec import arguments, basic, structured
from initium._spec.initializer import Initializer
from initium._spec.layout import LayoutLike


class _Fill(DropIn):
    """A number fills a floating-point weight here. Any other case is a cast, and stays Keras's."""

    value: Any

    def __init__(self, *, name: str | None = None, layout: LayoutLike | None = None) -> None:
        self._place(name, layout)

    def _translate(self, shape: Shape) -> Initializer:
        return basic.constant(float(self.value))

    def _draw(self, shape: Shape, dtype: str, region: Region) -> Any:
        if "float" in dtype and isinstance(self.value, int | float) and math.isfinite(self.value):
            return super()._draw(shape, dtype, region)
        values = super(DropIn, self).__call__(shape, dtype)
        return values if region is None else values[region]


@public
class Zeros(_Fill, builtin.Zeros):  # type: ignore[misc]
    """Every element is 0."""

    value = 0

    def _translate(self, shape: Shape) -> Initializer:
        return basic.zeros()


@public
class Ones(_Fill, builtin.Ones):  # type: ignore[misc]
    """Every element is 1."""

    value = 1

    def _translate(self, shape: Shape) -> Initializer:
        return basic.ones()


@public
class Constant(_Fill, builtin.Constant):  # type: ignore[misc]
    """Every element is `value`. An array broadcasts against the shape."""

    def __init__(
        self, value: Any = 0.0, *, name: str | None = None, layout: LayoutLike | None = None
    ) -> None:
        self.value = value
        self._place(name, layout)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        value = keras.saving.deserialize_keras_object(config["value"])
        return super().from_config({**config, "value": value})


@public
class Identity(DropIn, builtin.Identity):  # type: ignore[misc]
    """`gain` on the diagonal of a matrix. Given a `layout`, it also serves a kernel."""

    def __init__(
        self, gain: float = 1.0, *, name: str | None = None, layout: LayoutLike | None = None
    ) -> None:
        arguments.number("gain", gain)
        self.gain = gain
        self._place(name, layout)

    def _translate(self, shape: Shape) -> Initializer:
        if len(shape) != 2 and self.layout is None:
            raise ValueError(
                f'Identity needs a matrix, got shape {shape}. For a kernel add layout="... in out".'
            )
        return structured.identity(gain=self.gain)
