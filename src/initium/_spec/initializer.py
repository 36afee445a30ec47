"""What every initializer is: a frozen value that names a distribution for each weight."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NoReturn, ParamSpec

from initium._spec.distributions import Distribution, Normal, Sparse, Uniform
from initium._spec.geometry import Weight
from initium._spec.keys import STREAM

P = ParamSpec("P")

# What a config may name. A config never causes an import.
FACTORIES: dict[str, Callable[..., "Initializer"]] = {}


class Initializer:
    """A frozen, hashable and picklable recipe for a weight's values.

    Build one with a factory such as `he_normal()`, and use it with `sample`, `fill` or
    `describe`. To write your own, see `initium.initializer`.
    """

    random: ClassVar[bool] = True
    cacheable = True  # it is small enough for a cache to keep alive
    scheme: str  # the factory that rebuilds it
    _options: dict[str, Any]
    _identity: str

    def __init__(self, scheme: str, /, **options: Any) -> None:
        # Text tells 1 from 1.0 and 0.0 from -0.0, and Python keeps a string's hash.
        identity = f"{scheme}({', '.join(f'{k}={v!r}' for k, v in options.items())})"
        vars(self).update(scheme=scheme, _options=options, _identity=identity)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of the factory, in their normal form."""
        return dict(self._options)

    @property
    def needs_layout(self) -> bool:
        return False

    def distribution(self, weight: Weight) -> Distribution:
        raise NotImplementedError

    def complex_parts(self, weight: Weight) -> tuple[Distribution, Distribution]:
        """The real and imaginary distributions: each has half the variance."""
        whole, half = self.distribution(weight), math.sqrt(0.5)
        if isinstance(whole, Uniform | Normal | Sparse):
            mean = whole.mean if isinstance(whole, Normal) else 0.0
            return whole.scaled(half, mean), whole.scaled(half, 0.0)
        return whole, Normal(0.0, 0.0)

    def to_config(self) -> dict[str, Any]:
        """Plain data from which `initium.from_config` rebuilds this initializer."""
        return {"scheme": self.scheme, "options": self.options, "stream": STREAM}

    def __reduce__(self) -> tuple[Any, ...]:
        return from_config, (self.to_config(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Initializer) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return self._identity

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(f"Initializers are frozen; build another to change {name}.")

    __delattr__ = __setattr__


def from_config(config: Mapping[str, Any]) -> Initializer:
    """The initializer whose `to_config()` gave `config`.

    >>> from initium import he_normal
    >>> from_config(he_normal().to_config()) == he_normal()
    True
    """
    if not isinstance(config, Mapping) or not {"scheme", "options", "stream"} <= set(config):
        raise ValueError(f"config must hold scheme, options and stream; got {config!r}.")
    check_stream(config["stream"])
    if config["scheme"] not in FACTORIES:
        raise ValueError(
            f"config names the unknown initializer {config['scheme']!r}. "
            "If it is your own, import the module that defines it first."
        )
    return FACTORIES[config["scheme"]](**config["options"])


from_config.__module__ = "initium"  # pickles name it, so they must name the public path


def check_stream(stream: Any) -> None:
    if stream != STREAM:
        raise ValueError(
            f"config was written for stream version {stream!r}, and this initium draws "
            f"version {STREAM}. Upgrade initium."
        )


def check_initializer(init: Any) -> Initializer:
    if isinstance(init, Initializer):
        return init
    name = getattr(init, "__name__", None)
    hint = f" Call the factory: {name}()." if callable(init) and name else ""
    raise TypeError(f"init must be an initializer such as he_normal(), got {init!r}.{hint}")


def register(factory: Callable[P, Initializer]) -> Callable[P, Initializer]:
    FACTORIES[factory.__name__] = factory
    return factory
