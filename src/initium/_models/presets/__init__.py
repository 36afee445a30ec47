"""The named recipes."""

from collections.abc import Callable, Mapping

from initium._models.presets import frameworks
from initium._models.recipe import Recipe

PRESETS: Mapping[str, Callable[[], Recipe]] = {
    "torch": frameworks.torch,
    "keras": frameworks.keras,
    "flax": frameworks.flax,
    "matlab": frameworks.matlab,
}
