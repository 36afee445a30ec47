"""`VarianceScaling` and its presets. Keras's constructors supply each scale, mode and shape."""

import functools
import math
from typing import Any

from keras import initializers as builtin

from initium._adapters.keras.base import Connected, public
from initium._adapters.keras.shapes import Axes, Shape
from initium._spec.initializer import Initializer
from initium._spec.keys import STREAM
from initium._spec.layout import LayoutLike
from initium._spec.scaling import variance_scaling

_variance_scaling = functools.lru_cache(maxsize=256)(variance_scaling)


@public
class VarianceScaling(Connected, builtin.VarianceScaling):  # type: ignore[misc]
    """Centred values of variance `scale / fan`, with Keras's fans unless `layout` is given."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Any = None,
        input_axes: Axes = None,
        output_axes: Axes = None,
        *,
        name: str | None = None,
        layout: LayoutLike | None = None,
        stream: int = STREAM,
    ) -> None:
        self._start(seed, name, layout, stream, scale=scale, mode=mode, distribution=distribution)
        self.input_axes, self.output_axes = input_axes, output_axes

    def _translate(self, shape: Shape) -> Initializer:
        return _variance_scaling(
            scale=float(self.scale),
            mode=self.mode,
            distribution=self.distribution.removeprefix("untruncated_"),
            **self._stated_fans(shape),
        )

    def _stated_fans(self, shape: Shape) -> dict[str, int]:
        """Keras has fans where a layout has none: for a vector, and for an empty list of axes."""
        if self.layout is not None:
            return {}
        if self.input_axes is not None and self.output_axes is not None:
            axes = {"fan_in": self.input_axes, "fan_out": self.output_axes}
            return {fan: math.prod(shape[at] for at in axes[fan]) or 1 for fan in axes}
        return dict.fromkeys(("fan_in", "fan_out"), math.prod(shape) or 1) if len(shape) < 2 else {}


class _Preset(VarianceScaling):
    def __init__(
        self,
        seed: Any = None,
        input_axes: Axes = None,
        output_axes: Axes = None,
        *,
        name: str | None = None,
        layout: LayoutLike | None = None,
        stream: int = STREAM,
    ) -> None:
        self._start(seed, name, layout, stream)
        self.input_axes, self.output_axes = input_axes, output_axes


@public
class GlorotUniform(_Preset, builtin.GlorotUniform):  # type: ignore[misc]
    """Uniform on ±√(6 / (fan_in + fan_out)). Glorot and Bengio (2010)."""


@public
class GlorotNormal(_Preset, builtin.GlorotNormal):  # type: ignore[misc]
    """Truncated normal of variance 2 / (fan_in + fan_out). Glorot and Bengio (2010)."""


@public
class HeUniform(_Preset, builtin.HeUniform):  # type: ignore[misc]
    """Uniform on ±√(6 / fan_in). He et al. (2015)."""


@public
class HeNormal(_Preset, builtin.HeNormal):  # type: ignore[misc]
    """Truncated normal of variance 2 / fan_in. He et al. (2015)."""


@public
class LecunUniform(_Preset, builtin.LecunUniform):  # type: ignore[misc]
    """Uniform on ±√(3 / fan_in). LeCun et al. (1998)."""


@public
class LecunNormal(_Preset, builtin.LecunNormal):  # type: ignore[misc]
    """Truncated normal of variance 1 / fan_in. LeCun et al. (1998)."""
