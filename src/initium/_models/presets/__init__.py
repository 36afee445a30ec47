"""The named recipes."""

from collections.abc import Callable, Mapping

from initium._models.presets import frameworks, published
from initium._models.recipe import Recipe

PRESETS: Mapping[str, Callable[[], Recipe]] = {
    "torch": frameworks.torch,
    "keras": frameworks.keras,
    "flax": frameworks.flax,
    "matlab": frameworks.matlab,
    "llama": published.llama,
    "gpt2": published.gpt2,
    "bert": published.bert,
    "resnet": published.resnet,
}
