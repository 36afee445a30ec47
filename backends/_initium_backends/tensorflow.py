"""TensorFlow."""

import contextlib
import functools
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.eager import context

from _initium_backends import tensorflow_namespace
from _initium_backends.base import Backend, Program, Shape, Target, kept_on_program, unknown_device

_HOST = "/job:localhost/replica:0/task:0/device:CPU:0"


class TensorFlow(Backend):
    name = "tensorflow"
    fuses = True

    def owns(self, array: Any) -> bool:
        return isinstance(array, tf.Variable | tf.Tensor | tf.SparseTensor)

    def dtype(self, name: str) -> Any:
        try:
            return tf.as_dtype(name)
        except TypeError:
            raise ValueError(f"dtype {name} does not exist in TensorFlow.") from None

    def device(self, device: Any) -> Any:
        if device is None:
            return None
        text = str(getattr(device, "name", device)).strip().lower().removeprefix("/")
        for name in self.devices():
            if name.lower().endswith((f":{text}", f":{text}:0", f"/{text}")):
                return name
        raise unknown_device(device, f"TensorFlow has {self.devices()}.")

    def devices(self) -> list[Any]:
        local = tf.DeviceSpec(job="localhost", replica=0, task=0)
        specs = (tf.DeviceSpec.from_string(d.name) for d in tf.config.list_logical_devices())
        return [local.make_merged_spec(spec).to_string() for spec in specs]

    def tracing(self) -> bool:
        return not tf.executing_eagerly()

    def compilers(self, device: Any) -> dict[str, Any]:
        def graph(function: Any, xla: bool = False) -> Any:
            # TensorFlow warns of retracing if many graphs share a code object; a partial has none.
            compiled = tf.function(functools.partial(function), jit_compile=xla, autograph=False)

            def placed() -> Any:
                with _placed(device):
                    return compiled()

            return placed

        return {"tf.function": graph, "tf.function, XLA": functools.partial(graph, xla=True)}

    def key(self, seed: Any) -> Any:
        if isinstance(seed, tf.random.Generator):
            return _words(seed.uniform_full_int((2,), tf.int32))
        if not isinstance(seed, tf.Tensor) or seed.shape != (2,):
            return None
        return _words(seed) if seed.dtype.is_integer else None  # the seed of a stateless op

    def default_key(self) -> Any:
        return _words(tf.random.uniform((2,), tf.int32.min, tf.int32.max, tf.int32))

    def on_host(self, device: Any) -> bool:
        if self.tracing():
            return False
        return (device or _default_device(_device_scope())) == _HOST

    def threads(self) -> int:
        return int(tf.config.threading.get_intra_op_parallelism_threads()) or super().threads()

    def adopt(self, buffer: Any, device: Any) -> Any:
        if buffer.dtype.isbuiltin == 1:
            return tf.experimental.dlpack.from_dlpack(buffer.__dlpack__())
        if buffer.itemsize == 1:  # TensorFlow cannot reinterpret bits as float8
            return self.from_numpy(buffer, device)
        with tf.device("CPU:0"):  # NumPy exports bfloat16 only as integers
            return tf.bitcast(self.adopt(buffer.view(np.uint16), device), tf.bfloat16)

    def run(self, program: Program, words: Any, bits: Any, device: Any, *, float64: bool) -> Any:
        with _placed(device):
            values = _compiled(program)(tf.convert_to_tensor(words), tf.convert_to_tensor(bits))
            # A `tf.Graph` counts an XLA call as control flow, from which no variable may start.
            return tf.identity(values)

    def from_numpy(self, array: np.ndarray[Any, Any], device: Any) -> Any:
        with _placed(device):
            return tf.identity(np.array(array))

    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        return np.asarray(array.numpy())

    def empty(self, shape: Shape, dtype: str, device: Any) -> Any:
        return self.from_numpy(np.empty(shape, self.dtype(dtype).as_numpy_dtype), device)

    def inspect(self, array: Any) -> Target:
        if not isinstance(array, tf.Variable):
            raise TypeError(
                "array is a TensorFlow tensor, which is immutable. Fill a tf.Variable, or use "
                'sample(..., backend="tensorflow").'
            )
        if not array.shape.is_fully_defined():
            raise ValueError(f"array has the partly unknown shape {array.shape}.")
        return Target(tuple(array.shape), array.dtype, array.device or None)

    def assign(self, array: Any, index: tuple[Any, ...], values: Any) -> None:
        """Assign a new tensor: other variables and tensors may share the present buffer."""
        if index:
            whole = array.read_value()
            values = tf.raw_ops.TensorStridedSliceUpdate(
                input=whole, value=values, **_slices(index)
            )
        array.assign(values, read_value=False)


def _slices(index: tuple[Any, ...]) -> dict[str, Any]:
    boxes = [at if isinstance(at, slice) else slice(at, at + 1, 1) for at in index]
    return {
        "begin": [box.start for box in boxes],
        "end": [box.stop for box in boxes],
        "strides": [box.step for box in boxes],
        "shrink_axis_mask": sum(1 << axis for axis, at in enumerate(index) if isinstance(at, int)),
    }


def _words(seed: Any) -> Any:
    words = tf.bitcast(seed, tf.int32) if seed.dtype != tf.int32 else seed
    words = tf.reshape(words, (-1,)) if words.shape.rank > 1 else words
    return words.numpy() if tf.executing_eagerly() else words


def _placed(device: Any) -> Any:
    return contextlib.nullcontext() if device is None else tf.device(device)


def _opaque(x: Any) -> Any:
    """`x`, hidden from constant folding by a private operation that only XLA can run.

    A folded draw would run outside XLA, with full-size temporaries, and be stored in the graph.
    """
    return gen_xla_ops.xla_optimization_barrier([x])[0]


def _device_scope() -> str:
    """The enclosing `tf.device`. Private: the public way to tell is to run an operation."""
    return str(context.context().device_name)


@functools.cache
def _default_device(scope: str) -> str:
    """Where an operation lands within the current scope, which is `scope`."""
    return str(tf.identity(0.0).device)


@kept_on_program
def _compiled(program: Program) -> Any:
    """Always through XLA, which needs no temporaries."""

    def draw(words: Any, bits: Any) -> Any:
        words = words if tf.executing_eagerly() else _opaque(words)
        return program(tensorflow_namespace, None, words, bits)

    # TensorFlow warns of retracing by a function's code object, which a partial does not share.
    return tf.function(functools.partial(draw), jit_compile=True, autograph=False)


BACKEND = TensorFlow(tensorflow_namespace)
