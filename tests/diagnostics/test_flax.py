"""NNX and linen give PyTorch's figures, also from inside their transforms."""

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import linen, nnx

import initium
from diagnostics.twins import IMAGES, KINDS, RECIPE, assert_like_torch, assert_same_rows
from initium.diagnostics import calibrate, signal

X = np.random.default_rng(0).normal(size=(16, 8)).astype("float32")


class NnxImages(nnx.Module):
    def __init__(self, rngs):
        self.conv = nnx.Conv(3, 8, (3, 3), padding="VALID", rngs=rngs)
        self.norm, self.drop = nnx.BatchNorm(8, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
        self.up, self.mid = nnx.Linear(8, 8, rngs=rngs), nnx.Linear(8, 8, rngs=rngs)
        self.head = nnx.Linear(8, 8, rngs=rngs)

    def __call__(self, x):
        x = self.drop(nnx.relu(self.norm(self.conv(x)))).mean((1, 2))
        return self.head(jnp.tanh(self.mid(nnx.relu(self.up(x)))))


class NnxTokens(nnx.Module):
    def __init__(self, rngs):
        self.embed, self.head = nnx.Embed(20, 8, rngs=rngs), nnx.Linear(8, 8, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(2, 8, dropout_rate=0.5, decode=False, rngs=rngs)
        self.memory = nnx.RNN(nnx.OptimizedLSTMCell(8, 8, rngs=rngs))

    def __call__(self, tokens):
        x = self.embed(tokens)
        return self.head(self.memory(x + self.attention(x)))


class LinenImages(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.Conv(8, (3, 3), padding="VALID", name="conv")(x)
        x = linen.relu(linen.BatchNorm(name="norm")(x, use_running_average=True))
        x = linen.Dropout(0.5, deterministic=False)(x).mean((1, 2))
        x = linen.Dense(8, name="mid")(linen.relu(linen.Dense(8, name="up")(x)))
        return linen.Dense(8, name="head")(jnp.tanh(x))


class LinenTokens(linen.Module):
    @linen.compact
    def __call__(self, tokens):
        x = linen.Embed(20, 8, name="embed")(tokens)
        x += linen.MultiHeadAttention(2, dropout_rate=0.5, deterministic=False, name="attention")(x)
        return linen.Dense(8, name="head")(linen.RNN(linen.LSTMCell(8), name="memory")(x))


def built(build):
    """Without Flax's own draws, which are slow to compile."""
    model = nnx.eval_shape(lambda: build(nnx.Rngs(0)))
    return initium.initialize(model, RECIPE, seed=0, prefix="")


@pytest.mark.parametrize(("kind", "build"), [("images", NnxImages), ("tokens", NnxTokens)])
def test_nnx_gives_the_figures_of_pytorch(kind, build):
    assert_like_torch(kind, built(build))


@pytest.mark.parametrize(("kind", "build"), [("images", LinenImages), ("tokens", LinenTokens)])
def test_linen_gives_the_figures_of_pytorch(kind, build):
    variables = initium.initialized(build(), RECIPE, inputs=KINDS[kind][1], seed=0, prefix="")
    before = jax.tree.map(np.array, variables)
    assert_like_torch(kind, build(), variables)
    jax.tree.map(np.testing.assert_array_equal, variables, before)


def test_nnx_is_left_as_it_was():
    model = built(NnxImages)
    structure, state = nnx.split(model)
    before = jax.tree.leaves(state)
    signal(model, IMAGES)
    assert nnx.graphdef(model) == structure
    assert all(a is b for a, b in zip(jax.tree.leaves(nnx.state(model)), before, strict=True))


class TorchStack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(
            torch.nn.ModuleDict({"fc": torch.nn.Linear(8, 8)}) for _ in range(3)
        )

    def forward(self, x):
        for layer in self.layers:
            x = torch.relu(layer["fc"](x))
        return x


class LinenBlock(linen.Module):
    @linen.compact
    def __call__(self, x, _):
        return linen.relu(linen.Dense(8, name="fc")(x)), None


class LinenStack(linen.Module):
    @linen.compact
    def __call__(self, x):
        options = {"variable_axes": {"params": 0}, "split_rngs": {"params": True}, "length": 3}
        return linen.scan(linen.remat(LinenBlock), **options)(name="layers")(x, None)[0]


class NnxBlock(nnx.Module):
    def __init__(self, rngs):
        self.fc = nnx.Linear(8, 8, rngs=rngs)


class NnxStack(nnx.Module):
    def __init__(self):
        keys = jax.random.split(jax.random.key(0), 3)
        self.layers = nnx.vmap(lambda key: NnxBlock(nnx.Rngs(key)))(keys)

    @nnx.jit
    def __call__(self, x):
        step = nnx.scan(
            lambda x, block: nnx.relu(block.fc(x)), in_axes=(nnx.Carry, 0), out_axes=nnx.Carry
        )
        return step(x, self.layers)


@pytest.mark.parametrize("build", [LinenStack, NnxStack])
def test_a_scanned_stack_is_a_layer_for_each_slice(build):
    model, variables = build(), None
    if build is LinenStack:
        variables = initium.initialized(model, RECIPE, inputs=X, seed=0, prefix="")
    else:
        initium.initialize(model, RECIPE, seed=0, prefix="")(X)  # which fills the cache of jit
    twin = initium.initialize(TorchStack(), RECIPE, seed=0, prefix="")
    assert_same_rows(signal(model, X, variables=variables), signal(twin, X))
    assert_same_rows(calibrate(model, X, variables=variables), calibrate(twin, X))


def test_linen_gets_variables_that_apply():
    model = linen.Sequential([linen.Dense(8), linen.relu, linen.Dense(8)])
    variables = initium.initialized(model, RECIPE, inputs=X, seed=0)
    variables = calibrate(model, 9 * X, variables=variables).variables
    assert model.apply(variables, 9 * X).var() == pytest.approx(1, abs=1e-4)


def test_errors():
    with pytest.raises(ValueError, match="variables="):
        signal(linen.Dense(2), X)
    with pytest.raises(TypeError, match="Equinox"):
        signal(equinox.nn.LayerNorm(8), X)
