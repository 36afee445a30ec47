"""Every way to run a draw. Only the first four use the compiled host kernel."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import _initium_backends as backends
import initium

WIDE = ("float64", "complex128", "int64", "uint64")


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)
        raise AssertionError("The values are equal, but the signs of their zeros differ.")


def eager(name):
    """The framework's backend as it behaves on a device that is not the host."""

    class Eager(type(backends.find(name))):
        def on_host(self, device):
            return False

        def inspect(self, array):
            return super().inspect(array)._replace(memory=None)

    backend = object.__new__(Eager)
    vars(backend).update(vars(backends.find(name)))
    return backend


def _jit(draw):
    import jax

    return jax.jit(lambda: draw("jax"))()


def _vmap(draw):
    import jax

    return jax.vmap(lambda _: draw("jax"))(np.arange(2))[1]


def _graph(draw, xla=False):
    import tensorflow as tf

    return tf.function(lambda: draw("tensorflow"), jit_compile=xla, autograph=False)()


def _session(draw):
    import tensorflow as tf

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:  # Grappler at its boldest
        values = session.run(draw("tensorflow"))
    return tf.constant(values)


def _strict(draw):
    import array_api_strict

    return draw(array_api_strict)


@dataclass
class Route:
    framework: str
    run: Callable
    lacks: tuple = ()

    def has(self, dtype):
        return not any(part in dtype for part in self.lacks)

    def __call__(self, init, shape, **options):
        scope = contextlib.nullcontext()
        if self.framework == "jax":
            import jax

            scope = jax.enable_x64(options.get("dtype") in WIDE)
        with scope:
            array = self.run(
                lambda backend: initium.sample(init, shape, backend=backend, **options)
            )
        if self.framework == "strict":
            return np.from_dlpack(array)
        assert backends.find(self.framework).owns(array)
        return backends.find(self.framework).to_numpy(array)


ROUTES = {
    "numpy": Route("numpy", lambda draw: draw("numpy")),
    "torch": Route("torch", lambda draw: draw("torch")),
    "jax": Route("jax", lambda draw: draw("jax")),
    "tensorflow": Route("tensorflow", lambda draw: draw("tensorflow")),
    "numpy-eager": Route("numpy", lambda draw: draw(eager("numpy"))),
    "torch-eager": Route("torch", lambda draw: draw(eager("torch"))),
    "strict": Route("strict", _strict, lacks=("float16", "float8")),
    "jax-jit": Route("jax", _jit),
    "jax-vmap": Route("jax", _vmap),
    "tensorflow-graph": Route("tensorflow", _graph),
    "tensorflow-session": Route("tensorflow", _session),
    "tensorflow-xla": Route("tensorflow", lambda draw: _graph(draw, xla=True)),
}
