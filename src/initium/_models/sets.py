"""`parameters`: the arrays of a model that is written as a plain function."""

from typing import Any

import _initium_backends as backends
from initium._dispatch import sample
from initium._models import faults, writes
from initium._models.decisions import decide
from initium._models.entries import Entry
from initium._models.model import Model
from initium._models.recipe import Recipe, RecipeLike, Rules
from initium._models.storage import storage_of
from initium._models.tree import describe_layers, walk
from initium._seeds import settle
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
    entries = [Entry(one.name, one.role, one.shape, one.layout) for one in flat]
    for entry in entries:
        entry.stored.dtype = dtype.name
    decisions = decide(Recipe(recipe, rules=rules), Model(entries))
    faults.report(
        f'"{one.array.entry.name}" has no values to keep.' for one in decisions if None in one.inits
    )
    writes.check(decisions)
    options: dict[str, Any] = {"backend": engine, "dtype": dtype.name, "device": device}
    options["seed"] = settle(seed, engine)
    arrays = {
        one.name: sample(
            writes.whole(inits), one.shape, layout=one.layout, name=one.name, **options
        )
        for (_, one, _), inits, _ in decisions
    }
    return walk(lambda _, parameter: arrays[parameter.name], nested)
