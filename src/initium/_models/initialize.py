"""`initialize` and `initialized`: a whole model in one call."""

import contextlib
import gc
import math
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

import _initium_backends as backends
from initium import _seeds
from initium._models import faults, twins, writes
from initium._models.decisions import Decision, decide
from initium._models.model import Model
from initium._models.naming import Names
from initium._models.readers import Reader, reader_for
from initium._models.reading import Layouts, open_reader, read
from initium._models.recipe import Recipe, RecipeLike, Rules
from initium._spec import arguments, dtypes

M = TypeVar("M")

_PATIENCE = 2  # seconds before a progress bar appears


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """A call makes many small objects, which would set off passes over a framework's whole heap."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@backends.as_written
@_without_collection()
def initialize(
    model: M,
    recipe: RecipeLike,
    *,
    seed: Any = None,
    rules: Rules | None = None,
    only: Any = None,
    prefix: str | None = None,
    names: Names | None = None,
    layouts: Layouts | None = None,
    device: Any = None,
    dtype: Any = None,
    progress: bool = True,
) -> M:
    """Overwrite the parameters of a PyTorch, Keras or Flax NNX model, and return it.

    Everything is checked before the first write, so an error leaves the model as it was.

    Args:
        recipe: A preset's name, a `Recipe`, or one initializer for all weights.
        seed: An integer, a generator or a JAX key. Without one, the values follow the framework's
            global seed if it has one.
        rules: Initializers by pattern or by type of layer, which override the recipe.
        only: What may be written: patterns, submodules, types of layer, or the keys that a
            checkpoint lacked. They get the values that the whole run would give them.
        prefix: The name of `model` within a larger one.
        names: New names for runs of components, as in `{"fc1": "up"}`, or a function of a name.
        layouts: Layouts by pattern, in place of what the layers say. They apply before `names`.
        device: Where the arrays of an abstract model are made; in JAX also a sharding.
        dtype: The dtype in which its floating-point parameters are made.
        progress: Show a bar on a terminal, once the work has taken two seconds.

    >>> import torch
    >>> layer = initialize(torch.nn.Linear(4, 2), "keras", seed=0)
    >>> layer.bias.tolist()
    [0.0, 0.0]
    """
    if not (kind := reader_for(model)).in_place:
        raise TypeError(
            f"A model of {kind.framework} cannot change in place. Call initium.initialized, and "
            "keep what it returns."
        )
    chosen = Recipe(recipe, rules=rules)
    reader = open_reader(model, device=device, dtype=dtype, prefix=prefix)
    _run(reader, read(reader, prefix, names, layouts), chosen, only, seed, prefix, dtype, progress)
    reader.finish()
    return model


@backends.as_written
@_without_collection()
def initialized(
    model: Any,
    recipe: RecipeLike,
    *,
    inputs: Any = None,
    variables: Any = None,
    seed: Any = None,
    rules: Rules | None = None,
    only: Any = None,
    prefix: str | None = None,
    names: Names | None = None,
    layouts: Layouts | None = None,
    device: Any = None,
    dtype: Any = None,
    progress: bool = True,
) -> Any:
    """A new Equinox model, or the variables of a Flax linen module.

    Args:
        inputs: For linen, what the module is called with: an array, a tuple of arguments or a dict
            of keywords. Only their shapes and dtypes are used.
        variables: For linen, the present values of what `only` and `keep` leave alone.

    The other arguments are those of `initialize`.
    """
    if (kind := reader_for(model)).in_place:
        raise TypeError(f"A model of {kind.framework} changes in place. Call initium.initialize.")
    chosen = Recipe(recipe, rules=rules)
    given = {"inputs": inputs, "variables": variables, "device": device, "dtype": dtype}
    reader = open_reader(model, prefix=prefix, **given)
    _run(reader, read(reader, prefix, names, layouts), chosen, only, seed, prefix, dtype, progress)
    return reader.finish()


def _run(
    reader: Reader,
    model: Model,
    recipe: Recipe,
    only: Any,
    seed: Any,
    prefix: str | None,
    dtype: Any,
    progress: bool,
) -> None:
    progress = arguments.flag("progress", progress)
    decisions = decide(recipe, model, only)
    if dtype is not None:
        faults.report(_other_dtypes(decisions, dtypes.resolve(dtype)))
    writes.check(decisions)
    seed = reader.seed(seed)
    drawn = frozenset(
        model.names[number]
        for array, inits, _ in decisions
        for number, init in zip(array.numbers, inits, strict=True)
        if init and init.random
    )
    identity = _seeds.identity(seed, reader.backend)
    holds_weights = "variables" not in reader.takes
    if prefix != "" and drawn and identity is not None and holds_weights:
        twins.check(reader.model, reader.layer_type, identity, drawn)
    steps = writes.writes(decisions, seed, reader.backend if identity is None else None)
    if progress and sys.stderr and sys.stderr.isatty():
        _write_with_bar(steps, seed)
    else:
        for write in steps:
            write.run(seed)


def _other_dtypes(decisions: list[Decision], wanted: dtypes.DType) -> Iterator[str]:
    for (entry, _, _), inits, _ in decisions:
        stored = entry.stored
        if any(inits) and not (stored.abstract or stored.buffer):
            held = dtypes.resolve(stored.dtype)
            if held.kind == wanted.kind and held != wanted:
                yield (
                    f'"{entry.name}" exists in {held.name}, and dtype= applies to abstract '
                    "parameters only. Cast the model first."
                )


def _write_with_bar(steps: list[writes.Write], seed: Any) -> None:
    from tqdm import tqdm

    sizes = [math.prod(write.stored.shape) for write in steps]
    options = {"unit": " values", "unit_scale": True, "delay": _PATIENCE, "leave": False}
    with tqdm(desc="Initializing", total=sum(sizes), **options) as bar:
        for write, size in zip(steps, sizes, strict=True):
            write.run(seed)
            bar.update(size)
