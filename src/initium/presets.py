"""The named recipes as functions, for their options: `"keras"` stands for `presets.keras()`."""

from initium._models.presets.frameworks import flax, keras, matlab, torch
from initium._models.presets.published import bert, gpt2, llama, resnet

__all__ = ["bert", "flax", "gpt2", "keras", "llama", "matlab", "resnet", "torch"]
