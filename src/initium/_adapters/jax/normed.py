"""Weights that a wrapper rescales before its layer sees them."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from _initium_backends.cells import Cell
from _initium_backends.jax import BACKEND
from initium._adapters.jax.stored import Array, Fill
from initium._models.readers import Stored


class Normed(Stored):
    """The effective weight under weight normalization: `direction * gain / norm(direction)`.

    There is one gain for each position on the axes `features` of a slice.
    """

    def __init__(self, direction: Array, gain: Array, features: int | Sequence[int] | None) -> None:
        self._direction, self._gain = direction, gain
        self.shape, self.dtype, self.abstract = direction.shape, direction.dtype, direction.abstract
        self.obstacle, self.stack_axes = direction.obstacle or gain.obstacle, direction.stack_axes
        own = [axis for axis in range(len(self.shape)) if axis not in self.stack_axes]
        kept = [own[axis] for axis in np.ravel(() if features is None else features).astype(int)]
        self._summed = tuple(axis for axis in own if axis not in kept)

    def write(self, fill: Fill) -> None:
        def effective(cell: Cell) -> None:
            cell.value = None if self.abstract else self._effective()
            fill(cell)
            norm = self._norm(cell.value)
            gain = self._like(norm, self._gain.shape).astype(self._gain.dtype)
            self._gain.replace(BACKEND.from_numpy(gain, self._gain.device))
            # Zeros have no direction. Any will do, since their gain is zero.
            cell.value = BACKEND.from_numpy(jnp.where(norm == 0, 1, cell.value), cell.device)

        self._direction.write(effective)

    def read(self) -> np.ndarray[Any, Any]:
        return np.asarray(self._effective())

    def _effective(self) -> Any:
        direction = self._direction.value
        norm = self._norm(direction).astype(self._gain.dtype)
        ratio = self._like(self._gain.value, norm.shape) / jnp.where(norm == 0, 1, norm)
        return (direction * ratio).astype(self.dtype)

    def _norm(self, values: Any) -> Any:
        wide = values.astype(jnp.promote_types(values.dtype, jnp.float32))
        return jnp.linalg.vector_norm(wide, axis=self._summed, keepdims=True)

    def _like(self, gains: Any, shape: tuple[int, ...]) -> Any:
        """Reshape each slice."""
        axes, front = self.stack_axes, range(len(self.stack_axes))
        order = [*axes, *(axis for axis in range(len(shape)) if axis not in axes)]
        slices = jnp.moveaxis(gains, axes, front).reshape([shape[axis] for axis in order])
        return jnp.moveaxis(slices, front, axes)


def effective(direction: Array, gain: Any, features: int | Sequence[int] | None) -> Stored:
    """The same object for each name of a shared layer."""
    found: Stored = vars(direction).setdefault("normed", Normed(direction, gain, features))
    return found


def refuse(stored: Stored, wrapper: Any) -> None:
    """For a wrapper that fixes the norm of the weight."""
    stored.obstacle = (
        f"is rescaled by {type(wrapper).__name__}, so the layer would not see the values that it "
        "is given. Add a rule with initium.keep for it."
    )
