"""Flax NNX: stacked, abstract, traced and sharded models."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import initium
import worlds
from initium import testing
from models import nnx_process_cases
from models.jax_layers import (
    RECIPE,
    assert_no_collective,
    data,
    fans,
    mesh,
    names,
    rngs,
    shard_shape,
)

RULES = {"*.gain": initium.normal(std=1)}


class Block(nnx.Module):
    def __init__(self, r):
        self.fc = nnx.Linear(4, 4, rngs=r)
        self.conv = nnx.Conv(2, 6, (3,), rngs=r)
        self.norm = nnx.BatchNorm(6, rngs=r)
        self.cell = nnx.GRUCell(2, 3, rngs=r)
        self.normed = nnx.WeightNorm(nnx.Linear(2, 3, rngs=r), rngs=r)
        self.gain = nnx.Param(jnp.ones(4))


class Model(nnx.Module):
    def __init__(self, layers, head=True):
        self.layers = layers
        self.head = nnx.Linear(4, 2, rngs=rngs()) if head else None


def stack(make, count=4, axis=0):
    keys = jax.random.split(jax.random.key(0), count)
    return nnx.vmap(lambda key: make(nnx.Rngs(key)), out_axes=axis)(keys)


def unrolled(make, count=4):
    return nnx.List([make(rngs()) for _ in range(count)])


def ready(make, recipe=RECIPE, seed=0, **options):
    return initium.initialize(nnx.eval_shape(make), recipe, seed=seed, **options)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_stack_equals_the_unrolled_model(axis):
    scanned = ready(lambda: Model(stack(Block, axis=axis)), rules=RULES)
    listed = ready(lambda: Model(unrolled(Block)), rules=RULES)
    testing.assert_same_weights(scanned, listed)
    for array in (lambda x: x.fc.kernel, lambda x: x.gain, lambda x: x.normed.scales["kernel",]):
        third = jnp.take(array(scanned.layers)[...], 3, axis)
        np.testing.assert_allclose(third, array(listed.layers[3])[...], rtol=1e-6)


def test_the_stack_is_found_among_its_holders():
    def fc(r):
        return nnx.Linear(2, 3, use_bias=False, rngs=r)

    def nested():
        return Model(stack(lambda r: Model(stack(fc, 1)), 5))

    assert names(Model(stack(fc, 1), head=False)) == ["layers.0.weight"]
    assert names(stack(fc, 1), prefix="layers") == ["layers.0.weight"]
    assert "layers.4.layers.0.weight" in names(nnx.eval_shape(nested))
    deep = nnx.eval_shape(lambda: Model(Model(stack(Block), head=False)))
    assert "layers.layers.3.fc.weight" in names(deep, rules=RULES)


def test_an_axis_that_cannot_be_told_is_an_error():
    cube = nnx.eval_shape(lambda: Model(stack(lambda r: nnx.Linear(4, 4, rngs=r))))
    with pytest.raises(ValueError, match=r"shape \(4, 4, 4\) does not tell along which axis"):
        initium.initialize(cube, "flax", seed=0)
    wide = nnx.eval_shape(lambda: Model(stack(lambda r: nnx.Linear(4, 6, rngs=r), axis=1)))
    assert fans(wide)["layers.3.weight"] == (4, 6)  # its bias tells


class Sharded(nnx.Module):
    def __init__(self, annotated=True):
        r, metadata = rngs(), {"out_sharding": ("x", "wide"), "sharding_rules": [("wide", "y")]}
        self.fc = nnx.Linear(8, 12, kernel_metadata=metadata if annotated else {}, rngs=r)
        self.cell = nnx.GRUCell(4, 4, kernel_metadata=metadata if annotated else {}, rngs=r)
        self.norm = nnx.BatchNorm(12, rngs=r)
        self.drop, self.other = nnx.Dropout(0.5, rngs=r), nnx.Dropout(0.5, rngs=r)


def plain():
    return Sharded(annotated=False)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("build", [lambda make: make(), nnx.eval_shape], ids=["real", "abstract"])
def test_partitioning_metadata_is_followed(kind, build):
    with jax.set_mesh(mesh(kind)):
        model = initium.initialize(build(Sharded), RECIPE, seed=0)
        initium.initialize(model, RECIPE, seed=0, only="cell.input.z.weight")
        assert model.drop(data(2, 4)).shape == (2, 4)
    assert shard_shape(model.fc.kernel[...]) == (4, 6)
    assert shard_shape(model.cell.dense_i.kernel[...]) == (2, 6)
    testing.assert_same_weights(model, ready(plain))


def test_an_abstract_mesh_needs_devices():
    with jax.set_mesh(mesh()):
        model = nnx.eval_shape(Sharded)
    with pytest.raises(ValueError, match=r"names no devices\. Enter a mesh"):
        initium.initialize(model, "flax", seed=0)
    initium.initialize(model, "flax", seed=0, device=mesh())
    assert shard_shape(model.fc.kernel[...]) == (4, 6)
    assert len(model.fc.bias[...].devices()) == len(model.drop.rngs.key[...].devices()) == 4


def test_device_and_dtype_apply_to_abstract_arrays():
    device = jax.devices()[2]
    model = ready(plain, device=device, dtype="bfloat16")
    assert {leaf.device for leaf in jax.tree.leaves(model)} == {device}
    assert (model.fc.kernel.dtype, model.norm.mean.dtype) == (jnp.bfloat16, jnp.float32)
    with pytest.raises(ValueError, match="device= applies to abstract arrays only"):
        initium.initialize(model, "flax", seed=0, device="cpu:1")
    with jax.set_mesh(mesh()):
        model = ready(plain, device=P(None, "y"))
    assert (shard_shape(model.fc.kernel[...]), shard_shape(model.fc.bias[...])) == ((8, 6), (12,))
    with pytest.raises(ValueError, match=r'"bias" of shape \(3,\) cannot be placed'):
        ready(lambda: nnx.Linear(2, 3, rngs=rngs()), device=NamedSharding(mesh(), P("x")))


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_abstract_random_state_follows_the_seed_and_its_name(impl):
    def make():
        r = nnx.Rngs(jax.random.key(0, impl=impl))
        return nnx.Sequential(nnx.Dropout(0.5, rngs=r), nnx.Dropout(0.5, rngs=r))

    def masks(seed, **options):
        model = ready(make, seed=seed, **options)
        return [tuple(drop(jnp.ones(64)).tolist()) for drop in model.layers]

    assert masks(0) == masks(0) != masks(0, prefix="other")
    assert len({*masks(0), *masks(1), *masks(jax.random.key(0)), *masks(None)}) == 8


def test_an_abstract_cache_is_zero_and_other_state_needs_a_rule():
    def make():
        attention = nnx.MultiHeadAttention(2, 4, decode=True, rngs=rngs())
        attention.init_cache((1, 3, 4))
        attention.seen = nnx.Variable(jnp.ones(2))
        return attention

    with pytest.raises(ValueError, match='"seen" has no values to keep'):
        ready(make)
    attention = ready(make, rules={"seen": initium.ones()})
    assert not np.any(attention.cached_key[...])
    assert attention.cache_index[...] == 0


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("build", [lambda make: make(), nnx.eval_shape], ids=["real", "abstract"])
def test_under_jit_each_device_computes_only_its_shard(kind, build):
    def make(key):
        return initium.initialize(build(Sharded), "torch", seed=key)

    key = jax.random.key(5)
    with jax.set_mesh(mesh(kind)):
        compiled = jax.jit(make).lower(key).compile()
        model = compiled(key)
    assert_no_collective(compiled)
    assert "f32[8,12]" not in compiled.as_text()
    assert shard_shape(model.fc.kernel[...]) == (4, 6)
    testing.assert_same_weights(model, ready(plain, "torch", key))


def test_processes_share_a_model_and_need_a_common_seed():
    world = worlds.run("models.nnx_process_cases", "shards", 2, engine="jax")
    fc, drop = ready(nnx_process_cases.model, "flax", jax.random.key(0)).layers
    np.testing.assert_array_equal(
        np.vstack([x for shards, _ in world for x in shards]), fc.kernel[...]
    )
    assert [key for _, key in world] == [jax.random.key_data(drop.rngs.key[...]).tolist()] * 2
