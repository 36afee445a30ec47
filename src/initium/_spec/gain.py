"""`gain`: the factor on a weight's scale that makes up for the activation before it."""

import functools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

import _initium_backends as backends
from initium._spec import arguments
from initium._spec.scaling import he_normal

Vector: TypeAlias = np.ndarray[Any, Any]
Function: TypeAlias = Callable[[Vector], Vector]


def _elu(z: float, alpha: float = 1.0) -> float:
    return z if z > 0 else alpha * math.expm1(z)


_LINEAR = ("linear", "identity", *(f"conv{t}{n}d" for t in ("", "_transpose") for n in "123"))
_TABLE = {
    **dict.fromkeys(_LINEAR, 1.0),
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}
_CURVES: dict[str, Callable[..., float]] = {
    "gelu": lambda z: z * math.erfc(-z / math.sqrt(2)) / 2,
    "gelu_tanh": lambda z: z * (1 + math.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z**3))) / 2,
    "silu": lambda z: z / (1 + math.exp(-z)),
    "swish": lambda z: _CURVES["silu"](z),
    "mish": lambda z: z * math.tanh(math.log1p(math.exp(z))),
    "elu": _elu,
}
_NAMES = {name.replace("_", ""): name for name in (*_TABLE, "leaky_relu", *_CURVES)}

_REACH, _PANELS = 16, 2048  # the integral covers ±16σ
_SHIFT = math.pi / 1000  # keeps the nodes off 0, where sin(z) / z and its like have no value
_ROUNDS, _SPLITS = 64, 256


def gain(activation: str | Callable[[Any], Any], param: float | None = None) -> float:
    """The `gain=` for weights that are used with this activation.

    A name that `torch.nn.init.calculate_gain` knows has PyTorch's value. `"gelu"`, `"gelu_tanh"`,
    `"silu"`, `"swish"`, `"mish"`, `"elu"` and every callable get 1 / √E[f(z)²] for a unit normal
    z, which keeps the second moment, to nine significant digits.

    Args:
        activation: A name, or an elementwise function of floats or of any framework's arrays.
        param: The negative slope of `"leaky_relu"` (0.01), or the alpha of `"elu"` (1).

    >>> gain("tanh"), gain(math.tanh), gain("gelu")
    (1.6666666666666667, 1.59253742, 1.53353044)
    """
    name = None if callable(activation) else _name(activation)
    if param is not None and name not in ("leaky_relu", "elu"):
        raise ValueError(
            f'param={param!r} is only for "leaky_relu" and "elu", not for {activation!r}. '
            "To set another function's option, pass a lambda."
        )
    params = () if param is None else (arguments.number("param", param),)
    if name is None:
        return _keeping_moment(_on_vectors(activation), activation)
    if name == "leaky_relu":
        return math.sqrt(he_normal(slope=params[0] if params else 0.01).options["scale"])
    return _TABLE[name] if name in _TABLE else _of_curve(name, *params)


def _name(activation: Any) -> str:
    if not isinstance(activation, str):
        raise TypeError(f'activation must be a name such as "relu" or a callable: {activation!r}.')
    if name := _NAMES.get(arguments.word(activation).replace("_", "")):
        return name
    raise ValueError(
        f"activation must be one of {', '.join(_NAMES.values())}; got {activation!r}. "
        "For any other, pass the function itself."
    )


@functools.lru_cache(maxsize=64)
def _of_curve(name: str, *params: float) -> float:
    return _keeping_moment(_by_element(lambda z: _CURVES[name](z, *params)), name)


def _keeping_moment(function: Function, activation: Any) -> float:
    """Adaptive quadrature. Each round halves the worst panels, and so closes in on every kink.

    The number halved is fixed, so a framework that compiles for each shape does so only once.
    """
    width = np.full(_PANELS, 2 * _REACH / _PANELS)
    start = _SHIFT - _REACH + width * np.arange(_PANELS)
    with np.errstate(all="ignore"):
        panels = _panels(function, start, width)
        tails = panels[2, 0] + panels[2, -1]
        for _ in range(_ROUNDS):
            if not panels[3].sum() > 1e-12 * panels[2].sum():
                break
            panels = panels[:, np.argsort(-panels[3], kind="stable")]
            start, half = panels[0, :_SPLITS], panels[1, :_SPLITS] / 2
            halves = _panels(function, np.append(start, start + half), np.tile(half, 2))
            panels = np.hstack([panels[:, _SPLITS:], halves])
        moment, error = panels[2:].sum(axis=1)
    if not 0 < moment < math.inf:
        raise ValueError(f"activation {activation!r} has no gain: E[f(z)²] is {moment}.")
    if tails > 1e-12 * moment or error > 1e-5 * moment:
        raise ValueError(
            f"activation {activation!r} has no gain: E[f(z)²] does not converge. The function "
            "has a pole, grows too fast, or computes in less than float32."
        )
    return float(f"{1 / math.sqrt(moment):.9g}")  # drops the digits in which platforms differ


def _panels(function: Function, start: Vector, width: Vector) -> Vector:
    """Rows of start, width, integral by Boole's rule, and its distance from Simpson's.

    The rule is closed, so no jump can hide between a panel's last node and its edge.
    """
    z = start + width * np.linspace(0, 1, 5)[:, None]
    y = function(z.ravel()).reshape(z.shape) ** 2 * np.exp(-z * z / 2) / math.sqrt(math.tau)
    area, error = np.array([[7, 32, 12, 32, 7], [0.5, -2, 3, -2, 0.5]]) @ y * width / 90
    return np.stack([start, width, area, abs(error)])


def _on_vectors(activation: Any) -> Function:
    """`activation` as a function of NumPy vectors, through the first argument that it accepts."""
    if isinstance(activation, type):
        raise TypeError(f"activation is a class. Pass an instance: {activation.__name__}().")
    z, failures = np.linspace(-3, 4, 16), []
    for kind, function in _callers(activation):
        try:
            with np.errstate(all="ignore"):
                whole, part = function(z), function(z[4:12])
        except Exception as error:  # each framework has its own way to refuse another's array
            failures.append(f"\n  {kind}: {error!r:.200}")
            continue
        shaped = (whole.shape, part.shape) == ((16,), (8,))
        if not shaped or not np.allclose(whole[4:12], part, rtol=1e-4, equal_nan=True):
            raise ValueError(
                f"activation must act on each element alone and not be random: {activation!r}."
            )
        return function
    raise TypeError(
        f"activation {activation!r} must map real numbers to real numbers, but failed on:"
        + "".join(failures)
    )


def _callers(activation: Any) -> Iterator[tuple[str, Function]]:
    def call(backend: backends.Backend, dtype: str, z: Vector) -> Vector:
        result = activation(backend.from_numpy(z.astype(dtype), None))  # on a copy: it may write
        return _real(backends.owner(result).to_numpy(result) if np.ndim(result) else result)

    for name in filter(sys.modules.get, backends.FRAMEWORKS):
        for dtype in ("float64", "float32"):
            yield f"{name} {dtype}", functools.partial(call, backends.find(name), dtype)
    yield "float", _by_element(activation)


def _by_element(function: Callable[[float], Any]) -> Function:
    return lambda z: _real([function(value) for value in z.tolist()])


def _real(values: Any) -> Vector:
    return np.asarray(values).astype(np.float64, casting="same_kind")
