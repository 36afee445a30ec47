"""The contract of a probe, which runs the models of one framework and judges nothing."""

import contextlib
import importlib
import importlib.util
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from initium._diagnostics.nests import arrays_in, leaves
from initium._diagnostics.sites import Site, sites_of, without_values
from initium._models import faults
from initium._models.entries import entries_of
from initium._models.logical import Values
from initium._models.readers import Reader, reader_for
from initium._models.reading import open_reader
from initium._spec import arguments

# Gets a layer, its arguments and its result. The model goes on with what it returns.
Hook: TypeAlias = Callable[[Site, Any, Any], Any]


class Tape:
    """A framework's arrays and their gradients, for one run. Functions get NumPy arrays.

    In a traced loop a function is called once for each turn, when that turn runs.
    """

    def holds(self, value: Any) -> bool:
        """Whether this is a floating-point array."""
        raise NotImplementedError

    def look(self, function: Callable[..., None], *values: Any) -> None:
        raise NotImplementedError

    def replace(self, function: Callable[[Values], Values], value: Any) -> Any:
        raise NotImplementedError

    def tap(self, function: Callable[[Values], None], value: Any) -> Any:
        """The same values, whose gradient goes to `function` during `differentiate`."""
        raise NotImplementedError

    def evaluate(self, run: Callable[[], Any]) -> None:
        raise NotImplementedError

    def differentiate(self, run: Callable[[], list[Any]], seed: Callable[[Any], Values]) -> None:
        """Call `run`, then send back `seed(shape)` as the gradient of each of its results."""
        raise NotImplementedError


class Probe:
    """Runs a model with dropout off, and leaves no trace in it.

    Attributes:
        running: Batch norms use their running statistics, and not those of the batch.
    """

    tape_type: type[Tape]

    def __init__(self, reader: Reader, sites: list[Site], running: bool) -> None:
        self.reader, self.model, self.sites, self.running = reader, reader.model, sites, running
        self.tape = self.tape_type()

    def array(self, value: Any) -> Any:
        """A leaf of the batch, as the model takes it."""
        raise NotImplementedError

    def watching(self, hook: Hook) -> contextlib.AbstractContextManager[Callable[[Any], Any]]:
        """Gives a function from a batch to the model's result, which calls `hook` at each site."""
        raise NotImplementedError

    def axis(self, site: Site) -> int:
        """The axis of the layer's input and output that runs over its units."""
        return -1

    def main(self, site: Site, nest: Any) -> Any:
        """Of a layer's arguments or results, the array that carries the signal, if any does."""
        return next(iter(leaves(nest, self.tape.holds)), None)


def open_probe(model: Any, batch: Any, variables: Any, running: bool) -> Probe:
    kind, running = reader_for(model), arguments.flag("running_statistics", running)
    module = f"{kind.__module__.rpartition('.')[0]}.probe"
    if not importlib.util.find_spec(module):
        raise TypeError(f"model must be of PyTorch, Keras or Flax, got one of {kind.framework}.")
    shapes = [leaf.shape for leaf in arrays_in(unpacked(batch))]
    if not shapes or 0 in shapes[0]:
        got = f"shape {tuple(shapes[0])}" if shapes else type(batch).__name__
        raise ValueError(
            "batch must hold examples, as an array, a tuple of arguments or a dict of keywords; "
            f"got {got}."
        )
    reader = open_reader(
        model, inputs=batch if "inputs" in kind.takes else None, variables=variables
    )
    faults.report(without_values(entries_of(reader.root, "")))
    probe: type[Probe] = importlib.import_module(module).PROBE
    return probe(reader, sites_of(reader.root), running)


def unpacked(batch: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional and keyword arguments that a batch stands for."""
    if isinstance(batch, Mapping):
        return (), dict(batch)
    return (tuple(batch) if type(batch) in (tuple, list) else (batch,)), {}


@contextlib.contextmanager
def patched(target: dict[str, Any], /, **values: Any) -> Iterator[None]:
    """Set entries, such as those of an object's `vars`, for the time being."""
    before = {key: target[key] for key in values if key in target}
    target.update(values)
    try:
        yield
    finally:
        for key in values.keys() - before.keys():
            del target[key]
        target.update(before)


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    """Put the global generators of Python and NumPy back."""
    states = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def nothing_ran() -> ValueError:
    return ValueError("model ran no layer with parameters, so there is nothing to measure.")
