"""Models written natively in four libraries compute one function from one seed."""

import flax.linen as linen
import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import torch
from flax import nnx
from keras import layers
from torch import nn
from torch.nn import functional

import initium
from initium import Layout, Slot, initialize, initialized
from initium.testing import assert_same_weights, copy_weights, fingerprint, weights

EPSILON = {"epsilon": 1e-5}


class TorchNet(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, x):
        return self.function(self, x)


class NnxNet(nnx.Module):
    def __init__(self, function, **parts):
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def __call__(self, x):
        return self.function(self, x)


def linen_net(function):
    class Net(linen.Module):
        @linen.compact
        def __call__(self, x):
            return function(x)

    return Net()


def functional_model(shape, function):
    x = keras.Input(shape)
    return keras.Model(x, function(x))


def flatten(x):
    return x.reshape(len(x), -1)


def mlp(rngs):
    return {
        "torch": nn.Sequential(nn.Linear(5, 7), nn.ReLU(), nn.Linear(7, 3)),
        "keras": keras.Sequential([keras.Input((5,)), layers.Dense(7, "relu"), layers.Dense(3)]),
        "linen": linen_net(lambda x: linen.Dense(3)(linen.relu(linen.Dense(7)(x)))),
        "nnx": nnx.Sequential(nnx.Linear(5, 7, rngs=rngs), nnx.relu, nnx.Linear(7, 3, rngs=rngs)),
    }


def cnn(rngs):
    class ChannelsFirst(nn.Module):
        def forward(self, x):
            return x.permute(0, 3, 1, 2)

    def in_linen(x):
        x = linen.Conv(4, (3, 2), padding="VALID")(x)
        x = linen.relu(linen.BatchNorm(use_running_average=True)(x))
        x = linen.Conv(8, (3, 3), padding="VALID", feature_group_count=4)(x)
        x = linen.ConvTranspose(3, (3, 3), (2, 2), padding="VALID")(x)
        return linen.Dense(2)(flatten(x))

    valid = {"padding": "VALID", "rngs": rngs}
    return {
        "torch": nn.Sequential(
            *(ChannelsFirst(), nn.Conv2d(2, 4, (3, 2)), nn.BatchNorm2d(4), nn.ReLU()),
            *(nn.Conv2d(4, 8, 3, groups=4), nn.ConvTranspose2d(8, 3, 3, 2)),
            *(nn.Flatten(), nn.Linear(105, 2)),
        ).eval(),
        "keras": keras.Sequential(
            [
                *(keras.Input((6, 6, 2)), layers.Conv2D(4, (3, 2))),
                *(layers.BatchNormalization(**EPSILON), layers.ReLU()),
                *(layers.DepthwiseConv2D(3, depth_multiplier=2), layers.Conv2DTranspose(3, 3, 2)),
                *(layers.Flatten(), layers.Dense(2)),
            ]
        ),
        "linen": linen_net(in_linen),
        "nnx": nnx.Sequential(
            nnx.Conv(2, 4, (3, 2), **valid),
            *(nnx.BatchNorm(4, use_running_average=True, rngs=rngs), nnx.relu),
            nnx.Conv(4, 8, (3, 3), feature_group_count=4, **valid),
            nnx.ConvTranspose(8, 3, (3, 3), (2, 2), **valid),
            *(flatten, nnx.Linear(105, 2, rngs=rngs)),
        ),
    }


def recurrent(kind, cell, rngs):
    def in_keras(x):
        return getattr(layers, kind)(6, return_sequences=True, name="rnn")(x)

    return {
        "torch": TorchNet(lambda m, x: m.rnn(x)[0], rnn=getattr(nn, kind)(5, 6, batch_first=True)),
        "keras": functional_model((4, 5), in_keras),
        "linen": linen_net(lambda x: linen.RNN(getattr(linen, cell)(6, name="rnn"))(x)),
        "nnx": NnxNet(lambda m, x: m.rnn(x), rnn=nnx.RNN(getattr(nnx, cell)(5, 6, rngs=rngs))),
    }


def transformer(rngs):
    def block(x, norm, attend, up, relu, down):
        x = x + attend(norm(x))
        return x + down(relu(up(x)))

    def in_torch(m, x):
        return block(x, m.norm, lambda y: m.attn(y, y, y)[0], m.up, torch.relu, m.down)

    def in_keras(x):
        attn = layers.MultiHeadAttention(2, 4, name="attn")
        up, down = layers.Dense(12, name="up"), layers.Dense(8, name="down")
        norm = layers.LayerNormalization(**EPSILON, name="norm")
        return block(x, norm, lambda y: attn(y, y), up, keras.ops.relu, down)

    def in_linen(x):
        norm, attn = (
            linen.LayerNorm(**EPSILON, name="norm"),
            linen.MultiHeadAttention(2, name="attn"),
        )
        up, down = linen.Dense(12, name="up"), linen.Dense(8, name="down")
        return block(x, norm, attn, up, linen.relu, down)

    return {
        "torch": TorchNet(
            in_torch,
            norm=nn.LayerNorm(8),
            attn=nn.MultiheadAttention(8, 2, batch_first=True),
            up=nn.Linear(8, 12),
            down=nn.Linear(12, 8),
        ),
        "keras": functional_model((4, 8), in_keras),
        "linen": linen_net(in_linen),
        "nnx": NnxNet(
            lambda m, x: block(x, m.norm, m.attn, m.up, nnx.relu, m.down),
            norm=nnx.LayerNorm(8, **EPSILON, rngs=rngs),
            attn=nnx.MultiHeadAttention(2, 8, decode=False, rngs=rngs),
            up=nnx.Linear(8, 12, rngs=rngs),
            down=nnx.Linear(12, 8, rngs=rngs),
        ),
    }


