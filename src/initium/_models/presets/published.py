"""The recipes of published models, for a model of any framework."""

import functools
from collections.abc import Sequence

from initium._models.parameter import Parameter
from initium._models.presets import frameworks
from initium._models.presets.depth import DepthScaled
from initium._models.recipe import Recipe
from initium._spec.basic import normal, truncated_normal
from initium._spec.initializer import Initializer
from initium._spec.scaling import he_normal

_he_normal = functools.lru_cache(maxsize=1024)(he_normal)


def llama(*, std: float = 0.02) -> Recipe:
    """Normal weights of one scale, zero biases and neutral norms.

    Source: `PreTrainedModel._init_weights` of Transformers, which Llama and most others inherit.

    Args:
        std: What a Transformers configuration calls `initializer_range`.
    """
    return Recipe(normal(std=std))


def gpt2(
    *, std: float = 0.02, depth: int | None = None, residual: str | Sequence[str] | None = None
) -> Recipe:
    """As `llama`, with the projections into the residual stream divided by √(2·depth).

    Source: Radford et al. (2019), section 2.3, as `GPT2PreTrainedModel` of Transformers has it.

    Args:
        std: The standard deviation of all other weights.
        depth: The number of blocks in the whole model. Without it they are counted, which is an
            error where only some are present.
        residual: Patterns for those projections. Without them, the usual names for the outputs of
            attention and of the MLP are tried, and it is an error unless both are found.
    """
    scaled = DepthScaled(std, depth, residual)
    return Recipe(llama(std=std), dense=scaled, attention=scaled)


def bert(*, std: float = 0.02) -> Recipe:
    """Normal weights cut at two standard deviations, which leaves 0.88 of `std`.

    Source: `create_initializer` in google-research/bert. The BERT of Transformers does not cut,
    and so follows `llama`.
    """
    return Recipe(truncated_normal(std=std, cut=2))


@functools.cache
def resnet() -> Recipe:
    """He normal by fan-out for convolutions, and PyTorch's defaults for the rest.

    Source: `ResNet.__init__` of torchvision, after He et al. (2015).
    """
    return Recipe(frameworks.torch(), conv=_resnet_conv)


def _resnet_conv(parameter: Parameter) -> Initializer:
    """PyTorch counts the outputs of all groups in the fan-out."""
    sizes = parameter.geometry.weights[0]
    fan_out = sizes.outputs * sizes.taps * parameter.layout.groups
    return _he_normal(mode="fan_out", fan_out=fan_out or 1)
