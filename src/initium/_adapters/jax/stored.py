"""The arrays of a JAX model. They are immutable, so a write replaces them."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from _initium_backends.cells import Cell
from _initium_backends.jax import BACKEND
from initium._adapters.jax.placement import place
from initium._models.readers import Request, Stored
from initium._spec.initializer import Initializer

ARRAYS = (jax.Array, np.ndarray, jax.ShapeDtypeStruct)
Fill = Callable[[Any], None]


class Array(Stored):
    """An array, a tracer or a `ShapeDtypeStruct`.

    Attributes:
        value: The present one.
        device: Its sharding, or None if it is not committed to any device.
        store: Puts a new value into a model that changes in place.
        default: What its layer starts it with, if it is a buffer without a role.
    """

    store: Callable[[Any], None] | None = None
    default: Initializer | None = None

    def __init__(self, value: Any, request: Request, buffer: bool, declared: Any = None) -> None:
        self.value, self.shape, self.buffer = value, value.shape, buffer
        self.dtype, self.device = jax.dtypes.canonicalize_dtype(value.dtype), None
        self.abstract = isinstance(value, jax.ShapeDtypeStruct)
        if self.abstract and request.dtype and not buffer:
            wanted = BACKEND.dtype(request.dtype)
            if jnp.issubdtype(self.dtype, jnp.inexact) and _complex(self.dtype) == _complex(wanted):
                self.dtype = wanted
        try:
            self.device = place(value, declared, request.device)
        except ValueError as error:
            self.obstacle = f"of shape {self.shape} cannot be placed: {error}"
        if request.device and _is_concrete(value) and not buffer:
            if value.sharding.device_set != request.device.device_set:
                self.obstacle = (
                    "exists on other devices, and device= applies to abstract arrays only. "
                    "Move the model with jax.device_put."
                )
        elif self.abstract and not math.prod(self.shape):  # an empty stack has no slice to write
            self.value = BACKEND.empty(self.shape, self.dtype.name, self.device)

    def write(self, fill: Fill) -> None:
        known = not isinstance(self.value, jax.ShapeDtypeStruct)
        cell = Cell(BACKEND, self.shape, self.dtype, self.device, self.value if known else None)
        with self._at_home():
            fill(cell)
        self.replace(cell.value if cell.value is not None else self.value)

    def replace(self, value: Any) -> None:
        self.value = value
        if self.store:
            self.store(value)

    def read(self) -> np.ndarray[Any, Any]:
        return np.asarray(self.value)

    def rebuilt(self) -> Initializer | None:
        return self.default

    def _at_home(self) -> Any:
        """An uncommitted array stays on its device, which need not be the default."""
        if self.device is None and _is_concrete(self.value):
            return jax.default_device(self.value.device)
        return contextlib.nullcontext()


class Stretch(Stored):
    """Some of the outputs of a bias, whose parts do not all mean the same."""

    def __init__(self, whole: Array, key: str, cut: slice) -> None:
        self._whole, self.keys = whole, (key,)
        self._index = tuple(
            slice(None) if axis in whole.stack_axes else cut for axis in range(len(whole.shape))
        )
        self.shape = tuple(
            len(range(n)[at]) for n, at in zip(whole.shape, self._index, strict=True)
        )
        self.dtype, self.abstract = whole.dtype, whole.abstract
        self.obstacle, self.stack_axes = whole.obstacle, whole.stack_axes

    def write(self, fill: Fill) -> None:
        def stretch(whole: Cell) -> None:
            device, part = BACKEND.replicated(whole.device), None
            if not self.abstract:
                part = BACKEND.from_numpy(whole.value, device)[self._index]
            fill(cell := Cell(BACKEND, self.shape, self.dtype, device, part))
            whole.assign(self._index, cell.value)

        self._whole.write(stretch)

    def read(self) -> np.ndarray[Any, Any]:
        return self._whole.read()[self._index]


def is_key(value: Any) -> bool:
    return not isinstance(value.dtype, np.dtype)


def _is_concrete(value: Any) -> bool:
    return isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)


def _complex(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.complexfloating))
