"""Read a `torch.nn.Module`."""

from typing import Any

import torch
from torch import nn

from _initium_backends.dtensor import agreed, is_dtensor
from _initium_backends.torch import BACKEND
from initium._adapters.torch import libraries, meta, parametrized, wrappers
from initium._adapters.torch.layers import LAYERS
from initium._adapters.torch.tensors import Tensor, own_tensors
from initium._adapters.torch.ties import Tensors
from initium._models.readers import Node, Reader, Request, Stored
from initium._models.slots import Slots, slots_of
from initium._seeds import is_value


class TorchReader(Reader):
    framework, layer_type, backend = "PyTorch", nn.Module, BACKEND
    _nowhere = False  # abstract tensors have no device to go to, which only a write must mind

    def __init__(self, model: Any, request: Request) -> None:
        self.model = model
        self._device = None if request.device is None else BACKEND.device(request.device)
        if self._device is not None and not BACKEND.holds_values(self._device):
            raise ValueError(f'device={request.device!r} holds no values. Give one such as "cpu".')
        self._dtype = request.dtype and BACKEND.dtype(request.dtype)
        self._libraries, self._sharding = libraries.active(model), wrappers.sharding_types()
        self._tensors = Tensors(model, self._libraries)
        self._arrays: dict[int, dict[str, Stored]] = {}  # by module, as one may appear twice
        self._computed: list[parametrized.Computed] = []
        self._replicated: list[Any] = []
        self.root = self._node((model,), "", "", None)

        held = (one.tensor for one in self._tensors.all)
        self._meshes = list(dict.fromkeys(one.device_mesh for one in held if is_dtensor(one)))
        self._tensors.refuse_overlaps()
        self._place()
        for computed in self._computed:
            computed.settle()

    def seed(self, seed: Any) -> Any:
        """Generators may differ between ranks, so the first rank's key serves all."""
        if self._nowhere:
            raise ValueError('The default device, meta, holds no values. Add one: device="cpu".')
        key = super().seed(seed)
        if not is_value(seed):
            for mesh in self._meshes:
                key = agreed(key, mesh)
            for wrapper in self._replicated:
                key = wrappers.agreed_by_replicas(key, wrapper)
        return key

    def finish(self) -> Any:
        tensors = self._tensors.all
        for one in tensors:
            if one.buffer and not (one.abstract or nn.parameter.is_lazy(one.tensor)):
                one.move()
        self._tensors.tie()
        made = (one for one in tensors if one.abstract and one.written)
        for module in {id(x): x for one in made for x in one.holders()}.values():
            meta.refresh(module)
        torch.clear_autocast_cache()  # it would go on serving casts of the old values
        for library in self._libraries:
            library.finish(self.model, [x for one in tensors if one.written for x in one.aliases()])
        return self.model

    def _node(
        self, layers: tuple[Any, ...], key: str, name: str | None, refusal: str | None
    ) -> Node:
        module = layers[-1]
        if isinstance(module, self._sharding):
            module.reshard()  # a forward pass leaves gathered copies, and writes to them are lost
        if isinstance(module, nn.parallel.DistributedDataParallel):
            self._replicated.append(module)
        refusal = refusal or wrappers.refusal(layers)
        slots, children = self._slots(module), dict(wrappers.children(module))
        indirect = "parametrizations" in children and nn.utils.parametrize.is_parametrized(module)
        if indirect:
            del children["parametrizations"]
        if (arrays := self._arrays.get(id(module))) is None:
            arrays = self._arrays[id(module)] = self._read(layers, slots, indirect)
        if refusal:
            for stored in arrays.values():
                stored.obstacle = refusal
        below = [
            self._node((*layers, child), word, self._name(module, word), refusal)
            for word, child in children.items()
            if child is not None
        ]
        return Node(module, key, name, arrays, slots, below, optional=key in wrappers.OPTIONAL)

    def _read(self, layers: tuple[Any, ...], slots: Slots, indirect: bool) -> dict[str, Stored]:
        module = layers[-1]
        arrays: dict[str, Any] = self._own(layers)
        computed = list(parametrized.by_hooks(module))
        if indirect:
            for path, holder in module.parametrizations.named_modules(prefix="parametrizations"):
                arrays |= {f"{path}.{key}": x for key, x in self._own((*layers, holder)).items()}
            computed += parametrized.by_parametrizations(module)
        if self._dtype and any(one.abstract for one in arrays.values()):
            sources = {key for one in computed for key in one.keys}
            for key, one in arrays.items():  # a norm's statistics must match its weights
                if (key in slots or key in sources) if one.buffer else one.abstract:
                    one.dtype = self._dtype if _alike(one.dtype, self._dtype) else one.dtype
        for one in computed:
            one.take(arrays)
        self._computed += computed
        if hidden := wrappers.hidden_weight(module):
            arrays["weight"] = hidden
        return arrays

    def _own(self, layers: tuple[Any, ...]) -> dict[str, Tensor]:
        return {
            attribute: self._tensors.of(tensor, buffer, layers, attribute)
            for buffer, tensors in zip((False, True), own_tensors(layers[-1]), strict=True)
            for attribute, tensor in tensors.items()
            if tensor is not None
        }

    def _slots(self, module: Any) -> Slots:
        for library in self._libraries:
            if (slots := library.slots(module)) is not None:
                return slots_of(module, {}) or {**slots_of(module, LAYERS), **slots}
        return slots_of(module, LAYERS)

    def _name(self, parent: Any, key: str) -> str | None:
        for library in self._libraries:
            if (name := library.name(parent, key)) is not None:
                return name
        if key.isdecimal() and isinstance(parent, nn.Sequential):
            return None
        return "" if wrappers.wraps(parent, key) else key

    def _place(self) -> None:
        """Decide each tensor's device, and find what stands in the way."""
        given, tensors = self._device, self._tensors.all
        if given is None and not any(one.abstract for one in tensors):
            return
        device = given or BACKEND.device(self._meshes[0].device_type if self._meshes else None)
        self._nowhere = not BACKEND.holds_values(device)
        moving = given or all(one.abstract or one.buffer for one in tensors)
        for one in tensors:
            one.device = device if one.abstract or moving else None
            if one.obstacle:
                continue
            if one.abstract and not one.buffer:
                reasons = (meta.in_use(tensor, one.holders()) for tensor in one.aliases())
                one.obstacle = next(filter(None, reasons), None)
            elif given and not one.buffer and one.tensor.device != given:
                one.obstacle = (
                    f"exists on {one.tensor.device}, and device={str(given)!r} applies to abstract "
                    "parameters only. Move the model first."
                )


def _alike(first: Any, second: Any) -> bool:
    """Both are floating-point, or both complex."""
    kinds = {(dtype.is_floating_point, dtype.is_complex) for dtype in (first, second)}
    return len(kinds) == 1


READER = TorchReader
