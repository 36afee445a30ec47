"""`initializer`: a user's function of our draws, as an initializer like any other."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from initium._spec import basic
from initium._spec.distributions import Distribution, Formula, Normal, Uniform
from initium._spec.geometry import Weight
from initium._spec.initializer import FACTORIES, Initializer

_SAMPLE = 2**14


class Fans(NamedTuple):
    """The connections of each unit of the weight that is being drawn."""

    fan_in: float
    fan_out: float


class Draws:
    """Random arrays with one value for each element. Each call is independent of the others."""

    def __init__(self, source: Callable[[Initializer, int], Any]) -> None:
        self._source, self._count = source, 0

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Any:
        """Uniform on [low, high)."""
        return self._next(basic.uniform(low=low, high=high))

    def normal(self, mean: float = 0.0, std: float = 1.0) -> Any:
        return self._next(basic.normal(std=std, mean=mean))

    def _next(self, init: Initializer) -> Any:
        self._count += 1
        return self._source(init, self._count - 1)


class _Custom(Initializer):
    _function: Callable[..., Any]
    _factory: Callable[..., Initializer]

    @property
    def needs_layout(self) -> bool:
        return _takes_fans(self._function)

    def distribution(self, weight: Weight) -> Distribution:
        fans = []
        if self.needs_layout:
            if weight.fan_in is None or weight.fan_out is None:
                raise ValueError(
                    f'{self} needs fans, and layout "{" ".join(weight.roles)}" has none.'
                )
            fans.append(Fans(weight.fan_in or 1, weight.fan_out or 1))

        def function(xp: Any, draw: Draws) -> Any:
            return self._function(xp, draw, *fans, **self._options)

        return Formula(function, functools.partial(self._sample, function, weight))

    def _sample(self, function: Callable[..., Any], weight: Weight, dtype: Any) -> Any:
        """Try the function out. A weight is drawn in pieces, so it must be elementwise."""

        def evaluate(piece: slice) -> np.ndarray[Any, Any]:
            def source(init: Initializer, number: int) -> Any:
                wanted, rng = init.distribution(weight), np.random.default_rng(number)
                if isinstance(wanted, Uniform):
                    values = rng.uniform(wanted.low, wanted.high, piece.stop)
                else:
                    assert isinstance(wanted, Normal)
                    values = rng.normal(wanted.mean, wanted.std, piece.stop)
                return values[piece].astype(dtype)

            with np.errstate(all="ignore"):
                return np.asarray(function(np, Draws(source)))

        whole, some = evaluate(slice(0, _SAMPLE)), evaluate(slice(5, 69))
        if whole.dtype.kind not in "biufc" or not np.isfinite(whole).all():
            raise ValueError(f"{self} must return finite numbers, but gave {whole!r}.")
        if (whole.shape, some.shape) not in (((), ()), ((_SAMPLE,), (64,))) or not np.allclose(
            whole[5:69] if whole.ndim else whole, some, rtol=1e-4, atol=1e-6 * np.max(abs(whole))
        ):
            raise ValueError(
                f"{self} must compute each element from that element's draws alone, since a "
                "weight is drawn in pieces. It cannot sum, sort, count or use another generator."
            )
        return whole

    def __eq__(self, other: object) -> bool:
        # A function that is defined again, as in a notebook, keeps its name.
        same = isinstance(other, _Custom) and other._function is self._function
        return same and super().__eq__(other)

    __hash__ = Initializer.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(self._factory, **self._options), ()


def initializer(function: Callable[..., Any]) -> Callable[..., Initializer]:
    """Turn `function(xp, draw, fans, *, options...)` into a factory of initializers.

    `xp` is an Array API namespace, `draw` gives our uniform and normal values, and `fans` has
    `fan_in` and `fan_out`. Leave out `fans` if the function does not need a layout. The function
    must work element by element, and its options must be numbers, strings or tuples of them.

    Its bits are equal across backends and devices only if its own arithmetic is exact: `exp`,
    `log`, division and `a * b + c` are not. On the CPU, outside a trace, NumPy evaluates it for
    every framework.

    >>> @initializer
    ... def signs(xp, draw, fans, *, gain=1.0):
    ...     return xp.sign(draw.uniform(-1, 1)) * (gain / fans.fan_in**0.5)
    >>> from initium import sample
    >>> abs(sample(signs(), (1, 4), layout="out in", seed=0, name="w")).tolist()
    [[0.5, 0.5, 0.5, 0.5]]
    """
    if not hasattr(function, "__qualname__"):
        raise TypeError(f"initializer needs a function with a name, got {function!r}.")
    signature, leading = inspect.signature(function), 3 if _takes_fans(function) else 2
    scheme = f"{function.__module__}.{function.__qualname__}"

    @functools.wraps(function)
    def factory(**options: Any) -> Initializer:
        try:
            bound = signature.bind(*[None] * leading, **options)
        except TypeError as error:
            raise TypeError(f"{function.__name__}: {error}.") from None
        bound.apply_defaults()
        init = _Custom(scheme, **{key: _plain(key, value) for key, value in bound.kwargs.items()})
        vars(init).update(_function=function, _factory=factory)
        return init

    options = list(signature.parameters.values())[leading:]
    vars(factory)["__signature__"] = signature.replace(parameters=options)
    FACTORIES[scheme] = factory
    return factory


@functools.lru_cache(maxsize=256)
def _takes_fans(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    leading = [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
    if len(leading) not in (2, 3) or any(p.default is not p.empty for p in leading):
        raise TypeError(
            f"{function.__name__} must take (xp, draw) or (xp, draw, fans), with any options "
            "after a `*`."
        )
    return len(leading) == 3


def _plain(option: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_plain(option, item) for item in value)
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, int | float | str | None):
        raise TypeError(f"{option} must be a number, a string or a tuple of them, got {value!r}.")
    if isinstance(value, float) and math.isnan(value):
        raise ValueError(f"{option} must not be NaN.")
    return value
