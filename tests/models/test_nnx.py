"""Flax NNX: layers, names and the state of a model."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import nnx

import initium
from initium import layers, testing
from models.jax_layers import (
    CASES,
    RECIPE,
    assert_alike,
    assert_equal_trees,
    cases,
    data,
    fans,
    names,
    rngs,
)


class Holder(nnx.Module):
    def __init__(self, **parts):
        for name, part in parts.items():
            setattr(self, name, nnx.data(part))


def linear(inputs=4, outputs=6, **options):
    return nnx.Linear(inputs, outputs, rngs=rngs(), **options)


def params(model):
    return jax.tree.map(np.asarray, nnx.to_pure_dict(nnx.state(model, nnx.Param)))


@pytest.mark.parametrize("name", cases("nnx"))
def test_a_layer_computes_what_pytorchs_does(name):
    case = CASES[name]
    layer = initium.initialize(nnx.eval_shape(case.nnx), RECIPE, seed=3, prefix="a")
    np.testing.assert_allclose(case.by_flax(layer), case.expected(), atol=1e-5)


def test_the_gru_is_pytorchs_without_the_recurrent_bias():
    recipe = initium.Recipe(RECIPE, recurrent_bias=initium.zeros())
    ours = initium.initialize(nnx.RNN(nnx.GRUCell(4, 6, rngs=rngs())), recipe, seed=0)
    theirs = initium.initialize(torch.nn.GRU(4, 6, batch_first=True), recipe, seed=0)
    x = data(2, 3, 4)
    np.testing.assert_allclose(ours(x), theirs(torch.from_numpy(x))[0].detach(), atol=1e-5)


def test_the_arrays_are_those_of_a_parameter_set():
    model = Holder(
        table=nnx.Embed(5, 4, rngs=rngs()),
        up=nnx.ConvTranspose(4, 6, (3, 2), rngs=rngs()),
        heads={"a": [linear()]},
        general=nnx.LinearGeneral((2, 2), (3, 2), axis=(-2, -1), rngs=rngs()),
        cell=nnx.OptimizedLSTMCell(4, 6, rngs=rngs()),
    )
    declared = {
        "table": layers.Embedding(5, 4),
        "up": layers.ConvTranspose(4, 6, (3, 2)),
        "heads": {"a": [layers.Dense(4, 6)]},
        "general": layers.Dense(4, 6),
        "cell": layers.LSTM(4, 6),
    }
    ours = params(initium.initialize(model, "keras", seed=1))
    theirs = initium.parameters(declared, "keras", seed=1)
    assert_equal_trees(
        [ours["table"]["embedding"], ours["up"]["kernel"], ours["heads"]["a"][0]["kernel"]],
        [theirs["table"]["weight"], theirs["up"]["weight"], theirs["heads"]["a"][0]["weight"]],
    )
    assert_equal_trees(ours["general"]["kernel"].reshape(4, 6), theirs["general"]["weight"])
    assert_equal_trees(ours["cell"]["dense_h"]["kernel"], theirs["cell"]["recurrent"]["weight"])
    assert_equal_trees(ours["cell"]["dense_h"]["bias"], theirs["cell"]["input"]["bias"])


FANS = {
    "depthwise": (lambda r: nnx.Conv(256, 256, (3, 3), feature_group_count=256, rngs=r), (9, 9)),
    "transposed": (lambda r: nnx.ConvTranspose(16, 256, (3, 3), rngs=r), (144, 2304)),
    "strided": (
        lambda r: nnx.ConvTranspose(16, 8, (4, 4), 2, transpose_kernel=True, rngs=r),
        (64, 128),
    ),
    "heads": (lambda r: nnx.Einsum("bi,ihd->bhd", (256, 8, 32), rngs=r), (256, 256)),
    "experts": (lambda r: nnx.Einsum("eti,eio->eto", (8, 128, 256), rngs=r), (128, 256)),
    "ellipsis": (lambda r: nnx.Einsum("...i,...io->...o", (2, 4, 128, 64), rngs=r), (128, 64)),
    "batched": (lambda r: nnx.LinearGeneral(128, 256, batch_axis={0: 8}, rngs=r), (128, 256)),
}


@pytest.mark.parametrize(("make", "expected"), FANS.values(), ids=FANS)
def test_fans_count_connections(make, expected):
    layer = nnx.eval_shape(lambda: make(rngs()))
    assert fans(layer) == {"weight": expected}
    kernel = np.asarray(initium.initialize(layer, initium.lecun_normal(), seed=0).kernel[...])
    assert kernel.std() == pytest.approx(expected[0] ** -0.5, rel=0.05)
    assert not np.array_equal(kernel[0], kernel[1])


def test_the_flax_preset_is_flaxs_own():
    def make():
        r = rngs()
        return Holder(
            dense=nnx.Linear(48, 64, rngs=r),
            conv=nnx.Conv(48, 64, (1,), rngs=r),
            table=nnx.Embed(48, 64, rngs=r),
            norm=nnx.BatchNorm(64, rngs=r),
            prelu=nnx.PReLU(),
        )

    assert_alike(params(initium.initialize(make(), "flax", seed=0)), params(make()))


def test_names():
    attention = nnx.MultiHeadAttention(2, 4, normalize_qk=True, use_bias=False, rngs=rngs())
    blocks = nnx.Sequential(Holder(fc=linear(use_bias=False)), nnx.relu, Holder(act=nnx.PReLU()))
    model = Holder(
        mixed=nnx.Sequential(nnx.relu, attention, nnx.LoRALinear(4, 4, lora_rank=2, rngs=rngs())),
        blocks=blocks,
        many=nnx.List([nnx.relu] * 10 + [nnx.PReLU()]),
        heads=nnx.Dict(a=nnx.PReLU()),
    )
    model.heads["a"].owner = model
    parts = ["query", "key", "value", "query_ln", "key_ln", "out"]
    assert set(names(model)) == {
        *(f"mixed.attention_0.{part}.weight" for part in parts),
        *(f"mixed.dense_0.{x}" for x in ("weight", "bias", "lora_A.weight", "lora_B.weight")),
        *("blocks.0.fc.weight", "blocks.2.act.weight", "many.10.weight", "heads.a.weight"),
    }


def test_lora_starts_as_its_base_layer():
    adapted = initium.initialize(
        nnx.LoRA(4, 2, 6, base_module=linear(), rngs=rngs()), RECIPE, seed=0
    )
    plain = initium.initialize(linear(), RECIPE, seed=0)
    assert np.all(adapted.lora_a[...])
    np.testing.assert_array_equal(adapted(data(2, 4)), plain(data(2, 4)))


@pytest.mark.parametrize("build", [lambda make: make(), nnx.eval_shape], ids=["real", "abstract"])
def test_ties_survive_under_the_embeddings_name(build):
    def make():
        table, head, shared = nnx.Embed(4, 4, rngs=rngs()), linear(4, 4), linear()
        head.kernel = table.embedding
        return Holder(head=head, table=table, b=shared, a=shared)

    model = initium.initialize(build(make), "flax", seed=0)
    assert model.head.kernel is model.table.embedding
    assert model.a is model.b
    assert set(testing.weights(model)) == {"table.weight", "head.bias", "a.weight", "a.bias"}


@pytest.mark.parametrize("features", [-1, 0, None, (0, 1)], ids=str)
@pytest.mark.parametrize("recipe", [RECIPE, initium.zeros()], ids=["random", "zeros"])
def test_weight_norm_has_the_effective_weight(features, recipe):
    normed = nnx.WeightNorm(linear(), feature_axes=features, rngs=rngs())
    plain = initium.initialize(linear(), recipe, seed=0)
    testing.assert_same_weights(initium.initialize(normed, recipe, seed=0), plain)
    np.testing.assert_allclose(normed(data(2, 4)), plain(data(2, 4)), atol=1e-6)


@pytest.mark.parametrize("wrapper", ["SpectralNorm", "WeightNorm"])
def test_a_weight_of_fixed_norm_is_refused_unless_kept(wrapper):
    options = {"use_scale": False} if wrapper == "WeightNorm" else {}
    model = Holder(fc=getattr(nnx, wrapper)(linear(), **options, rngs=rngs()))
    with pytest.raises(ValueError, match=rf'"fc\.weight" is rescaled by {wrapper}'):
        initium.initialize(model, RECIPE, seed=0)
    initium.initialize(model, RECIPE, seed=0, rules={"fc.weight": initium.keep})
    assert np.all(model.fc.layer_instance.bias[...])


def test_an_error_leaves_the_model_untouched():
    model = Holder(a=linear(), z=nnx.Param({"u": jnp.ones(2), "v": jnp.ones(3)}))
    before = params(model)
    with pytest.raises(ValueError, match=r'"z\.v" has no initializer'):
        initium.initialize(model, "torch", seed=0, rules={"z.u": initium.zeros()})
    assert_equal_trees(params(model), before)
    initium.initialize(model, "torch", seed=0, rules={"z.*": initium.zeros()})
    assert not any(map(np.any, jax.tree.leaves(model.z)))


def test_buffers_and_random_state_are_kept():
    model = Holder(fc=linear(), table=jnp.arange(3), seen=nnx.Variable(jnp.ones(2)), rngs=rngs())
    key = model.rngs.default.key[...]
    initium.initialize(model, "torch", seed=0)
    assert (model.table.tolist(), model.seen[...].tolist()) == ([0, 1, 2], [1, 1])
    assert model.rngs.default.key[...] is key
    initium.initialize(model, "torch", seed=0, rules={"table": initium.ones()})
    assert model.table.tolist() == [1, 1, 1]


def test_only_writes_one_gate_of_one_layer():
    model = Holder(cell=nnx.GRUCell(4, 2, rngs=rngs()), fc=linear())
    expected = params(model)
    whole = params(initium.initialize(nnx.clone(model), "torch", seed=0))
    initium.initialize(model, "torch", seed=0, only="cell.input.z.weight")
    kernel = expected["cell"]["dense_i"]["kernel"] = expected["cell"]["dense_i"]["kernel"].copy()
    kernel[:, 2:4] = whole["cell"]["dense_i"]["kernel"][:, 2:4]
    assert_equal_trees(params(model), expected)


def test_arrays_keep_their_dtype_and_place_and_nothing_is_compiled(caplog):
    first, second, third = jax.devices()[:3]
    with jax.default_device(second):
        loose = linear(11, 13, param_dtype=jnp.bfloat16)
    model = Holder(plain=linear(), loose=loose, pinned=linear(), ref=nnx.LayerNorm(3, rngs=rngs()))
    model.pinned.kernel.set_value(jax.device_put(model.pinned.kernel[...], third))
    with jax.log_compiles():
        initium.initialize(model, "torch", seed=0)
    assert not caplog.records
    kernels = [layer.kernel[...] for layer in (model.plain, model.loose, model.pinned)]
    assert [(x.dtype.name, x.device, x.committed) for x in kernels] == [
        ("float32", first, False),
        ("bfloat16", second, False),
        ("float32", third, True),
    ]


def test_a_variable_over_a_ref_stays_one():
    layer = linear(kernel_metadata={"ref": True})
    ref = layer.kernel.get_raw_value()
    initium.initialize(layer, initium.ones())
    assert np.all(ref[...] == 1)


def test_the_other_call_is_named():
    with pytest.raises(TypeError, match=r"Flax NNX changes in place\. Call initium\.initialize"):
        initium.initialized(linear(), "flax")
