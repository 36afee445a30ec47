"""The TensorFlow namespace as a user's function sees it: with NumPy's mixing of dtypes.

Bare tensors refuse most mixtures, and multiply a float by a mask as if both were masks.
"""

import operator
from collections.abc import Callable
from typing import Any

import tensorflow as tf

_SCALARS: tuple[Any, ...] = (bool, int, float, complex)  # in rising order of kind
_CREATORS = ("ones", "zeros", "full", "empty")
_UNMIXED = ("astype", "take", "reshape", "broadcast_to", "asarray", "arange", *_CREATORS)


class Namespace:
    """`base`, over `Array`s. Python's floats become `real` where no operand decides."""

    def __init__(self, base: Any, real: Any) -> None:
        self._base = base
        self._defaults = tf.bool, tf.int32, real, tf.complex128 if real.size == 8 else tf.complex64

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._base, name)
        if not callable(found):
            return found

        def call(*arguments: Any, **options: Any) -> "Array":
            arguments = tuple(map(_bare, arguments))
            options = {key: _bare(value) for key, value in options.items()}
            if name in _CREATORS:
                options.setdefault("dtype", self._defaults[2])
            elif name == "asarray" and not tf.is_tensor(arguments[0]):
                options.setdefault("dtype", self._defaults[_kind(tf.constant(arguments[0]))])
            elif name not in _UNMIXED:
                kept = 1 if name == "where" else 0
                arguments = (*arguments[:kept], *self.mix(arguments[kept:]))
            return Array(self, found(*arguments, **options))

        return call

    def mix(self, operands: tuple[Any, ...], least_kind: int = 0) -> list[Any]:
        """The numbers and tensors among `operands`, in one dtype."""
        numeric = [x for x in operands if tf.is_tensor(x) or isinstance(x, _SCALARS)]
        kind = max([least_kind, *map(_kind, numeric)])
        dtypes = [x.dtype for x in numeric if tf.is_tensor(x) and _kind(x) == kind]
        dtype = max(dtypes, key=lambda each: each.size, default=self._defaults[kind])

        def convert(x: Any) -> Any:
            if isinstance(x, _SCALARS):
                return tf.constant(_SCALARS[kind](x), dtype)
            return tf.cast(x, dtype) if tf.is_tensor(x) else x

        return list(map(convert, operands))


def _operators(function: Callable[..., Any], least_kind: int = 0) -> tuple[Any, Any]:
    def forward(self: "Array", *other: Any) -> "Array":
        return Array(self.xp, function(*self.xp.mix((self.tensor, *map(_bare, other)), least_kind)))

    def reflected(self: "Array", other: Any) -> "Array":
        return Array(self.xp, function(*self.xp.mix((other, self.tensor), least_kind)))

    return forward, reflected


class Array:
    __array_ufunc__ = None  # a NumPy scalar on the left defers to the operators below

    def __init__(self, xp: Namespace, tensor: Any) -> None:
        self.xp, self.tensor, self.device = xp, tensor, None
        self.dtype, self.shape, self.ndim = tensor.dtype, tuple(tensor.shape), len(tensor.shape)

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> Any:
        return self.tensor

    def __bool__(self) -> bool:
        raise TypeError("A traced array has no truth value. Use xp.where.")

    __add__, __radd__ = _operators(operator.add, 1)
    __sub__, __rsub__ = _operators(operator.sub, 1)
    __mul__, __rmul__ = _operators(operator.mul)
    __truediv__, __rtruediv__ = _operators(operator.truediv, 2)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, 1)
    __mod__, __rmod__ = _operators(operator.mod, 1)
    __pow__, __rpow__ = _operators(operator.pow, 1)
    __and__, __rand__ = _operators(operator.and_)
    __or__, __ror__ = _operators(operator.or_)
    __xor__, __rxor__ = _operators(operator.xor)
    __lt__, __gt__ = _operators(operator.lt, 1)[0], _operators(operator.gt, 1)[0]
    __le__, __ge__ = _operators(operator.le, 1)[0], _operators(operator.ge, 1)[0]
    __eq__, __ne__ = _operators(tf.equal)[0], _operators(tf.not_equal)[0]
    __neg__, __abs__ = _operators(operator.neg, 1)[0], _operators(abs, 1)[0]
    __invert__ = _operators(operator.invert)[0]


def _bare(x: Any) -> Any:
    return x.tensor if isinstance(x, Array) else x


def _kind(x: Any) -> int:
    if tf.is_tensor(x):
        return [x.dtype.is_bool, x.dtype.is_integer, x.dtype.is_floating, True].index(True)
    return [isinstance(x, scalar) for scalar in _SCALARS].index(True)
