"""`get` and `deserialize`, for which a bare name such as "he_normal" means our class."""

from typing import Any

import keras

from initium._adapters.keras.bridge import Bridge
from initium._adapters.keras.seeds import Picked
from initium._spec.initializer import Initializer


def get(identifier: Any) -> Any:
    """As `keras.initializers.get`. It also takes an initializer of the core, through `Bridge`."""
    if isinstance(identifier, Initializer):
        return Bridge(identifier)
    return _ours(keras.initializers.get(identifier), identifier)


def deserialize(config: Any, custom_objects: Any = None) -> Any:
    """As `keras.initializers.deserialize`. A config that names its module gives that very class."""
    return _ours(keras.initializers.deserialize(config, custom_objects), config)


def _ours(found: Any, identifier: Any) -> Any:
    bare = isinstance(identifier, str) or (
        isinstance(identifier, dict) and "module" not in identifier
    )
    name = type(found).__name__
    twin = keras.saving.get_registered_object(f"initium>{name}")
    if not (bare and twin and type(found) is getattr(keras.initializers, name, None)):
        return found
    config = found.get_config()
    if config.get("seed", 0) is None:
        config["seed"] = Picked(found.seed)  # a second pick would shift every later initializer's
    return twin.from_config(config)
