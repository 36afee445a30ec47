"""`parameters`: the arrays of a model that is written as a plain function."""

import contextlib
from collections.abc import Iterator
from typing import Any

import _initium_backends as backends
from initium._dispatch import prepare, sample
from initium._models.recipe import Decision, Recipe, RecipeLike, Rules
from initium._models.storage import storage_of
from initium._models.tree import describe_layers, walk
from initium._spec import dtypes


@backends.as_written
def parameters(
    layers: Any,
    recipe: RecipeLike = "matlab",
    *,
    rules: Rules | None = None,
    seed: Any = None,
    backend: Any = "numpy",
    dtype: Any = "float32",
    device: Any = None,
) -> Any:
    """Nested dicts of new arrays, in the shapes that the backend's functional operations take.

    Args:
        layers: Declarations from `initium.layers`, in nested dicts and lists. The keys on the way
            to an array, joined by dots, are its name, which decides its values.
        recipe: A preset's name, a `Recipe`, or one initializer for all weights.
        rules: Glob patterns on names, each with an initializer that overrides the recipe. The last
            match wins, and a rule without effect is an error.
        seed: An integer, a generator or a JAX key. It and the rest are as for `sample`.

    >>> from initium import layers
    >>> params = parameters({"fc": layers.Dense(4, 2)}, seed=0)
    >>> params["fc"]["weight"].shape, params["fc"]["bias"].tolist()
    ((4, 2), [0.0, 0.0])
    """
    engine, dtype = backends.find(backend), dtypes.resolve("float32" if dtype is None else dtype)
    engine.dtype(dtype.name)
    engine.device(device)
    nested, flat = describe_layers(layers, storage_of(engine))
    decisions = Recipe(recipe, rules=rules).decide(flat)
    for parameter, inits in decisions:
        with naming(parameter.name):
            for init in dict.fromkeys(inits):
                prepare(init, parameter.shape, parameter.layout, parameter.name, None, dtype.name)
    options = {"seed": seed, "dtype": dtype.name, "device": device}
    arrays = {one.parameter.name: _draw(one, engine, options) for one in decisions}
    return walk(lambda _, parameter: arrays[parameter.name], nested)


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which array an error is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f'"{name}": {error}') from error


def _draw(decision: Decision, engine: backends.Backend, options: dict[str, Any]) -> Any:
    parameter, inits = decision
    options = {**options, "layout": parameter.layout, "name": parameter.name, "backend": engine}
    if len(set(inits)) == 1:
        return sample(inits[0], parameter.shape, **options)
    # A rule singles out a gate. Declared layers keep their blocks side by side.
    axis, blocks = parameter.geometry.axes("out")[0], []
    for init, weight in zip(inits, parameter.geometry.weights, strict=True):
        region = (*[slice(None)] * axis, slice(weight.span.start, weight.span.stop))
        blocks.append(sample(init, parameter.shape, region=region, **options))
    return engine.xp.concat(blocks, axis=axis)
