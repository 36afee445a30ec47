"""What the classes share: the call, `name=` and `layout=`, and the config."""

import copy
import functools
import operator
from collections.abc import Mapping
from typing import Any, Self, TypeVar

import keras
import numpy as np

from _initium_backends import as_written
from initium._adapters.keras import backends, seeds, shapes
from initium._adapters.keras.shapes import Shape
from initium._spec import arguments, keys
from initium._spec.initializer import Initializer, check_stream
from initium._spec.layout import Layout, LayoutLike, as_layout

T = TypeVar("T", bound=type)
Region = tuple[slice, ...] | None


def public(cls: T) -> T:
    """Saved models name a class by its module and its registered name, so both are fixed here."""
    cls.__module__ = "initium.keras"
    keras.saving.register_keras_serializable(package="initium")(cls)
    return cls


class DropIn(keras.initializers.Initializer):  # type: ignore[misc]
    """Goes before a class of Keras, which keeps its arguments, attributes and config entries."""

    name: str | None = None
    layout: Layout | None = None
    _numbers: tuple[str, ...] = ()  # the arguments for which Keras also takes an array

    def _place(self, name: str | None, layout: LayoutLike | None, stream: int) -> None:
        check_stream(stream)
        self.name = None if name is None else keys.check_name(name)
        self.layout = Layout(**layout) if isinstance(layout, Mapping) else as_layout(layout)

    def _is_plain(self) -> bool:
        """Whether Keras's own class could serve it."""
        return self.name is None and self.layout is None

    def _has_arrays(self) -> bool:
        """Whether an argument is beyond the core, and left to Keras."""
        values = [getattr(self, argument) for argument in self._numbers]
        others = [value for value in values if not isinstance(value, int | float)]
        return self._is_plain() and any(
            backends.current().is_symbolic(value) or np.ndim(value) for value in others
        )

    def _translate(self, shape: Shape) -> Initializer:
        """The initializer of the core that draws what Keras would."""
        raise NotImplementedError

    def _default_layout(self, shape: Shape) -> str:
        return shapes.keras_layout(shape)

    def _seed(self, shape: Shape, region: Region) -> Any:
        return None

    def __call__(
        self,
        shape: Any,
        dtype: Any = None,
        *,
        partition_shape: Any = None,
        partition_offset: Any = None,
        layout: Any = None,
    ) -> Any:
        """A tensor of Keras's backend.

        Args:
            shape: The shape of the whole weight.
            dtype: Its dtype; by default `keras.config.floatx()`.
            partition_shape: Compute only a part of this shape, for a sharded TensorFlow variable.
            partition_offset: Where that part starts.
            layout: The sharding that Keras passes for a distributed variable, on JAX. It is not
                the `layout` of the constructor.
        """
        if layout is None:
            return self._call(shape, dtype, partition_shape, partition_offset, None)
        call = functools.partial(self._call, shape, dtype, partition_shape, partition_offset)
        return backends.current().sharded(call, layout)

    @as_written
    def _call(self, shape: Any, dtype: Any, size: Any, offset: Any, device: Any) -> Any:
        dtype = keras.backend.standardize_dtype(dtype)
        if shapes.is_symbolic(shape):
            if self._is_plain() and size is None and offset is None:
                return self._by_keras(shape, dtype, None)
            raise TypeError(
                f"shape must be known when the function is traced, got {shape}. Only a call "
                "without name=, layout=, a partition or a bridge takes any other."
            )
        shape = arguments.shape(shape)
        region = shapes.partition(shape, size, offset)
        if self._has_arrays():
            return self._by_keras(shape, dtype, region)
        return self._draw(shape, dtype, region, device)

    def _by_keras(self, shape: Any, dtype: str, region: Region) -> Any:
        values = super().__call__(shape, dtype)
        return values if region is None else values[region]

    def _draw(self, shape: Shape, dtype: str, region: Region, device: Any) -> Any:
        init, seed = self._translate(shape), self._seed(shape, region)
        if device is not None and isinstance(getattr(self, "seed", None), seeds.Picked):
            seed = seeds.agreed(seed, device)
        return backends.current().sample(
            init,
            shape,
            dtype,
            layout=self.layout or self._default_layout(shape),
            seed=seed,
            name=self.name,
            region=region,
            device=device,
        )

    def get_config(self) -> dict[str, Any]:
        # Entries that are unset stay out, since a user's subclass may not take them.
        config: dict[str, Any] = super().get_config()
        if type(self).from_config.__module__.startswith("initium."):  # else it may not expect it
            config["stream"] = keys.STREAM
        if self.name is not None:
            config["name"] = self.name
        if self.layout is not None:
            config["layout"] = self.layout.to_config()
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        options = dict(config)
        check_stream(options.pop("stream", keys.STREAM))  # a built-in's config has none
        for argument in options.keys() & cls._numbers:
            options[argument] = keras.saving.deserialize_keras_object(options[argument])
        return cls(**options)


class Random(DropIn):
    """Adds the seed."""

    seed: Any
    _shards: tuple[Shape, list[Region], Any] | None = None  # the weight being made in parts

    def _start(
        self, seed: Any, name: str | None, layout: LayoutLike | None, stream: int, **own: Any
    ) -> None:
        """Run Keras's constructor, which checks `own` and picks a seed if there is none."""
        if hasattr(seed, "__index__"):
            seed = operator.index(seed) if name is None else keys.check_seed(seed)
        super().__init__(seed=seed, **own)
        if seed is None:
            self.seed = seeds.Picked(self.seed)
        self._place(name, layout, stream)

    def _by_keras(self, shape: Any, dtype: str, region: Region) -> Any:
        twin = copy.copy(self)
        if isinstance(self.seed, seeds.Picked):  # each weight differs here too
            twin.seed = int(self._seed(shape, region).sum())
        return super(Random, twin)._by_keras(shape, dtype, region)

    def _seed(self, shape: Shape, region: Region) -> Any:
        if self.seed is None:  # a subclass stored its own argument
            self.seed = seeds.Picked(keras.initializers.RandomNormal().seed)
        if self.name is not None and type(self.seed) is int:
            return self.seed
        if region is None:
            self._shards = None
            return seeds.words(self.seed)
        # The parts of one weight need one key. A part that comes again begins the next weight.
        if self._shards is None or self._shards[0] != shape or region in self._shards[1]:
            self._shards = shape, [], seeds.words(self.seed)
        self._shards[1].append(region)
        return self._shards[2]

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        return {**config, "seed": None} if isinstance(self.seed, seeds.Picked) else config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        init = super().from_config(config)
        if isinstance(config.get("seed"), seeds.Picked):
            init.seed = config["seed"]
        return init


class Connected(Random):
    """Adds the axes, which `EinsumDense` reports to subclasses of Keras's `VarianceScaling`."""

    input_axes: shapes.Axes
    output_axes: shapes.Axes

    def _default_layout(self, shape: Shape) -> str:
        if self.input_axes is None or self.output_axes is None:
            return shapes.keras_layout(shape)
        return shapes.einsum_layout(shape, self.input_axes, self.output_axes)

    def get_config(self) -> dict[str, Any]:
        axes = {"input_axes": self.input_axes, "output_axes": self.output_axes}
        return {**super().get_config(), **axes}
