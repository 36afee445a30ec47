"""Equinox: layers, names, state, stacks and sharding."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import initium
from initium import layers, testing
from models.jax_layers import (
    CASES,
    KEY,
    RECIPE,
    assert_equal_trees,
    assert_no_collective,
    cases,
    data,
    fans,
    mesh,
    names,
    shard_shape,
    stacked,
)


class Pair(eqx.Module):
    a: object
    b: object = None


def linear(inputs=4, outputs=6, **options):
    return eqx.nn.Linear(inputs, outputs, key=KEY, **options)


def made(make, recipe=RECIPE, seed=3, **options):
    return initium.initialized(eqx.filter_eval_shape(make), recipe, seed=seed, **options)


def arrays(model):
    return jax.tree.leaves(eqx.filter(model, eqx.is_array))


def run(layer, x):
    if isinstance(layer, eqx.nn.MultiheadAttention):
        return layer(x, x, x)
    if isinstance(layer, eqx.nn.GRUCell):
        return jax.lax.scan(lambda h, x: (layer(x, h),) * 2, jnp.zeros(6), x)[1]
    if isinstance(layer, eqx.nn.LSTMCell):
        return jax.lax.scan(lambda h, x: (layer(x, h),) * 2, (jnp.zeros(6),) * 2, x)[1][0]
    return layer(x)


@pytest.mark.parametrize("name", cases("equinox"))
def test_a_layer_computes_what_pytorchs_does(name):
    case = CASES[name]
    layer = made(case.equinox, prefix="a")
    ours = jax.jit(jax.vmap(lambda x: run(layer, x)))(data(*case.shape))
    np.testing.assert_allclose(ours, case.expected(), atol=1e-5)


def test_the_arrays_are_those_of_a_parameter_set():
    ours = made(lambda: Pair(eqx.nn.Embedding(5, 4, key=KEY), {"k": [linear()]}))
    declared = {"a": layers.Embedding(5, 4), "b": {"k": [layers.Dense(4, 6)]}}
    theirs = initium.parameters(declared, RECIPE, seed=3)
    assert_equal_trees(ours.a.weight, theirs["a"]["weight"])
    assert_equal_trees(ours.b["k"][0].weight.T, theirs["b"]["k"][0]["weight"])


def test_fans_count_connections():
    def make():
        depthwise = eqx.nn.Conv2d(256, 256, 3, groups=256, key=KEY)
        return Pair(depthwise, eqx.nn.ConvTranspose2d(16, 8, 4, 2, key=KEY))

    assert fans(eqx.filter_eval_shape(make)) == {"a.weight": (9, 9), "b.weight": (64, 128)}


@pytest.mark.parametrize("mode", ["ema", "batch"])
def test_batch_norm_gets_its_initial_state(mode):
    def make():
        return eqx.nn.BatchNorm(4, "batch", mode=mode)

    def step(norm):
        apply = jax.vmap(norm, (0, None), (0, None), axis_name="batch")
        return jax.jit(apply)(data(3, 4), eqx.nn.State(norm))[0]

    norm = made(make, "flax", dtype="bfloat16")
    assert testing.weights(norm)["running_var"].tolist() == [1] * 4
    assert [x.dtype for x in arrays(norm)[2:]] == [x.dtype for x in arrays(make())[2:]]
    np.testing.assert_array_equal(step(norm), step(make()))
    assert names(eqx.nn.make_with_state(make)()[0]) == ["weight", "bias"]


def test_other_leaves_are_kept_and_the_old_model_is_untouched():
    model = Pair(linear(), (jax.nn.relu, 0.5, "text", jnp.arange(3), KEY, None))
    before = [np.array(x) for x in arrays(model.a)]
    new = initium.initialized(model, "flax", seed=0)
    assert all(x is y for x, y in zip(new.b, model.b, strict=True))
    assert_equal_trees(arrays(model.a), before)
    assert not np.array_equal(new.a.weight, model.a.weight)
    with pytest.raises(ValueError, match='"b" has no initializer'):
        initium.initialized(Pair(linear(), jnp.ones(2)), "flax", seed=0)
    with pytest.raises(TypeError, match=r"Call initium\.initialized"):
        initium.initialize(model, "flax")


def test_an_abstract_key_is_replaced():
    model = made(lambda: Pair(KEY, KEY))
    assert jax.random.bits(model.a) != jax.random.bits(model.b)


def test_only_takes_a_submodule_or_a_gate():
    model = Pair(linear(), eqx.nn.GRUCell(4, 2, key=KEY))
    whole = initium.initialized(model, RECIPE, seed=0)
    new = initium.initialized(model, RECIPE, seed=0, only=[model.a, "b.input.n.bias"])
    assert_equal_trees(arrays(new.a), arrays(whole.a))
    assert_equal_trees(new.b.bias, np.concatenate([model.b.bias[:4], whole.b.bias[4:]]))
    assert new.b.weight_ih is model.b.weight_ih


def test_shared_weights_are_drawn_once_as_the_embedding():
    def shared(where, get, outputs=5):
        pair = Pair(linear(4, outputs, use_bias=False), eqx.nn.Embedding(5, 4, key=KEY))
        return eqx.nn.Shared(pair, where, get)

    table = made(lambda: eqx.nn.Embedding(5, 4, key=KEY), prefix="b").weight
    head, embedding = (lambda x: x.a.weight), (lambda x: x.b.weight)
    for ends in [(head, embedding), (embedding, head), (head, lambda x: x.b.weight.T.T)]:
        pair = initium.initialized(shared(*ends), RECIPE, seed=3)()
        assert_equal_trees([pair.a.weight, pair.b.weight], [table, table])


def test_equal_leaves_are_not_ties():
    model = initium.initialized(Pair(*[linear()] * 2), "flax", seed=0)
    assert not np.array_equal(model.a.weight, model.b.weight)


@pytest.mark.parametrize("axis", [0, 1, None], ids=str)
@pytest.mark.parametrize("recipe", [RECIPE, initium.zeros()], ids=["random", "zeros"])
def test_weight_norm_has_the_effective_weight(axis, recipe):
    normed, x = made(lambda: eqx.nn.WeightNorm(linear(), axis=axis), recipe), data(4)
    np.testing.assert_allclose(normed(x), made(linear, recipe)(x), atol=1e-6)


def test_spectral_norm_is_refused():
    with pytest.raises(ValueError, match='"weight" is rescaled by SpectralNorm'):
        made(lambda: eqx.nn.SpectralNorm(linear(), "weight", key=KEY))


def block():
    cell = eqx.nn.GRUCell(2, 3, key=KEY)
    return eqx.nn.Sequential([linear(4, 4), eqx.nn.Lambda(jax.nn.relu), cell, eqx.nn.LayerNorm(4)])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_stack_equals_the_unrolled_model(axis):
    stack = eqx.filter_vmap(block, axis_size=4, out_axes=eqx.if_array(axis))
    scanned, listed = made(lambda: Pair(stack())), made(lambda: Pair([block() for _ in range(4)]))
    assert_equal_trees(arrays(scanned), stacked([arrays(one) for one in listed.a], axis))


def test_an_axis_that_cannot_be_told_is_an_error():
    with pytest.raises(ValueError, match="does not tell along which axis"):
        made(eqx.filter_vmap(lambda: linear(4, 4), axis_size=4))


@pytest.mark.parametrize("depth", [1, 3])
def test_a_scanned_mlp(depth):
    mlp = made(lambda: eqx.nn.MLP(4, "scalar", 5, depth, scan=True, key=KEY))
    assert mlp(data(4)).shape == ()
    assert ("dense_1.1.weight" in names(mlp)) == (depth == 3)


def sharded(kind):
    def struct(x):
        sharding = NamedSharding(mesh(kind), P(*("x", "y")[: x.ndim]))
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding)

    return jax.tree.map(struct, eqx.filter_eval_shape(unsharded))


def unsharded():
    return Pair(linear(8, 12), eqx.nn.GRUCell(4, 2, key=KEY))


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_the_shardings_of_structs_and_arrays_are_kept(kind):
    first = initium.initialized(sharded(kind), RECIPE, seed=0)
    second = initium.initialized(first, RECIPE, seed=3)
    for model in (first, second):
        assert [x.sharding for x in arrays(model)] == [
            x.sharding for x in jax.tree.leaves(sharded(kind))
        ]
    assert_equal_trees(arrays(second), arrays(made(unsharded)))


def test_under_jit_each_device_computes_only_its_shard():
    def make(key):
        return initium.initialized(sharded("Auto").a, "torch", seed=key)

    compiled = jax.jit(make).lower(KEY).compile()
    assert_no_collective(compiled)
    assert "f32[12,8]" not in compiled.as_text()
    assert shard_shape(compiled(KEY).weight) == (6, 4)
    assert_equal_trees(arrays(compiled(KEY)), arrays(make(KEY)))
