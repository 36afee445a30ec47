"""`initium.jax` beside `jax.nn.initializers`: eager calls, and a Flax transformer's `init`."""

from functools import partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.nn import initializers as builtin

from initium import jax as ours
from timing import best, cold, duration, heading, row

SIDES = (64, 512, 4096)
# Each is an expression in a module `m` of initializers.
FUNCTIONS = (
    "m.zeros",
    "m.ones",
    "m.constant(0.5)",
    "m.uniform()",
    "m.normal()",
    "m.truncated_normal()",
    "m.variance_scaling(1.0, 'fan_out', 'normal')",
    "m.glorot_uniform()",
    "m.glorot_normal()",
    "m.he_uniform()",
    "m.he_normal()",
    "m.lecun_uniform()",
    "m.lecun_normal()",
    "m.orthogonal()",
    "m.delta_orthogonal()",
)
# A new process for each call is slow, so one function stands for each kernel.
COLD = ("m.glorot_uniform()", "m.he_normal()", "m.orthogonal()")
IMPORTS = ("from initium import jax as m", "from jax.nn import initializers as m")


class Transformer(nn.Module):
    initializers: Any
    layers: int = 12
    width: int = 512

    @nn.compact
    def __call__(self, tokens):
        m = self.initializers
        dense = {"kernel_init": m.lecun_normal(), "bias_init": m.zeros}
        norm = partial(nn.LayerNorm, scale_init=m.ones, bias_init=m.zeros)
        embed = nn.Embed(8192, self.width, embedding_init=m.normal(0.02))
        x = embed(tokens)
        for _ in range(self.layers):
            x += nn.MultiHeadDotProductAttention(8, **dense)(norm()(x))
            hidden = nn.gelu(nn.Dense(4 * self.width, **dense)(norm()(x)))
            x += nn.Dense(self.width, **dense)(hidden)
        return embed.attend(norm()(x))


class Free:
    """Initializers that cost nothing, which leave the forward pass that `init` runs."""

    @staticmethod
    def zeros(key, shape, dtype):
        return jax.device_put(np.zeros(shape, dtype))

    ones = zeros

    def lecun_normal(self, *options):
        return self.zeros

    normal = lecun_normal


def warm(sides):
    heading("JAX drop-in: eager calls, warm")
    for expression in FUNCTIONS:
        # A QR of 4096² takes seconds, so it is timed once, as a first call.
        for side in sides[:2] if "orthogonal" in expression else sides:
            shape = (3, side, side) if "delta" in expression else (side, side)
            mine, theirs = (_warm(eval(expression, {"m": m}), shape) for m in (ours, builtin))
            row(f"{expression[2:]}, {side}²", mine, {"JAX": theirs})


def first_call(sides):
    heading("JAX drop-in: the first eager call in a new process")
    for expression in COLD:
        for side in sides:
            statement = f"{expression}(key, ({side}, {side})).block_until_ready()"
            mine, theirs = _cold("", statement)
            row(f"{expression[2:]}, {side}²", mine, {"JAX": theirs})


def transformer(layers):
    heading(f"`model.init` of a {layers}-layer Flax transformer in a new process")
    setup = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "from dropin_jax import Transformer\n"
        f"model, tokens = Transformer(m, {layers}), jax.numpy.zeros((1, 8), int)"
    )
    for label, init in (("un-jitted", "model.init"), ("jitted", "jax.jit(model.init)")):
        mine, theirs = _cold(setup, f"jax.block_until_ready({init}(key, tokens))")
        row(label, mine, {"JAX": theirs}, "compilation included")
    free = f"{setup}\nfrom dropin_jax import Free\nmodel = Transformer(Free(), {layers})"
    floor, _ = _cold(free, "jax.block_until_ready(model.init(key, tokens))")
    print(f"| un-jitted, with initializers that do nothing | {duration(floor)} | | | the floor |")


def _warm(init, shape):
    key = jax.random.key(0)
    return best(lambda: init(key, shape).block_until_ready(), budget=0.05)


def _cold(setup, statement):
    start = "import jax\nkey = jax.random.key(0).block_until_ready()"
    return [cold(f"{start}\n{line}\n{setup}", statement, runs=1) for line in IMPORTS]


def main(sides=SIDES, layers=12):
    warm(sides)
    first_call(sides)
    transformer(layers)


if __name__ == "__main__":
    main()
