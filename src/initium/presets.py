"""The named recipes as functions, for their options: `"keras"` stands for `presets.keras()`."""

from initium._models.presets.frameworks import flax, keras, matlab, torch

__all__ = ["flax", "keras", "matlab", "torch"]
