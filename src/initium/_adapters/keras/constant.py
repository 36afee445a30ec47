"""The initializers that draw nothing."""

import math
from typing import Any

import keras
from keras import initializers as builtin

from initium._adapters.keras.base import DropIn, Region, public
from initium._adapters.keras.shapes import Shape
from initium._spec import arguments, basic, structured
from initium._spec.initializer import Initializer
from initium._spec.keys import STREAM
from initium._spec.layout import LayoutLike


class _Fill(DropIn):
    """A number fills a floating-point weight here. Any other case is a cast, and stays Keras's."""

    value: Any

    def __init__(
        self,
        *,
        name: str | None = None,
        layout: LayoutLike | None = None,
        stream: int = STREAM,
    ) -> None:
        self._place(name, layout, stream)

    def _translate(self, shape: Shape) -> Initializer:
        return basic.constant(float(self.value))

    def _draw(self, shape: Shape, dtype: str, region: Region, device: Any) -> Any:
        if "float" in dtype and isinstance(self.value, int | float) and math.isfinite(self.value):
            return super()._draw(shape, dtype, region, device)
        return self._by_keras(shape, dtype, region)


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

    _numbers = ("value",)

    def __init__(
        self,
        value: Any = 0.0,
        *,
        name: str | None = None,
        layout: LayoutLike | None = None,
        stream: int = STREAM,
    ) -> None:
        self.value = value
        self._place(name, layout, stream)


@public
class Identity(DropIn, builtin.Identity):  # type: ignore[misc]
    """`gain` on the diagonal of a matrix. Given a `layout`, it also serves a kernel."""

    _numbers = ("gain",)

    def __init__(
        self,
        gain: float = 1.0,
        *,
        name: str | None = None,
        layout: LayoutLike | None = None,
        stream: int = STREAM,
    ) -> None:
        self.gain = gain
        self._place(name, layout, stream)
        if not self._has_arrays():
            arguments.number("gain", gain)

    def _translate(self, shape: Shape) -> Initializer:
        if len(shape) != 2 and self.layout is None:
            raise ValueError(
                f'Identity needs a matrix, got shape {shape}. For a kernel add layout="... in out".'
            )
        return structured.identity(gain=self.gain)

    def get_config(self) -> dict[str, Any]:
        # Keras leaves it out before 3.16.
        return {"gain": keras.saving.serialize_keras_object(self.gain), **super().get_config()}
