"""Weights that a layer computes from other tensors, by a parametrization or by an older hook."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize
from torch.nn.utils import parametrizations
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from _initium_backends.dtensor import is_dtensor
from initium._adapters.torch.tensors import Tensor, values
from initium._dispatch import fill as fill_array
from initium._models.readers import Stored
from initium._spec.basic import normal

_POWER_STEPS = 50


class Computed(Stored):
    """A weight and its sources, of which the first has the weight's shape and is drawn.

    This base stands for a computation that cannot be given a result.
    """

    def __init__(self, module: Any, name: str, keys: tuple[str, ...], method: Any) -> None:
        self.module, self.name, self.method = module, name, method
        self.keys, self.sources = keys, list[Tensor]()
        self.shape, self.dtype = (), torch.float32

    def take(self, arrays: dict[str, Any]) -> None:
        """Take the place of the sources among a layer's arrays."""
        self.sources = [arrays.pop(key) for key in self.keys if key in arrays]
        complete = len(self.sources) == len(self.keys)
        if type(self) is Computed or not complete or {*map(type, self.sources)} != {Tensor}:
            self.obstacle = (
                f"is computed by {type(self.method).__name__.lstrip('_')}, which cannot be given a "
                "result. Initialize the layer before it is parametrized, or use initium.keep."
            )
        self.abstract = any(source.abstract for source in self.sources)
        self.buffer = all(source.buffer for source in self.sources)
        self.keys = (*self.keys, self.name)
        arrays[self.name] = self
        if self.abstract and (cached := vars(self.module).get(self.name)) is not None:
            # Its graph would stop the sources from being swapped.
            setattr(self.module, self.name, cached.detach().requires_grad_(cached.requires_grad))

    def settle(self) -> None:
        """Once all is known of the sources."""
        if self.sources:
            self.shape, self.dtype = self.sources[0].shape, self.sources[0].dtype
        self.obstacle = self.obstacle or next(filter(None, map(self._unfit, self.sources)), None)

    def write(self, fill: Callable[[Any], None]) -> None:
        tensors: list[Any] = []
        for source in self.sources:
            source.write(tensors.append)
        with torch.inference_mode(tensors[0].is_inference()):
            with torch.no_grad():
                self._write(fill, *tensors)
            if (cached := vars(self.module).get(self.name)) is not None:
                with torch.set_grad_enabled(cached.requires_grad):
                    setattr(self.module, self.name, self._weight(*tensors))

    def read(self) -> np.ndarray[Any, Any]:
        if type(self) is Computed or len(self.sources) < len(self.keys) - 1:
            return values(getattr(self.module, self.name))
        return values(self._weight(*(source.tensor for source in self.sources)))

    def _unfit(self, source: Tensor) -> str | None:
        if is_dtensor(source.tensor):
            return "is both parametrized and sharded. Initialize the layer before sharding it."
        if len({(id(layers[-1]), key) for layers, key in source.places}) > 1:
            return "is computed from a tensor that another layer holds. Use initium.keep for it."
        return source.obstacle

    _weight: Callable[..., Any]
    _write: Callable[..., None]


class _WeightNormed(Computed):
    """The weight is the draw, but for rounding."""

    def _weight(self, direction: Any, length: Any) -> Any:
        return direction * (length / torch.norm_except_dim(direction, 2, self.method.dim))

    def _write(self, fill: Callable[[Any], None], direction: Any, length: Any) -> None:
        if not self.abstract:
            direction.copy_(self._weight(direction, length))
        fill(direction)
        length.copy_(torch.norm_except_dim(direction, 2, self.method.dim))
        direction.masked_fill_(length == 0, 1)  # zeros have no direction, and would give NaN


class _SpectralNormed(Computed):
    """The weight is the draw over its largest singular value."""

    normalized = True

    def _matrix(self, original: Any) -> Any:
        return original.movedim(self.method.dim, 0).reshape(original.shape[self.method.dim], -1)

    def _weight(self, original: Any, left: Any, right: Any) -> Any:
        return original / torch.vdot(left.clone(), self._matrix(original) @ right.clone())

    def _write(self, fill: Callable[[Any], None], original: Any, left: Any, right: Any) -> None:
        fill(original)
        matrix = self._matrix(original)
        fill_array(right, normal(std=1), seed=0, name="power iteration")
        for _ in range(_POWER_STEPS):
            left.copy_(normalize(matrix @ right, dim=0, eps=self.method.eps))
            right.copy_(normalize(matrix.mH @ left, dim=0, eps=self.method.eps))


class _Pruned(Computed):
    """The weight is the draw under the mask, which stays."""

    def _unfit(self, source: Tensor) -> str | None:
        if source is self.sources[1] and source.abstract:
            return "is pruned by a mask that has no values. Prune after initializing."
        return super()._unfit(source)

    def _weight(self, original: Any, mask: Any) -> Any:
        return original * mask.to(original.dtype)

    def _write(self, fill: Callable[[Any], None], original: Any, mask: Any) -> None:
        fill(original)


def by_hooks(module: Any) -> Iterator[Computed]:
    """The newest first, since it may compute a source of an older one."""
    for hook in reversed(module._forward_pre_hooks.values()):
        if isinstance(hook, WeightNorm):
            yield _WeightNormed(module, hook.name, _keys(hook.name, "_v", "_g"), hook)
        elif isinstance(hook, SpectralNorm):
            yield _SpectralNormed(module, hook.name, _keys(hook.name, "_orig", "_u", "_v"), hook)
        elif isinstance(hook, BasePruningMethod):
            name = hook._tensor_name
            yield _Pruned(module, name, _keys(name, "_orig", "_mask"), hook)


def by_parametrizations(module: Any) -> Iterator[Computed]:
    for name, chain in module.parametrizations.items():
        path, method = f"parametrizations.{name}.", chain[-1]
        own = tuple(chain.state_dict(keep_vars=True))
        if len(chain) == 1 and type(method) is parametrizations._WeightNorm:
            yield _WeightNormed(module, name, _keys(path, "original1", "original0"), method)
        elif own == ("original", "0._u", "0._v") and type(method) is parametrizations._SpectralNorm:
            yield _SpectralNormed(module, name, _keys(path, *own), method)
        else:
            yield Computed(module, name, _keys(path, *own), method)


def _keys(start: str, *ends: str) -> tuple[str, ...]:
    return tuple(start + end for end in ends)
