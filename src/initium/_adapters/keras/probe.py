"""Run a Keras model and watch its layers, on any backend."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from initium._adapters.keras.layers import WRAPPERS
from initium._diagnostics.probes import Hook, Probe, patched
from initium._diagnostics.sites import Site
from initium._models.readers import Node

_TAPES = {"tensorflow": "keras.tape", "torch": "torch.tape", "jax": "jax.tape"}


class KerasProbe(Probe):
    tape_type = importlib.import_module(f"initium._adapters.{_TAPES[keras.backend.backend()]}").TAPE

    def array(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        wide = value.dtype == np.float64
        return keras.ops.convert_to_tensor(value.astype(self.model.dtype) if wide else value.copy())

    @contextlib.contextmanager
    def watching(self, hook: Hook) -> Iterator[Callable[[Any], Any]]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(keras.StatelessScope())  # it drops all updates of variables
            for site in self.sites:
                if isinstance(site.node.layer, keras.Layer):
                    self._intercept(site, hook, stack)
            for wrapper in _torch_wrappers(self.reader.root):
                module = wrapper.module
                stack.enter_context(patched(vars(wrapper), train=lambda mode=True: None))
                inner = {id(layer) for layer in module.modules()}
                sites = [site for site in self.sites if id(site.node.layer) in inner]
                stack.enter_context(_torch().watched(module, sites, hook, self.running))
            yield self.model

    def axis(self, site: Site) -> int:
        layer = site.node.layer
        if not isinstance(layer, keras.Layer):
            return int(_torch().unit_axis(layer))
        if getattr(layer, "data_format", None) == "channels_first":
            return 1 + site.recurrent
        return axis if isinstance(axis := getattr(layer, "axis", -1), int) else -1

    def _intercept(self, site: Site, hook: Hook, stack: contextlib.ExitStack) -> None:
        """A fused activation is put off until the hook has seen the output."""
        layer = inner = site.node.layer
        while isinstance(inner, WRAPPERS):
            inner = inner.layer
        activation, original = keras.activations.linear, layer.call
        own = type(inner).call.__module__.startswith("keras.")
        if own and not site.recurrent and getattr(inner, "activation", None):
            activation = inner.activation
            stack.enter_context(patched(vars(inner), activation=keras.activations.linear))
        norm = isinstance(inner, keras.layers.BatchNormalization)
        mode = {"training": not self.running} if norm else {}

        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            return activation(hook(site, (args, kwargs), original(*args, **kwargs | mode)))

        stack.enter_context(patched(vars(layer), call=call))


def _torch_wrappers(node: Node) -> Iterator[Any]:
    """Each call of one would set its module's mode."""
    if isinstance(node.layer, keras.layers.TorchModuleWrapper):
        yield node.layer
    else:
        for child in node.children:
            yield from _torch_wrappers(child)


def _torch() -> Any:
    return importlib.import_module("initium._adapters.torch.probe")


PROBE = KerasProbe
