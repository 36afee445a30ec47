"""The random initializers whose scale is stated outright."""

from typing import Any

from keras import initializers as builtin

from initium._adapters.keras.base import Random, public
from initium._adapters.keras.shapes import Shape
from initium._spec import arguments, basic, structured
from initium._spec.initializer import Initializer
from initium._spec.keys import STREAM
from initium._spec.layout import LayoutLike


class _Normal(Random):
    _numbers = "mean", "stddev"

    def __init__(
        self,
        mean: float = 0.0,
        stddev: float = 0.05,
        seed: Any = None,
        *,
        name: str | None = None,
        layout: LayoutLike | None = None,
        stream: int = STREAM,
    ) -> None:
        self._start(seed, name, layout, stream, mean=mean, stddev=stddev)
        if not self._has_arrays():
            arguments.number("mean", mean)
            arguments.non_negative("stddev", stddev)


@public
class RandomNormal(_Normal, builtin.RandomNormal):  # type: ignore[misc]
    """Normal with this mean and standard deviation."""

    def _translate(self, shape: Shape) -> Initializer:
        return basic.normal(std=self.stddev, mean=self.mean)


@public
class TruncatedNormal(_Normal, builtin.TruncatedNormal):  # type: ignore[misc]
    """Normal, cut at `mean` ± 2 `stddev`, which leaves a standard deviation of 0.88 `stddev`."""

    def _translate(self, shape: Shape) -> Initializer:
        return basic.truncated_normal(std=self.stddev, mean=self.mean)


@public
class RandomUniform(Random, builtin.RandomUniform):  # type: ignore[misc]
    """Uniform on [minval, maxval)."""

    _numbers = "minval", "maxval"

    def __init__(
        self,
        minval: float = -0.05,
        maxval: float = 0.05,
        seed: Any = None,
        *,
        name: str | None = None,
        layout: LayoutLike | None = None,
        stream: int = STREAM,
    ) -> None:
        self._start(seed, name, layout, stream, minval=minval, maxval=maxval)
        if self._has_arrays():
            return
        if arguments.number("minval", minval) > arguments.number("maxval", maxval):
            raise ValueError(f"minval={minval!r} must not be above maxval={maxval!r}; swap them.")

    def _translate(self, shape: Shape) -> Initializer:
        if self.minval == self.maxval:
            return basic.constant(float(self.minval))
        return basic.uniform(low=self.minval, high=self.maxval)


@public
class Orthogonal(Random, builtin.Orthogonal):  # type: ignore[misc]
    """`gain` times a random orthogonal matrix, of the last axis by all the others."""

    _numbers = ("gain",)

    def __init__(
        self,
        gain: float = 1.0,
        seed: Any = None,
        *,
        name: str | None = None,
        layout: LayoutLike | None = None,
        stream: int = STREAM,
    ) -> None:
        self._start(seed, name, layout, stream, gain=gain)
        if not self._has_arrays():
            arguments.number("gain", gain)

    def _translate(self, shape: Shape) -> Initializer:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal needs a shape of two or more axes, got {shape}.")
        return structured.orthogonal(gain=self.gain)
