"""Values and gradients of TensorFlow, under Keras."""

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from _initium_backends.tensorflow import BACKEND
from initium._diagnostics.probes import Tape, patched
from initium._models.logical import Values

_SEED = 0x1D1A6705  # one that no user is likely to have set


class TensorFlowTape(Tape):
    def holds(self, value: Any) -> bool:
        """A tensor in a graph has no values to look at."""
        return isinstance(value, tf.Tensor) and value.dtype.is_floating and tf.executing_eagerly()

    def look(self, function: Callable[..., None], *values: Any) -> None:
        function(*map(BACKEND.to_numpy, values))

    def replace(self, function: Callable[[Values], Values], value: Any) -> Any:
        return tf.constant(function(BACKEND.to_numpy(value)), value.dtype)

    def tap(self, function: Callable[[Values], None], value: Any) -> Any:
        self._tape.watch(value := tf.identity(value))
        self._tapped.append((function, value))
        return value

    def evaluate(self, run: Callable[[], Any]) -> None:
        with _isolated():
            run()

    def differentiate(self, run: Callable[[], list[Any]], seed: Callable[[Any], Values]) -> None:
        self._tapped: list[tuple[Callable[[Values], None], Any]] = []
        with _isolated(), tf.GradientTape(watch_accessed_variables=False) as self._tape:
            results = run()
        seeds = [tf.cast(seed(result.shape), result.dtype) for result in results]
        gradients = self._tape.gradient(results, [value for _, value in self._tapped], seeds)
        for (function, _), gradient in zip(self._tapped, gradients, strict=True):
            if gradient is not None:
                self.look(function, tf.convert_to_tensor(gradient))


@contextlib.contextmanager
def _isolated() -> Iterator[None]:
    """The counter of a pair of seeds cannot be put back, so the run gets seeds of its own."""
    from tensorflow.python.eager.context import context  # private

    generator = tf.random.get_global_generator()
    state = generator.state.read_value()
    try:
        with patched(vars(context()), _seed=_SEED, _rng=random.Random(_SEED)):
            yield
    finally:
        generator.reset(state)


TAPE = TensorFlowTape