MODELS = {
    "mlp": (mlp, (5,)),
    "cnn": (cnn, (6, 6, 2)),
    "lstm": (lambda rngs: recurrent("LSTM", "OptimizedLSTMCell", rngs), (4, 5)),
    "gru": (lambda rngs: recurrent("GRU", "GRUCell", rngs), (4, 5)),
    "transformer": (transformer, (4, 8)),
}
# Users' seeds depend on these. They must never change.
FINGERPRINTS = {
    "mlp torch": "faa0a089c21c4cd30ca7ee9056fab257",
    "mlp keras": "d070863804541c80f4ee77a62d5a96df",
    "mlp flax": "e03e2eb8b4002cf5cde6d1b301989a87",
    "mlp matlab": "d070863804541c80f4ee77a62d5a96df",
    "cnn torch": "3663a71f0679b6670330a8760d06af00",
    "cnn keras": "a1b13f9902d2cf2b35ad147f57b9e6e2",
    "cnn flax": "112f0abba7e5e7102117ec7b874b506b",
    "cnn matlab": "bf9ccd3b8e0ed6dce9403980265967eb",
    "lstm torch": "b858cc25f5131eecfcc1ffe97f8f16e6",
    "lstm keras": "6fae4d1b0cf1b4ff477b51c8d4a91f91",
    "lstm flax": "ba23992efe75c61a7c54da5f0258ef92",
    "lstm matlab": "6fae4d1b0cf1b4ff477b51c8d4a91f91",
    "gru torch": "74206163a4288f724efdd78bde325235",
    "gru keras": "3915d9c289fb5dc431e4af0e5f16fc87",
    "gru flax": "507d4b392bd96de2650503646a664448",
    "gru matlab": "3915d9c289fb5dc431e4af0e5f16fc87",
    "transformer torch": "02e67c97c7b3e3acd4efe5158f961714",
    "transformer keras": "80c9ef87eb2c349d5a9c81bcfa81c809",
    "transformer flax": "a357fd5808fd7856fc65ddb489f69b9d",
    "transformer matlab": "80c9ef87eb2c349d5a9c81bcfa81c809",
    "nanogpt gpt2": "b8d7bc1dbc2659096e0dc561ea37db78",
    "nanogpt keras": "6383a588e8a7f53b1ad5fc74c2cebeb1",
}
ROLES = "bias lstm_bias scale offset running_mean running_var"
NOWHERE_NEUTRAL = initium.Recipe(
    "keras", **dict.fromkeys(ROLES.split(), initium.uniform(low=0.5, high=1))
)


def start(library, model, name, recipe, x):
    """The initialized model's function, its weights, and the options that describe it."""
    flattened = name == "cnn" and library != "torch"
    options = (
        {"layouts": {"dense_0.weight": Layout("in out", channels_last=3)}} if flattened else {}
    )
    if library == "linen":
        options["inputs"] = x
        variables = initialized(model, recipe, seed=0, **options)
        return model.apply(variables, x), weights(model, variables=variables, **options), options
    initialize(model, recipe, seed=0, **options)
    y = model(torch.from_numpy(x)).detach() if library == "torch" else model(x)
    return y, weights(model, **options), options


@pytest.mark.parametrize("preset", ["torch", "keras", "flax", "matlab", "nowhere neutral"])
@pytest.mark.parametrize("name", MODELS)
def test_one_seed_gives_one_function(name, preset):
    build, shape = MODELS[name]
    x = np.random.default_rng(0).normal(size=(3, *shape)).astype("float32")
    models = build(nnx.Rngs(0))
    recipe = NOWHERE_NEUTRAL if preset == "nowhere neutral" else preset
    expected, reference, _ = start("torch", models.pop("torch"), name, recipe, x)
    if recipe is not NOWHERE_NEUTRAL:
        assert fingerprint(reference) == FINGERPRINTS[f"{name} {preset}"]
    for library, model in models.items():
        y, found, _ = start(library, model, name, recipe, x)
        if (name, preset, library) == ("gru", "torch", "nnx"):  # its cell lacks this bias
            with pytest.raises(AssertionError, match=r"(?s)2 of .*recurrent\.n\.bias"):
                assert_same_weights(reference, found)
            continue
        assert_same_weights(reference, found)
        assert fingerprint(found) == fingerprint(reference)
        np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5, err_msg=library)


