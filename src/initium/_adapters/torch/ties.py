"""One `Tensor` for each piece of memory, however many parameters lie over it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from _initium_backends.dtensor import is_dtensor
from initium._adapters.torch.libraries import Library
from initium._adapters.torch.tensors import Tensor, own_tensors


class Tensors:
    """The tensors of one model.

    Attributes:
        all: Each once, in the order of the model.
    """

    def __init__(self, model: Any, libraries: Sequence[Library]) -> None:
        self.all: list[Tensor] = []
        self._libraries = libraries
        self._by_id: dict[int, Tensor] = {}
        self._by_storage: dict[Any, dict[Any, Tensor]] = {}
        self._instead: dict[int, Any] = {}  # for a parameter, the one that it should be
        self._untied: list[tuple[Any, str, Tensor]] = []
        for library in libraries:
            for paths in library.ties(model):
                first, second = (self._meant(model.get_parameter(path)) for path in paths)
                if first is not second and first.is_meta:
                    self._instead[id(first)] = second
                elif first is not second and second.is_meta:
                    self._instead[id(second)] = first

    def of(self, tensor: Any, buffer: bool, layers: Sequence[Any], attribute: str) -> Tensor:
        """The record of what `layers[-1]` holds as `attribute`."""
        meant = self._meant(tensor)
        stored = self._by_id.get(id(meant))
        if stored is None:
            stored = self._by_id[id(meant)] = self._new(meant, buffer)
        stored.buffer &= buffer
        if meant is tensor:
            stored.places.append((layers, attribute))
        elif _sharding(meant) == _sharding(tensor):
            self._untied.append((layers[-1], attribute, stored))
        else:
            stored.obstacle = (
                f"is tied to a {type(layers[-1]).__name__}'s {attribute}, which is sharded "
                "differently. Shard both alike, or build the model without the tie."
            )
        return stored

    def tie(self) -> None:
        """Put the declared ties in force, where they have values."""
        for module, attribute, stored in self._untied:
            if not stored.tensor.is_meta:
                own_tensors(module)[0][attribute] = stored.tensor

    def refuse_overlaps(self) -> None:
        """Of two that share memory without being the same, a write to one would undo the other."""
        for views in self._by_storage.values():
            if len(views) == 1:
                continue
            plain = [one for one in views.values() if not is_dtensor(one.tensor)]
            reaching: list[tuple[int, Tensor]] = []
            for one in sorted(plain, key=lambda x: (_span(x.tensor)[0], -x.tensor.numel())):
                start, end = _span(one.tensor)
                reaching = [(stop, other) for stop, other in reaching if stop > start]
                for _, other in reaching:
                    if np.shares_memory(_footprint(one.tensor), _footprint(other.tensor)):
                        _refuse(*((other, one) if other.buffer > one.buffer else (one, other)))
                reaching.append((end, one))

    def _meant(self, tensor: Any) -> Any:
        while id(tensor) in self._instead:
            tensor = self._instead[id(tensor)]
        return tensor

    def _new(self, tensor: Any, buffer: bool) -> Tensor:
        stored = new = Tensor(tensor, buffer, self._libraries)
        if not new.obstacle and 0 not in new.shape:
            storage, view = _whereabouts(tensor)
            stored = self._by_storage.setdefault(storage, {}).setdefault(view, new)
        if stored is new:
            self.all.append(new)
        return stored


def _sharding(tensor: Any) -> Any:
    return (tensor.device_mesh, tensor.placements) if is_dtensor(tensor) else None


def _whereabouts(tensor: Any) -> tuple[Any, Any]:
    """Its storage, and its place in that. An empty shard and a meta tensor have no address."""
    if is_dtensor(tensor):
        return tensor.detach().to_local().untyped_storage(), (tensor.shape, tensor.placements)
    storage = tensor.untyped_storage()
    view = tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
    return storage if tensor.is_meta else (storage.data_ptr(), tensor.device), view


def _span(tensor: Any) -> tuple[int, int]:
    """The first byte in its storage, and the one after the last."""
    first = tensor.storage_offset()
    last = first + sum(
        (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return first * tensor.itemsize, (last + 1) * tensor.itemsize


_ORIGIN = np.zeros(1, np.uint8)


def _footprint(tensor: Any) -> np.ndarray[Any, Any]:
    """An array whose bytes lie as the tensor's do. It must never be read."""
    start, end = _span(tensor)
    strides = [step * tensor.itemsize for step in tensor.stride()]
    storage = as_strided(_ORIGIN, (end,), (1,))
    return as_strided(storage[start:], (*tensor.shape, tensor.itemsize), (*strides, 1))


def _refuse(view: Tensor, owner: Tensor) -> None:
    layers, attribute = owner.places[0]
    view.obstacle = (
        f"is a transpose or a part of a {type(layers[-1]).__name__}'s {attribute}, or overlaps it, "
        "so only that can be drawn. Give this one a rule with initium.keep."
    )
