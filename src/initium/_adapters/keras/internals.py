"""What the reader needs to know about a layer, and Keras keeps private."""

import functools
from typing import Any

import keras

# Where Keras, TensorFlow and PyTorch list a layer's parts for themselves.
_BOOKKEEPING = frozenset(
    {
        "_layers",
        "_trainable_variables",
        "_non_trainable_variables",
        "_operations",
        "_operations_by_depth",
        "_pipeline_layers",
        "tracked_params",
        "tracked_state",
        "_self_unconditional_checkpoint_dependencies",
        "_self_unconditional_dependency_names",
        "_modules",
    }
)


def attributes(layer: Any) -> list[tuple[str, Any]]:
    """The same on every backend, though PyTorch keeps sublayers apart."""
    own = vars(layer).get("_modules", {}) | vars(layer)
    return [item for item in own.items() if item[0] not in _BOOKKEEPING]


def own_variables(layer: Any) -> tuple[list[Any], list[Any]]:
    """Those that were made to be learned, even if they are frozen now, and the others.

    Neither has the variables of a sublayer, a metric, an optimizer or a seed generator.
    """
    return layer._trainable_variables, layer._non_trainable_variables


def sublayers(layer: Any) -> list[Any]:
    return list(layer.layers if isinstance(layer, keras.Sequential) else layer._layers)


def depths(layer: Any) -> dict[int, int]:
    """In a functional model, how many steps each layer lies before the outputs, by its `id`."""
    levels = getattr(layer, "_operations_by_depth", {})
    return {id(operation): depth for depth, level in levels.items() for operation in level}


def is_quantized(layer: Any) -> bool:
    """`quantization_mode` is also set on layers that merely share a quantized dtype policy."""
    return bool(getattr(layer, "_is_quantized", False))


def storage(variable: Any) -> Any:
    """The backend's own array or variable, never cast; None until it is initialized."""
    return variable._value


@functools.cache
def automatic_stem(kind: type) -> str:
    """The name that Keras gives to the first layer of this class."""
    from keras.src.utils.naming import to_snake_case

    return str(to_snake_case(kind.__name__))
