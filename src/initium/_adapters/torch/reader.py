"""Read a `torch.nn.Module`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import nn

from _initium_backends.torch import BACKEND
from initium._models.readers import Node, Reader, Request, Stored
from initium._models.slots import Slot, slots_of

_DENSE = {"weight": Slot("dense", "out in"), "bias": Slot("bias")}
LAYERS = {nn.Linear: _DENSE}


class _Tensor(Stored):
    def __init__(self, tensor: Any, buffer: bool) -> None:
        self.tensor, self.buffer = tensor, buffer
        self.shape, self.dtype = tuple(tensor.shape), tensor.dtype

    def write(self, fill: Callable[[Any], None]) -> None:
        fill(self.tensor)

    def read(self) -> np.ndarray[Any, Any]:
        return BACKEND.to_numpy(self.tensor)


class TorchReader(Reader):
    framework, layer_type, backend = "PyTorch", nn.Module, BACKEND

    def __init__(self, model: Any, request: Request) -> None:
        self.model = model
        self._seen: dict[int, Stored] = {}
        self.root = self._node(model, "", "")

    def _node(self, module: Any, key: str, name: str | None) -> Node:
        arrays = {
            attribute: self._seen.setdefault(id(tensor), _Tensor(tensor, buffer))
            for buffer, tensors in ((False, module._parameters), (True, module._buffers))
            for attribute, tensor in tensors.items()
            if tensor is not None
        }
        numbered = isinstance(module, nn.Sequential)
        children = [
            self._node(child, key, None if numbered and key.isdecimal() else key)
            for key, child in module._modules.items()
            if child is not None
        ]
        return Node(module, key, name, arrays, slots_of(module, LAYERS), children)


READER = TorchReader
