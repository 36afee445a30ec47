"""Run a `flax.nnx.Module` and watch its layers."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from flax import nnx

from initium._adapters.jax.probe import FlaxProbe
from initium._diagnostics.probes import Hook, unpacked
from initium._diagnostics.sites import Site


class NnxProbe(FlaxProbe):
    @contextlib.contextmanager
    def watching(self, hook: Hook) -> Iterator[Callable[[Any], Any]]:
        yield functools.partial(self._run, hook)

    def _run(self, hook: Hook, batch: Any) -> Any:
        """A clone runs, which has the model's arrays in variables of its own."""
        clone, sites = nnx.clone(self.model), {id(site.node.layer): site for site in self.sites}
        clone.set_attributes(deterministic=True, raise_if_not_found=False)
        for layer, twin in zip(_modules(self.model), _modules(clone), strict=True):
            if isinstance(twin, nnx.Dropout):  # a call may ask for dropout anyway
                twin.rate = 0.0
            elif isinstance(twin, nnx.MultiHeadAttention):
                twin.dropout_rate = 0.0
            if id(layer) in sites:
                self._intercept(twin, sites[id(layer)], hook)
        args, kwargs = unpacked(batch)
        return clone(*args, **kwargs)

    def _intercept(self, layer: Any, site: Site, hook: Hook) -> None:
        """Transforms rebuild a layer, but keep its class. So each site gets a class of its own."""
        kind = type(layer)

        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            if kind.__call__ is nnx.BatchNorm.__call__:
                args, kwargs = args[:1], {**kwargs, "use_running_average": self.running}
            return self.call(hook, site, functools.partial(kind.__call__, layer), args, kwargs)

        object.__setattr__(layer, "__class__", type(kind.__name__, (kind,), {"__call__": call}))


def _modules(model: Any) -> list[Any]:
    return [node for _, node in nnx.iter_graph(model) if isinstance(node, nnx.Module)]


PROBE = NnxProbe
