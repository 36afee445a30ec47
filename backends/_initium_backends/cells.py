"""`Cell`: a place for an immutable array, which is filled by replacing what it holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from _initium_backends.base import Backend, Shape, Target


@dataclass(slots=True)
class Cell:
    """A JAX array of this shape and dtype on `device`. `value` is None until there is one."""

    backend: Backend
    shape: Shape
    dtype: Any
    device: Any
    value: Any = None

    def inspect(self) -> tuple[Backend, Target]:
        return self.backend, Target(self.shape, self.dtype, self.device, assign=self.assign)

    def assign(self, index: tuple[Any, ...], values: Any) -> None:
        backend = self.backend
        if not index:
            self.value = values
        elif backend.on_host(self.device):  # where a copy is cheaper than compiling an update
            known = self.value is not None
            whole = np.array(self.value) if known else np.zeros(self.shape, self.dtype)
            whole[index] = values
            self.value = backend.from_numpy(whole, self.device)
        else:

            def update(xp: Any, device: Any, whole: Any, part: Any) -> Any:
                whole = xp.zeros(self.shape, self.dtype) if whole is None else whole
                return whole.at[index].set(part)

            self.value = backend.run(update, self.value, values, self.device, float64=False)
