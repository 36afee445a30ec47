"""The elementwise and structural parts of the Array API over TensorFlow, which has no namespace."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from _initium_backends import tensorflow_users

# For kernels
traced = True
bitcast = tf.bitcast

bool, int32, int64, float32, float64 = tf.bool, tf.int32, tf.int64, tf.float32, tf.float64
uint16, bfloat16, complex64, complex128 = tf.uint16, tf.bfloat16, tf.complex64, tf.complex128
e, inf, pi = tf.experimental.numpy.e, tf.experimental.numpy.inf, tf.experimental.numpy.pi

broadcast_to, reshape, zeros_like, ones_like = (
    tf.broadcast_to,
    tf.reshape,
    tf.zeros_like,
    tf.ones_like,
)
matrix_transpose, make_complex = tf.linalg.matrix_transpose, tf.complex


def for_users(real: Any) -> Any:
    return tensorflow_users.Namespace(sys.modules[__name__], real)


def _promoting(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """TensorFlow would read a Python float as float32, whatever the other operand."""

    def promoted(a: Any, b: Any) -> Any:
        dtype = next((x.dtype for x in (a, b) if tf.is_tensor(x)), None)
        return function(tf.convert_to_tensor(a, dtype), tf.convert_to_tensor(b, dtype))

    return promoted


bitwise_left_shift = _promoting(tf.bitwise.left_shift)
bitwise_right_shift = _promoting(tf.bitwise.right_shift)
minimum, maximum, equal, pow = map(_promoting, (tf.minimum, tf.maximum, tf.equal, tf.pow))


def where(condition: Any, a: Any, b: Any) -> Any:
    return _promoting(lambda a, b: tf.where(condition, a, b))(a, b)


def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def asarray(x: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return tf.convert_to_tensor(x, dtype)


def astype(x: Any, dtype: Any, *, copy: Any = True) -> Any:
    return tf.cast(x, dtype)


def arange(*bounds: int, dtype: Any, device: Any = None) -> Any:
    return tf.range(*bounds, dtype=dtype)


def eye(size: int, *, dtype: Any, device: Any = None) -> Any:
    return tf.eye(size, dtype=dtype)


def concat(arrays: Sequence[Any], *, axis: int = 0) -> Any:
    return tf.concat(arrays, axis)


def take(x: Any, indices: Any, *, axis: int = 0) -> Any:
    return tf.gather(x, indices, axis=axis)


def trunc(x: Any) -> Any:
    return tf.where(x < 0, tf.math.ceil(x), tf.math.floor(x))


def copysign(a: Any, b: Any) -> Any:
    return tf.where((b < 0) | (1 / b < 0), -tf.abs(a), tf.abs(a))


def vecdot(a: Any, b: Any) -> Any:
    return tf.reduce_sum(a * b, axis=-1)


stack, sum = tf.stack, tf.reduce_sum


def __getattr__(name: str) -> Any:
    """`exp`, `log`, `sin`, `sqrt` and the like have the standard's names in `tf.math`."""
    renamed = {"isfinite": "is_finite", "isinf": "is_inf", "isnan": "is_nan"}
    if hasattr(tf.math, renamed.get(name, name)):
        return getattr(tf.math, renamed.get(name, name))
    return getattr(tf.experimental.numpy, name)
