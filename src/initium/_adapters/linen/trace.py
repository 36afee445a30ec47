"""One abstract run of `module.init`, which tells what its variables alone do not."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax
from flax import struct
from jax.interpreters.partial_eval import dce_jaxpr

from initium._adapters.jax.stored import ARRAYS
from initium._diagnostics.probes import unpacked

Path = tuple[str, ...]

PROBE = "<initium>"
_TRANSFORMS = "(?:Checkpoint|Scan|Remat_scan|Vmap|Jit|Map_variables|Fold_rngs)*"
_RUN = jax.make_user_context()  # keeps this run and the caller's own out of each other's `nn.jit`


class _Running:
    """The paths of the modules that are in a call. JAX's caches keep it, so it holds no module."""

    def __init__(self) -> None:
        self.paths: list[Path | None] = [None]


class Probe(struct.PyTreeNode, nn.meta.AxisMetadata):  # type: ignore[misc]
    """An empty box among a module's variables. `scan` and `vmap` tell it each axis that they add.

    Attributes:
        axes: Innermost first: the index of each, and the module that applied the transform.
    """

    running: _Running = struct.field(pytree_node=False)
    axes: tuple[tuple[int, Path | None], ...] = struct.field(pytree_node=False, default=())

    def add_axis(self, index: int, params: Any) -> Any:
        return self.replace(axes=(*self.axes, (index, self.running.paths[-1])))

    def remove_axis(self, index: int, params: Any) -> Any:
        return self.replace(axes=self.axes[:-1])

    def unbox(self) -> None:
        return None

    def replace_boxed(self, value: Any) -> Any:
        return self


class Trace:
    """The modules and the abstract variables of a model.

    Attributes:
        modules: By path, in the order in which they first ran.
        homes: For a module that is in an attribute of another, that one's path and the keys that
            lead from it. Wrappers built in a compact method adopt their layers in this way.
        variables: The result of `init`, with a `Probe` beside the variables of each module.
    """

    def __init__(self, model: Any, inputs: Any) -> None:
        if inputs is None:
            raise TypeError(
                "A linen module needs inputs=, since its shapes follow from them. Pass an array, a "
                "tuple of arguments or a dict of keywords; only their shapes and dtypes are used."
            )
        self.modules: dict[Path, Any] = {}
        self.homes: dict[Path, tuple[Path, Path]] = {}
        self._called: set[Path] = set()
        self._stack = _Running()
        self._model, self._foreign = model, False
        leaves, structure = jax.tree.flatten(unpacked(inputs))

        def init(key: Any, arrays: dict[int, Any]) -> Any:
            args, kwargs = structure.unflatten(arrays.get(*item) for item in enumerate(leaves))
            return model.init(key, *args, **kwargs)

        arrays = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, ARRAYS)}
        # The modules outlive the trace, but only their settings are read.
        with _RUN(object()), jax.check_tracer_leaks(False), nn.intercept_methods(self._intercept):
            key = jax.eval_shape(jax.random.key, 0)
            self._program, self.variables = jax.make_jaxpr(init, return_shape=True)(key, arrays)

    def constants(self, numbers: list[int]) -> tuple[list[int], Callable[[], list[Any]]]:
        """Of these leaves, those that depend on no key and no input, and what computes them."""
        if self._computing(numbers) is None:
            numbers = [number for number in numbers if self._computing([number]) is not None]
        program, consts = self._computing(numbers), self._program.consts
        return numbers, lambda: jax.core.eval_jaxpr(program, consts)

    def _computing(self, numbers: list[int]) -> Any:
        whole, wanted = self._program.jaxpr, set(numbers)
        program, used = dce_jaxpr(whole, [at in wanted for at in range(len(whole.outvars))])
        return None if any(used) else program

    def _intercept(self, method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        module = context.module
        if self._foreign or module.scope is None:
            return method(*args, **kwargs)
        if self._called and not module.path and not isinstance(self._model, type(module)):
            self._foreign = True  # another model, which this one runs by its `init` or `apply`
            try:
                return method(*args, **kwargs)
            finally:
                self._foreign = False
        path, scope = module.path, module.scope
        if context.method_name == "setup":
            self.modules.setdefault(path, module)
        elif path not in self._called:
            self._called.add(path)
            self.modules.pop(path, None)
            self.modules[path] = _completed(module, args, kwargs)
            self._find_homes(module)
        before = {name: len(held) for name, held in scope.variables().items()}
        self._stack.paths.append(path)
        try:
            result = method(*args, **kwargs)
        finally:
            self._stack.paths.pop()
        if context.method_name == "setup":
            self._find_homes(module)
        for name, held in list(scope.variables().items()):
            if len(held) > before.get(name, 0) and PROBE not in held:
                scope.put_variable(name, PROBE, Probe(self._stack))
        return result

    def _find_homes(self, holder: Any) -> None:
        attributes = {key: x for key, x in vars(holder).items() if key != "_parent_ref"}
        for keys, module in _modules_in(attributes, ()):
            path = module.path
            assigned = path == (*holder.path, "_".join(keys))
            inline = is_automatic(module) and path not in self._called
            if assigned or (inline and path != holder.path[: len(path)]):
                self.homes.setdefault(path, (holder.path, keys))


def is_automatic(module: Any) -> bool:
    """Whether linen named it after its class, which lifted transforms rename."""
    kind = re.sub(f"^{_TRANSFORMS}", "", type(module).__name__)
    return bool(
        module.path and re.fullmatch(rf"{_TRANSFORMS}{re.escape(kind)}_\d+", module.path[-1])
    )


def _modules_in(value: Any, keys: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, nn.Module):
        if value.scope is not None:
            yield keys, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _modules_in(item, (*keys, str(key)))


def _completed(module: Any, args: Any, kwargs: Any) -> Any:
    """An `Einsum` may be given its equation only when it is called."""
    if isinstance(module, nn.Einsum) and module.einsum_str is None:
        equation = kwargs.get("einsum_str", args[-1] if args else None)
        return module.clone(parent=module.scope, einsum_str=equation)
    return module
