"""A Keras variable, or one that a layer has yet to make, as a `Stored` array."""

from collections.abc import Callable
from typing import Any

import numpy as np

import _initium_backends as backends
from initium._adapters.keras import internals
from initium._models.readers import Stored

UNBUILT = (
    "belongs to a layer that is not built, and has no variables yet. Call the model once first, "
    "or start it with a keras.Input."
)
QUANTIZED = "belongs to a quantized layer. Initialize the model before it is quantized, or keep it."
STATELESS = "cannot change inside a keras.StatelessScope. Make the call outside it."
_UNINITIALIZED = "has no value yet. Build the model outside any keras.StatelessScope."


class Absent(Stored):
    """A weight that exists in no form that could be read or written."""

    shape, dtype = (), "float32"

    def __init__(self, obstacle: str) -> None:
        self.obstacle = obstacle

    def read(self) -> np.ndarray[Any, Any]:
        raise ValueError(f"The weight {self.obstacle}")


class Variable(Stored):
    buffer = True  # until a layer is found that learns it

    def __init__(self, variable: Any, backend: backends.Backend) -> None:
        self._variable, self._backend = variable, backend
        self._agree: Callable[[int], int] | None = None
        value = internals.storage(variable)
        if value is None:
            self.shape, self.dtype = tuple(variable.shape), variable.dtype
            self.obstacle = _UNINITIALIZED
            return
        self.shape, self.dtype = tuple(value.shape), value.dtype
        # To fill the backend's own variable spares Keras's checks, and in PyTorch a copy.
        self._target = value if backend.name in ("torch", "tensorflow") else variable
        if backend.name == "torch":
            try:
                self._agree = getattr(backends.inspect(value)[1], "agree", None)
            except ValueError as error:
                self.obstacle = str(error).removeprefix("array ")

    def agreement(self) -> Callable[[int], int] | None:
        """If several processes hold it, a function from each one's key to the first one's."""
        value, backend = internals.storage(self._variable), self._backend
        if isinstance(backend, backends.Spreading) and not getattr(
            value, "is_fully_addressable", 1
        ):
            return lambda key: backend.agreed(key, value.sharding)
        return self._agree

    def write(self, fill: Callable[[Any], None]) -> None:
        fill(self._target)

    def read(self) -> np.ndarray[Any, Any]:
        if (value := internals.storage(self._variable)) is None:
            raise ValueError(f"The variable {self.obstacle}")
        return self._backend.to_numpy(value)
