"""The models of Hugging Face Transformers."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from transformers.modeling_utils import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from initium._adapters.torch.libraries import fused
from initium._adapters.torch.libraries.rehearsal import apart
from initium._adapters.torch.libraries.rehearsed import Rehearsed
from initium._adapters.torch.tensors import own_tensors
from initium._models.slots import Slot, Slots

_CONV1D = {"weight": Slot("dense", "in out"), "bias": Slot("bias")}
_ROUTER = {"weight": Slot("dense", "out in")}
_ROUTER_NAME = re.compile(r"(Router|Gate|Gating)$")


class Transformers(Rehearsed):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self._layers: list[Any] = []
        with apart():
            self._visit(model, None)

    def _visit(self, module: Any, owner: Any) -> None:
        """Children first, each by its nearest model, as `initialize_weights` goes."""
        ours = owner is not None or any(map(_is_ours, type(module).__mro__))
        if isinstance(module, PreTrainedModel):
            owner = self.rehearsal.copy(module)
        elif ours and owner is None:
            owner = _absent_model(module)
        for child in module.children():
            if id(child) not in self.own:
                self._visit(child, owner)
        if owner is not None:
            _mark(self.rehearsal.copy(module), False)  # some layers skip what is marked
            self.rehearsal.run(_own_initialization(owner), module)
        if ours:
            self.own.add(id(module))
            self._layers.append(module)

    def listed(self, module: Any) -> Slots:
        if isinstance(module, Conv1D):
            return _CONV1D
        for kind in filter(_is_ours, type(module).__mro__):
            if kind.__name__ in fused.ATTENTION:
                return fused.ATTENTION[kind.__name__](module)
        return _ROUTER if _is_router(module) else fused.gated(module)

    def ties(self, model: Any) -> Iterator[tuple[str, str]]:
        for path, owner in model.named_modules() if self.own else ():
            if isinstance(owner, PreTrainedModel):
                for pair in _declared_ties(owner):
                    yield tuple(f"{path}.{end}".lstrip(".") for end in pair)  # type: ignore[misc]

    def finish(self, model: Any, written: Sequence[Any]) -> None:
        """Keep `init_weights` away from what was written, and let it do the rest."""
        fresh, done = set(map(id, written)), dict[int, bool]()
        for module in self._layers:  # children first
            parameters, buffers = map(_present, own_tensors(module))
            for tensor in (*parameters, *buffers):
                if id(tensor) in fresh:
                    _mark(tensor)
            # A layer's initialization also reaches into its children, and not always by `init`.
            if all(map(_marked, buffers)) and _all_marked(module, done):
                _mark(module)


def _all_marked(module: Any, known: dict[int, bool]) -> bool:
    if id(module) not in known:
        own = all(map(_marked, _present(own_tensors(module)[0])))
        known[id(module)] = own and all(_all_marked(child, known) for child in module.children())
    return known[id(module)]


def _present(tensors: Any) -> list[Any]:
    return [tensor for tensor in tensors.values() if tensor is not None]


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("transformers.")


def _absent_model(part: Any) -> Any:
    """For a part that is passed alone, an empty model of its family and configuration."""
    config = next((x.config for x in part.modules() if "config" in vars(x)), None)
    home = next(filter(_is_ours, type(part).__mro__)).__module__
    for name, kind in vars(sys.modules[home]).items():
        if name.endswith("PreTrainedModel") and kind.config_class is type(config):
            model = object.__new__(kind)
            vars(model)["config"] = config
            return model
    return None


def _is_router(module: Any) -> bool:
    weight = own_tensors(module)[0].get("weight")
    if weight is None or not _ROUTER_NAME.search(type(module).__name__):
        return False
    counts = [getattr(module, key, None) for key in ("num_experts", "n_routed_experts")]
    return bool(weight.ndim == 2 and weight.shape[0] in counts)


def _declared_ties(owner: Any) -> Iterator[tuple[str, str]]:
    """Those with both ends present, as a pipeline stage may lack one, by their real paths."""
    declared = getattr(owner, "all_tied_weights_keys", None)
    if declared:
        tensors = owner.named_parameters(remove_duplicate=False)
        paths = {re.sub(r"\.(base_layer|original_module)\.", ".", x): x for x, _ in tensors}
        yield from ((paths[a], paths[b]) for a, b in declared.items() if a in paths and b in paths)


def _own_initialization(owner: Any) -> Any:
    return type(owner)._init_weights.__get__(owner)


def _mark(held: Any, done: bool = True) -> None:
    held._is_hf_initialized = done


def _marked(held: Any) -> bool:
    return getattr(held, "_is_hf_initialized", False)


LIBRARY = Transformers
