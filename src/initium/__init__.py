"""Weight initializers with the same bits in NumPy, PyTorch, JAX and TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

from initium._dispatch import fill, sample
from initium._spec.basic import constant, normal, ones, truncated_normal, uniform, zeros
from initium._spec.custom import Draws, Fans, initializer
from initium._spec.describe import Description, describe
from initium._spec.gain import gain
from initium._spec.initializer import Initializer, from_config
from initium._spec.keys import STREAM
from initium._spec.layout import Layout
from initium._spec.scaling import (
    fan_in_uniform,
    glorot_normal,
    glorot_uniform,
    he_normal,
    he_uniform,
    lecun_normal,
    lecun_uniform,
    variance_scaling,
)
from initium._spec.structured import (
    delta_orthogonal,
    identity,
    orthogonal,
    sparse,
    unit_forget_gate,
)

if TYPE_CHECKING:
    from initium import diagnostics, layers, presets, testing
    from initium._models.convert import convert
    from initium._models.initialize import initialize, initialized
    from initium._models.parameter import Parameter
    from initium._models.plan import plan
    from initium._models.recipe import Recipe, keep
    from initium._models.sets import parameters
    from initium._models.slots import Slot, register_layer

__version__ = "0.1.0"

xavier_normal, xavier_uniform = glorot_normal, glorot_uniform
kaiming_normal, kaiming_uniform = he_normal, he_uniform

__all__ = [
    "STREAM",
    "Description",
    "Draws",
    "Fans",
    "Initializer",
    "Layout",
    "Parameter",
    "Recipe",
    "Slot",
    "constant",
    "convert",
    "delta_orthogonal",
    "describe",
    "diagnostics",
    "fan_in_uniform",
    "fill",
    "from_config",
    "gain",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "identity",
    "initialize",
    "initialized",
    "initializer",
    "kaiming_normal",
    "kaiming_uniform",
    "keep",
    "layers",
    "lecun_normal",
    "lecun_uniform",
    "normal",
    "ones",
    "orthogonal",
    "parameters",
    "plan",
    "presets",
    "register_layer",
    "sample",
    "sparse",
    "testing",
    "truncated_normal",
    "uniform",
    "unit_forget_gate",
    "variance_scaling",
    "xavier_normal",
    "xavier_uniform",
    "zeros",
]

# The module of each name that loads on first use, which keeps `import initium` quick.
_LAZY = {
    "Parameter": "_models.parameter",
    "Recipe": "_models.recipe",
    "Slot": "_models.slots",
    "convert": "_models.convert",
    "diagnostics": "diagnostics",
    "initialize": "_models.initialize",
    "initialized": "_models.initialize",
    "keep": "_models.recipe",
    "layers": "layers",
    "parameters": "_models.sets",
    "plan": "_models.plan",
    "presets": "presets",
    "register_layer": "_models.slots",
    "testing": "testing",
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for a lazy one

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_LAZY[name]}")
        return module if name == _LAZY[name] else getattr(module, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
