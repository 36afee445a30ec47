"""`Bridge`: any initializer of the core, or of the user, as one of Keras."""

import math
from collections.abc import Mapping
from typing import Any, Self

from keras import initializers as builtin

from initium._adapters.keras.base import Connected, Region, public
from initium._adapters.keras.shapes import Axes, Shape
from initium._spec.initializer import Initializer, check_initializer, from_config
from initium._spec.keys import STREAM
from initium._spec.layout import LayoutLike


@public
class Bridge(Connected, builtin.VarianceScaling):  # type: ignore[misc]
    """`init` wherever Keras takes an initializer, with the seeds and axes of the other classes.

    It descends from `VarianceScaling` because `EinsumDense` reports its axes to no other class.

    >>> import initium, keras
    >>> layer = keras.layers.Dense(4, kernel_initializer=Bridge(initium.sparse(sparsity=0.5)))
    >>> layer.build((None, 3))
    >>> int(keras.ops.count_nonzero(layer.kernel))
    6
    """

    def __init__(
        self,
        init: Initializer,
        seed: Any = None,
        input_axes: Axes = None,
        output_axes: Axes = None,
        *,
        name: str | None = None,
        layout: LayoutLike | None = None,
        stream: int = STREAM,
    ) -> None:
        self.init = check_initializer(init)
        self._start(seed, name, layout, stream)
        self.input_axes, self.output_axes = input_axes, output_axes

    def _is_plain(self) -> bool:
        return False

    def _translate(self, shape: Shape) -> Initializer:
        return self.init

    def _seed(self, shape: Shape, region: Region) -> Any:
        return super()._seed(shape, region) if self.init.random else None

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        del config["scale"], config["mode"], config["distribution"]
        options = {key: _to_json(value) for key, value in self.init.options.items()}
        return {"scheme": self.init.scheme, "options": options, **config}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        rest = dict(config)
        options = {key: _from_json(value) for key, value in rest.pop("options").items()}
        stream = rest.get("stream", STREAM)
        init = from_config({"scheme": rest.pop("scheme"), "options": options, "stream": stream})
        return super().from_config({**rest, "init": init})


def _to_json(value: Any) -> Any:
    """JSON has no infinity and no complex number. No option is a mapping, so those can say it."""
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    if isinstance(value, complex):
        return {"real": _to_json(value.real), "imag": _to_json(value.imag)}
    return {"float": str(value)} if isinstance(value, float) and math.isinf(value) else value


def _from_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_from_json(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if "float" in value:
        return float(value["float"])
    return complex(_from_json(value["real"]), _from_json(value["imag"]))
