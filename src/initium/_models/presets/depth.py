"""Scaling by depth: which weights write to the residual stream, and how many blocks there are."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from initium._models import patterns
from initium._models.model import Model
from initium._models.parameter import Parameter
from initium._spec import arguments
from initium._spec.basic import normal
from initium._spec.initializer import Initializer

_USUAL = {
    "attention": ("*attn.c_proj", "*attn.proj", "*.o_proj", "*.out_proj", "*.out", "*.wo"),
    "the MLP": ("*mlp.c_proj", "*.down_proj", "*.linear2", "*.fc2", "*.w2"),
}
_BLOCK = re.compile(r"(?:^|[._])\d+\.")
_NUMBER = re.compile(r"(?<![^._])\d+(?=\.)")
_DECLARED = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")


class DepthScaled:
    """A rule: normal, and narrower by √(2·depth) for the residual projections."""

    def __init__(self, std: float, depth: int | None, residual: Any) -> None:
        globs = [residual] if isinstance(residual, str) else residual
        if globs is not None and not (
            isinstance(globs, Collection) and all(isinstance(glob, str) for glob in globs)
        ):
            raise TypeError(f'residual must be patterns such as "*.fc2.weight", got {residual!r}.')
        self.std, self.plain = std, normal(std=std)
        self.depth = None if depth is None else arguments.integer("depth", depth)
        self.residual = None if globs is None else tuple(globs)

    def __repr__(self) -> str:
        return f"DepthScaled(std={self.std}, depth={self.depth}, residual={self.residual})"

    def __call__(self, parameter: Parameter) -> Initializer:
        return parameter.noted(self._survey).get(parameter.name, self.plain)

    def _survey(self, model: Model) -> dict[str, Initializer]:
        weights = {name: one for name, one in model.items() if one.role in ("dense", "attention")}
        in_blocks = {name: one for name, one in weights.items() if one.depth is not None}
        if model.prefix and not in_blocks and self.residual is None:
            if not all(_named(globs, weights) for globs in _USUAL.values()):
                return {}  # a head, say
            in_blocks = weights  # a block whose prefix has no number
        if self.depth is None and _BLOCK.search(f"{model.prefix}."):
            raise _unknown_depth(f'"{model.prefix}" is only one of its blocks')
        if self.residual is None:
            found = _usual(in_blocks)
        else:
            found = [name for glob in self.residual for name in _matching(glob, weights)]
        if not found:
            return {}
        depth = self.depth or _count([weights[name] for name in found], in_blocks.values())
        return dict.fromkeys(found, normal(std=self.std / math.sqrt(2 * depth)))


def _matching(glob: str, weights: Collection[str]) -> list[str]:
    if found := patterns.matching(glob, weights):
        return found
    raise ValueError(patterns.unmatched("In residual, the pattern", glob, weights))


def _named(globs: Sequence[str], weights: Collection[str]) -> list[str]:
    return [name for glob in globs for name in patterns.matching(f"{glob}.weight", weights)]


def _usual(weights: Collection[str]) -> list[str]:
    found = []
    for part, globs in _USUAL.items():
        if not (names := _named(globs, weights)):
            raise ValueError(
                f'"gpt2" finds no output projection of {part} in a numbered block. Name the '
                'residual projections, as in presets.gpt2(residual=["*.attn.o.weight", '
                '"*.mlp.down.weight"]).'
            )
        found += names
    return found


def _count(projections: Sequence[Parameter], in_blocks: Collection[Parameter]) -> int:
    """The number of blocks, if nothing suggests that the model has more."""
    for one in projections:
        if one.depth is None:
            raise _unknown_depth(f'"{one.name}" lies in no numbered block')
    stack, *others = sorted({_stack(one) for one in projections})
    if others:
        raise _unknown_depth(f'it has blocks in both "{stack}" and "{others[0]}"')
    kinds = Counter((_NUMBER.sub("", one.name), one.depth) for one in projections)
    if {kind for (kind, _), count in kinds.items() if count > 1} == {kind for kind, _ in kinds}:
        raise _unknown_depth(f'"{projections[0].name}" lies in a stack within a numbered layer')
    seen = {one.depth or 0 for one in projections}
    present = [(one.depth or 0) + 1 for one in in_blocks if _stack(one) == stack]
    total = max(*present, _listed(projections[0]), _declared(projections[0]))
    if len(seen) < total:
        absent = min(set(range(total)) - seen)
        raise _unknown_depth(
            f"it sees residual projections in {len(seen)} of at least {total} blocks, and none in "
            f"block {absent}"
        )
    return total


def _stack(parameter: Parameter) -> str:
    return _BLOCK.split(parameter.name, maxsplit=1)[0]


def _listed(parameter: Parameter) -> int:
    """The length of the list that holds this block, placeholders included."""
    at = parameter.depth or 0
    if str(at) not in parameter.name.split("."):  # it is counted among layers of other kinds
        return 0
    for outer, inner in itertools.pairwise(parameter.layers):
        kind = type(outer)  # a wrapper lends its attributes from what it wraps
        if hasattr(kind, "keys") and hasattr(kind, "__contains__"):
            if str(at) in outer:  # blocks by number, which need no placeholders
                break
        elif hasattr(kind, "__len__") and hasattr(kind, "__getitem__"):
            return len(outer) if at < len(outer) and outer[at] is inner else 0
    return 0


def _declared(parameter: Parameter) -> int:
    """The number of blocks in the nearest configuration that gives one."""
    for layer, holder, key in itertools.product(
        reversed(parameter.layers), ("config", "model_args"), _DECLARED
    ):
        if isinstance(count := getattr(getattr(layer, holder, None), key, None), int):
            return count
    return 0


def _unknown_depth(reason: str) -> ValueError:
    return ValueError(
        f'"gpt2" cannot tell the depth of the model: {reason}. Give the number of blocks in the '
        "whole model, as in presets.gpt2(depth=12)."
    )