@pytest.mark.parametrize("name", MODELS)
def test_a_copy_computes_the_same_function(name):
    build, shape = MODELS[name]
    x = np.random.default_rng(0).normal(size=(3, *shape)).astype("float32")
    torch.manual_seed(0)
    models = build(nnx.Rngs(0))
    source = models.pop("torch")
    for library, model in models.items():
        options = start(library, model, name, "flax", x)[2]
        if (name, library) == ("gru", "nnx"):
            with pytest.raises(ValueError, match="has no such bias"):
                copy_weights(source, model)
            continue
        result = copy_weights(source, model, **options)
        y = model.apply(result, x) if library == "linen" else result(x)
        np.testing.assert_allclose(y, source(torch.from_numpy(x)).detach(), rtol=0, atol=1e-5)


def test_nanogpt_equals_its_port():
    class Norm(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.bias = nn.Parameter(torch.empty(8)), nn.Parameter(torch.empty(8))

        def forward(self, x):
            return functional.layer_norm(x, (8,), self.weight, self.bias)

    def attend(m, x):
        heads = [y.unflatten(-1, (2, 4)).transpose(1, 2) for y in m.c_attn(x).split(8, -1)]
        y = functional.scaled_dot_product_attention(*heads, attn_mask=m.bias)
        return m.c_proj(y.transpose(1, 2).flatten(2))

    def block(m, x):
        x = x + m.attn(m.ln_1(x))
        return x + m.mlp(m.ln_2(x))

    def torch_block():
        attn = TorchNet(attend, c_attn=nn.Linear(8, 24), c_proj=nn.Linear(8, 8))
        attn.register_buffer("bias", torch.ones(5, 5, dtype=torch.bool).tril())
        mlp = TorchNet(
            lambda m, x: m.c_proj(m.c_fc(x).relu()), c_fc=nn.Linear(8, 32), c_proj=nn.Linear(32, 8)
        )
        return TorchNet(block, ln_1=Norm(), attn=attn, ln_2=Norm(), mlp=mlp)

    def trunk(m, tokens, positions):
        x = m.wte(tokens) + m.wpe(positions)
        for one in m.h:
            x = one(x)
        return m.ln_f(x)

    tables = {"wte": nn.Embedding(11, 8), "wpe": nn.Embedding(5, 8)}
    original = TorchNet(
        lambda m, x: m.lm_head(trunk(m.transformer, x, torch.arange(5))),
        lm_head=nn.Linear(8, 11, bias=False),
        transformer=nn.ModuleDict(
            {**tables, "h": nn.ModuleList([torch_block(), torch_block()]), "ln_f": Norm()}
        ),
    )
    original.transformer.wte.weight = original.lm_head.weight

    rngs = nnx.Rngs(0)

    def linear(inputs, outputs):
        return nnx.Linear(inputs, outputs, rngs=rngs)

    def norm():
        return nnx.LayerNorm(8, **EPSILON, rngs=rngs)

    def attend_apart(m, x):
        heads = [part(x).reshape(-1, 5, 2, 4) for part in (m.q, m.k, m.v)]
        return m.c_proj(jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape))

    def nnx_block():
        attn = NnxNet(attend_apart, **{name: linear(8, 8) for name in ("q", "k", "v", "c_proj")})
        mlp = NnxNet(
            lambda m, x: m.c_proj(nnx.relu(m.c_fc(x))), c_fc=linear(8, 32), c_proj=linear(32, 8)
        )
        return NnxNet(block, ln_1=norm(), attn=attn, ln_2=norm(), mlp=mlp)

    port = NnxNet(
        lambda m, x: m.wte.attend(trunk(m, x, jnp.arange(5))),
        wte=nnx.Embed(11, 8, rngs=rngs),
        wpe=nnx.Embed(5, 8, rngs=rngs),
        h=nnx.List([nnx_block(), nnx_block()]),
        ln_f=norm(),
    )

    initium.register_layer(Norm, {"weight": Slot("scale"), "bias": Slot("offset")})
    options = {
        "layouts": {"*.c_attn.weight": Layout("out in", blocks="qkv")},
        "names": {"transformer": "", "c_attn": ""},
    }
    tokens = np.random.default_rng(0).integers(11, size=(3, 5))
    for preset in ("gpt2", "keras"):
        initialize(original, preset, seed=0, **options)
        assert_same_weights(weights(original, **options), initialize(port, preset, seed=0))
        assert fingerprint(port) == FINGERPRINTS[f"nanogpt {preset}"]
        logits = original(torch.from_numpy(tokens)).detach()
        np.testing.assert_allclose(port(tokens), logits, rtol=0, atol=1e-5)
    assert original.lm_head.weight is original.transformer.wte.weight


def test_a_cell_with_one_bias_gets_the_sum_inside_a_trace():
    cell, x = linen.LSTMCell(3), jnp.ones((1, 2))

    def make(key):
        return initialized(cell, "torch", inputs=((jnp.ones((1, 3)),) * 2, x), seed=key)

    traced, eager = (jax.tree.leaves(f(jax.random.key(0))) for f in (jax.jit(make), make))
    assert all(np.array_equal(a, b) for a, b in zip(traced, eager, strict=True))
