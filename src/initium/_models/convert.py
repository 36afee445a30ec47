"""`convert`: a parameter set on another backend, device or dtype."""

import functools
from typing import Any

import numpy as np

import _initium_backends as backends
from initium._models import logical
from initium._models.faults import naming
from initium._models.logical import Values
from initium._models.parameter import Parameter
from initium._models.storage import Storage, storage_of
from initium._models.tree import describe_layers, walk
from initium._plans.constant import cast
from initium._spec import arguments, dtypes


def convert(
    params: Any,
    layers: Any = None,
    *,
    backend: Any = None,
    dtype: Any = None,
    device: Any = None,
    rearrange: bool = True,
) -> Any:
    """A copy of nested arrays on another backend, device or dtype. What is not given is kept.

    Args:
        params: Arrays of any backend, in nested dicts and lists.
        layers: The declarations that `params` was made from. They tell how to rearrange each
            weight, so they are required between backends whose shapes differ.
        backend: As for `sample`.
        dtype: A floating-point or complex dtype. Values are rounded to nearest, by way of float32
            if it is narrower. Integer arrays keep their dtype.
        device: As for `sample`. On another backend, None is that backend's default.
        rearrange: False keeps every shape as it is, and needs no `layers`.

    >>> convert({"fc": {"bias": np.zeros(2)}}, dtype="float16")
    {'fc': {'bias': array([0., 0.], dtype=float16)}}
    """
    wanted = None if backend is None else backends.find(backend)
    number_format = None if dtype is None else dtypes.inexact(dtype)
    if isinstance(layers, str):
        raise TypeError(f'layers must be the declarations. For a backend, pass backend="{layers}".')
    rearrange = arguments.flag("rearrange", rearrange)

    @functools.cache
    def declared(storage: Storage) -> dict[str, Parameter]:
        return {one.name: one for one in describe_layers(layers, storage)[1]}

    def move(name: str, array: Any) -> Any:
        with naming(name or "params"):
            array = np.asarray(array) if isinstance(array, np.generic) else array
            source = _owner(array)
            target, values = wanted or source, source.to_numpy(array)
            old, new = storage_of(source), storage_of(target)
            if rearrange and layers is not None:
                if name not in declared(old):
                    raise ValueError("layers declares no such array. Add it as a layers.Array.")
                values = _rearranged(values, declared(old)[name], declared(new)[name])
            elif rearrange and _may_differ(values.ndim, old, new):
                raise ValueError(
                    "the two backends order a weight's axes differently. Pass the declarations, as "
                    "in convert(params, layers, ...), or rearrange=False to keep every shape."
                )
            values = rounded(values, number_format)
            target.dtype(values.dtype.name)
            # An uncommitted JAX array stays so: once committed, it could not join a sharded one.
            stays = device is None and target.xp is source.xp and getattr(array, "committed", True)
            place = target.device(array.device if stays else device)
            return target.from_numpy(np.array(values, order="C"), place)

    return walk(move, params)


def _owner(array: Any) -> backends.Backend:
    try:
        return backends.owner(array)
    except TypeError:
        kind = type(array).__name__
        raise TypeError(f"each entry of params must be an array or a tensor, got {kind}.") from None


def _may_differ(rank: int, old: Storage, new: Storage) -> bool:
    return old.matrix != new.matrix if rank == 2 else rank > 2 and old != new


def _rearranged(values: Values, old: Parameter, new: Parameter) -> Values:
    if values.shape != old.shape:
        raise ValueError(f"the array has shape {values.shape}, but layers declares {old.shape}.")
    return logical.join(new, logical.split(old, values))


def rounded(values: Values, dtype: dtypes.DType | None) -> Values:
    held = dtypes.resolve(values.dtype)
    if dtype in (None, held) or held.kind == "integer":
        return values
    assert dtype is not None
    return cast(values.astype(held.compute) if held.narrow else values, dtype)
