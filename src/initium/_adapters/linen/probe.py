"""Run a `flax.linen.Module` and watch its layers."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax

from initium._adapters.jax.probe import FlaxProbe
from initium._diagnostics.probes import Hook, patched, unpacked


class LinenProbe(FlaxProbe):
    @contextlib.contextmanager
    def watching(self, hook: Hook) -> Iterator[Callable[[Any], Any]]:
        root, variables = self.reader.root, self.reader.finish()
        sites = {() if x.node is root else x.node.layer.path: x for x in self.sites}
        inside = set()  # a subclass's call may make that of its base

        def intercept(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
            module = context.module
            if context.method_name != "__call__" or module.scope is None or module.path in inside:
                return method(*args, **kwargs)
            modes: dict[str, Any] = {}
            if isinstance(module, nn.BatchNorm):
                modes = {"use_running_average": self.running}
                args, kwargs = args[:1], {**kwargs, "use_running_average": None}
            elif isinstance(module, nn.Dropout):
                modes = {"rate": 0.0}
            elif isinstance(module, nn.MultiHeadDotProductAttention):
                modes = {"dropout_rate": 0.0}
            with patched(vars(module), **modes):
                if module.path not in sites:
                    return method(*args, **kwargs)
                inside.add(module.path)
                result = self.call(hook, sites[module.path], method, args, kwargs)
                inside.remove(module.path)
                return result

        def run(batch: Any) -> Any:
            args, kwargs = unpacked(batch)
            options = {"rngs": jax.random.key(0), "mutable": nn.DenyList("params")}
            with nn.intercept_methods(intercept):
                return self.model.apply(variables, *args, **options, **kwargs)[0]

        yield run


PROBE = LinenProbe
