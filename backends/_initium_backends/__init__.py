"""How initium reaches each framework: namespace, memory, devices and keys, but no formula."""

import contextlib
import functools
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

from _initium_backends import variables
from _initium_backends.base import Backend, Target, as_written
from _initium_backends.cells import Cell
from _initium_backends.memory import Memory, check_fits, numpy_dtype
from _initium_backends.shards import Sharded, Spreading

__all__ = [
    "FRAMEWORKS",
    "Backend",
    "Memory",
    "Sharded",
    "Spreading",
    "Target",
    "as_written",
    "check_fits",
    "find",
    "inspect",
    "key_of",
    "naming_extras",
    "numpy_dtype",
    "owner",
]

# Each is the name of a framework's module, of our extra for it, and of its backend's module here.
FRAMEWORKS = ("numpy", "torch", "jax", "tensorflow")
_ALIASES = {"np": "numpy", "pytorch": "torch", "jax.numpy": "jax", "tf": "tensorflow"}
_OWNERS: dict[type, Backend] = {}
_ORDINARY: dict[type, Backend] = {}  # the types that have been filled as they are


def find(backend: Any) -> Backend:
    """The backend for a framework's name or module, or for any other Array API namespace."""
    if isinstance(backend, Backend):
        return backend
    if isinstance(backend, str):
        return _named(backend)
    name = getattr(backend, "__name__", "").removeprefix("array_api_compat.")
    if _ALIASES.get(name, name) in FRAMEWORKS:
        return _named(name)
    if not hasattr(backend, "asarray"):
        raise _unknown(backend)
    import array_api_compat

    return _over(array_api_compat.array_namespace(backend.asarray(0)))


def owner(array: Any) -> Backend:
    """The backend of an array."""
    if known := _OWNERS.get(type(array)):
        return known
    for name in FRAMEWORKS:
        if sys.modules.get(name) and (backend := _named(name)).owns(array):
            return _OWNERS.setdefault(type(array), backend)
    import array_api_compat

    if not array_api_compat.is_array_api_obj(array):
        raise TypeError(
            "array must be a NumPy array, a PyTorch tensor, an Array API array, or a variable of "
            f"TensorFlow, Keras or NNX; got {type(array).__name__}."
        )
    return _over(array_api_compat.array_namespace(array))


def inspect(array: Any) -> tuple[Backend, Target | Sharded]:
    """The backend of an array or variable that is to be filled, and its description."""
    backend = _ORDINARY.get(type(array))
    if backend and not getattr(array, "__dict__", None):  # engines mark placeholders there
        return backend, backend.inspect(array)
    if isinstance(array, Cell):
        return array.inspect()
    if not backend and (found := variables.inspect(array, find)):
        return found
    backend = owner(array)
    if backend.name == "torch" and (sharded := _dtensor().inspect(array)):
        return backend, sharded
    if backend.name:
        _ORDINARY[type(array)] = backend
    return backend, backend.inspect(array)


def key_of(seed: Any, target: Backend) -> Any:
    """What `Backend.key` makes of a generator or key of any framework; None for anything else."""
    if (key := target.key(seed)) is not None:
        return key
    for name in FRAMEWORKS:
        if sys.modules.get(name) and (key := _named(name).key(seed)) is not None:
            if _named(name).owns(key) and name != "numpy":
                raise TypeError(f'seed is traced by {name}, so backend must be "{name}".')
            return key
    return None


@contextlib.contextmanager
def naming_extras() -> Iterator[None]:
    """Say what to install, if an import misses a framework."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name and error.name in (*FRAMEWORKS, "keras"):
            raise _missing(error.name) from error
        raise


@functools.cache
def _named(text: str) -> Backend:
    name = text.strip().lower()
    name = _ALIASES.get(name, name)
    if name not in FRAMEWORKS:
        raise _unknown(text)
    if importlib.util.find_spec(name) is None:
        raise _missing(name)
    backend: Backend = importlib.import_module(f"{__name__}.{name}").BACKEND
    return backend


@functools.cache
def _dtensor() -> Any:
    return importlib.import_module(f"{__name__}.dtensor")


def _over(xp: Any) -> Backend:
    """The backend of any other namespace. Only CuPy's can take a launch."""
    if xp.__name__ == "array_api_compat.cupy":
        backend: Backend = importlib.import_module(f"{__name__}.cupy").BACKEND
        return backend
    return Backend(xp)


def _missing(name: str) -> ModuleNotFoundError:
    advice = f'{name} is not installed. It comes with the extra "initium[{name}]".'
    return ModuleNotFoundError(advice, name=name)


def _unknown(backend: Any) -> ValueError:
    return ValueError(
        f"backend must be one of {', '.join(FRAMEWORKS)}, or an Array API namespace; "
        f"got {backend!r}."
    )
