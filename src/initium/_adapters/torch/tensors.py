"""A parameter or a buffer as a `Stored`: whether it can be written, and how."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

import _initium_backends as backends
from _initium_backends.dtensor import is_dtensor, placeholder
from _initium_backends.torch import BACKEND
from initium._adapters.torch import meta
from initium._adapters.torch.libraries import Library
from initium._models.readers import Stored
from initium._spec.initializer import Initializer

Place = tuple[Sequence[Any], str]  # the modules from the model down to a holder, and its attribute


class Tensor(Stored):
    """The values behind one tensor, or behind several that lie over the same memory.

    Attributes:
        places: Wherever the model holds it.
        device: Where it is made if it is abstract, and where it goes if it is a buffer.
    """

    written = False
    device: Any = None

    def __init__(self, tensor: Any, buffer: bool, libraries: Sequence[Library]) -> None:
        self.tensor, self.buffer, self.dtype = tensor, buffer, tensor.dtype
        self.places: list[Place] = []
        self._libraries = libraries
        lazy = torch.nn.parameter.is_lazy(tensor)
        self.shape = () if lazy or tensor.is_nested else tuple(tensor.shape)
        self.abstract = not lazy and tensor.is_meta
        self.obstacle = _packed(tensor) or (meta.unlike_dense if self.abstract else _unfit)(tensor)

    def write(self, fill: Callable[[Any], None]) -> None:
        if self.abstract and not self.written:
            self._become(meta.empty(self.tensor, self.device, self.dtype))
        self.written = True
        if not self.tensor.is_inference():
            return fill(self.tensor)
        with torch.inference_mode():
            return fill(self.tensor)

    def read(self) -> np.ndarray[Any, Any]:
        return values(self.tensor)

    def rebuilt(self) -> Initializer | None:
        found = (
            library.rebuilt(layers[-1], attribute, layers)
            for layers, attribute in self.places
            for library in self._libraries
        )
        return next(filter(None, found), None)

    def move(self) -> None:
        """Bring a buffer that has values to its device and dtype."""
        if self.device not in (None, self.tensor.device) or self.dtype != self.tensor.dtype:
            with torch.inference_mode(self.tensor.is_inference()):
                self._become(self.tensor.to(device=self.device, dtype=self.dtype))

    def holders(self) -> list[Any]:
        return [layers[-1] for layers, _ in self.places]

    def aliases(self) -> list[Any]:
        """The distinct tensor objects."""
        held = (getattr(layers[-1], attribute) for layers, attribute in self.places)
        return list({id(tensor): tensor for tensor in held}.values())

    def _become(self, new: Any) -> None:
        """A parameter keeps its identity. A buffer is replaced, as `Module.to` replaces it."""
        for layers, attribute in self.places:
            held = (buffers := own_tensors(layers[-1])[1]).get(attribute)
            if held is not None and (self.buffer or not isinstance(held, torch.nn.Parameter)):
                buffers[attribute] = new
        aliases = self.aliases()
        for parameter in aliases:
            if parameter is not new:
                meta.replace(parameter, new, self.holders())
        if not any(self.tensor is alias for alias in aliases):
            self.tensor = new


class Refused(Stored):
    """A weight that a layer has, but not as a tensor that could be written."""

    def __init__(self, obstacle: str, keys: tuple[str, ...] = ()) -> None:
        self.shape, self.dtype, self.obstacle, self.keys = (), torch.float32, obstacle, keys

    def read(self) -> np.ndarray[Any, Any]:
        raise ValueError(f"A weight {self.obstacle}")


def own_tensors(module: Any) -> tuple[Any, Any]:
    """The parameters and the buffers by attribute. The public accessors take far longer."""
    return module._parameters, module._buffers


def values(tensor: Any) -> np.ndarray[Any, Any]:
    """A copy: a NumPy view would stop the storage from being resized, which FSDP needs."""
    whole = tensor.detach().full_tensor() if is_dtensor(tensor) else tensor.detach()
    return BACKEND.to_numpy(whole.to("cpu", copy=True))


def _packed(tensor: Any) -> str | None:
    if getattr(tensor, "quant_state", None) is not None:  # bitsandbytes, in any storage dtype
        return "is quantized. Initialize the model first, and quantize it then."
    return placeholder(tensor)


def _unfit(tensor: Any) -> str | None:
    """What `fill` would object to."""
    if BACKEND.is_plain(tensor):  # much quicker to tell
        return None
    if not torch.nn.parameter.is_lazy(tensor) and tensor.is_inference():
        with torch.inference_mode():
            return _objection(tensor)
    return _objection(tensor)


def _objection(tensor: Any) -> str | None:
    try:
        _, target = backends.inspect(tensor)
        if (memory := getattr(target, "memory", None)) and not tensor.is_contiguous():
            memory.check_disjoint(target.shape, tensor.itemsize)
    except ValueError as error:
        reason = str(error)
        return reason[6:] if reason.startswith("array ") else f"cannot be written. {reason}"
    return None
