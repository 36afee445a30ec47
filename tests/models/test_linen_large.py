"""Flax linen: scanned, traced and sharded models."""

import contextlib

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import initium
from models.jax_layers import (
    KEY,
    RECIPE,
    assert_equal_trees,
    assert_no_collective,
    data,
    mesh,
    names,
    shard_shape,
    stacked,
)

X = data(2, 4)
SPLIT = {"split_rngs": {"params": True}}


def made(module, inputs=X, recipe=RECIPE, seed=0, **options):
    return initium.initialized(module, recipe, inputs=inputs, seed=seed, **options)


class Block(nn.Module):
    """Every axis has the length of the stack, so no shape tells which is which."""

    @nn.compact
    def __call__(self, x, _=None):
        self.variable("state", "steps", jnp.arange, 4)
        return nn.BatchNorm(True, name="norm")(nn.Dense(4)(x)), None


class Unrolled(nn.Module):
    def setup(self):
        self.layers = [Block() for _ in range(4)]

    def __call__(self, x):
        return [layer(x) for layer in self.layers]


def scan(target, axis=0):
    return nn.scan(target, variable_axes={True: axis}, length=4, **SPLIT)


def vmap(target, axis):
    return nn.vmap(target, variable_axes={True: axis}, in_axes=None, axis_size=4, **SPLIT)


STACKS = {
    "scan": (0, lambda x: scan(Block)(name="layers")(x, None)),
    "second axis": (1, lambda x: scan(nn.remat(Block), 1)(name="layers")(x, None)),
    "jit": (0, lambda x: scan(nn.jit(Block))(name="layers")(x, None)),
    "function": (0, lambda x: scan(lambda block, x, _: block(x))(Block(name="layers"), x, None)),
    "vmap": (-1, lambda x: vmap(Block, -1)(name="layers")(x)),
}


def holding(body):
    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            return body(x)

    return Model()


@pytest.mark.parametrize(("axis", "body"), STACKS.values(), ids=STACKS)
def test_a_stack_equals_the_unrolled_model(axis, body):
    expected = {
        collection: {"layers": stacked([held[f"layers_{at}"] for at in range(4)], axis)}
        for collection, held in made(Unrolled()).items()
    }
    assert_equal_trees(made(holding(body)), expected)


def test_nested_stacks():
    def stage(outer, inner):
        class Stage(nn.Module):
            @nn.compact
            def __call__(self, x, _):
                return scan(Block, inner)(name="layers")(x, None)

        return holding(lambda x: scan(Stage, outer)(name="stages")(x, None))

    kernel = made(stage(1, 1))["params"]["stages"]["layers"]["Dense_0"]["kernel"]
    block = made(Block(), prefix="stages.2.layers.3")
    assert_equal_trees(kernel[:, 2, 3], block["params"]["Dense_0"]["kernel"])
    with pytest.raises(ValueError, match="inner axis comes before the outer"):
        made(stage(1, 0))
    assert "3.norm.weight" in names(scan(Block)(), inputs=(X, None))
    grid = holding(lambda x: nn.remat_scan(nn.Dense, (2, 3))(4, name="grid")(x))
    assert names(grid, inputs=X)[-1] == "grid.1.2.weight"


def test_only_writes_one_slice():
    module = holding(STACKS["scan"][1])
    old, new = made(module), made(module, seed=1)
    mixed = made(module, seed=1, variables=old, only="layers.3")
    assert_equal_trees(mixed, jax.tree.map(lambda a, b: np.concatenate([a[:3], b[3:]]), old, new))


def partitioned(box=nn.with_partitioning, axes=("x", "y"), **options):
    init = box(nn.initializers.zeros, axes, **options)
    return nn.Sequential([nn.Dense(12, kernel_init=init), nn.LayerNorm()])


def kernel(variables):
    return variables["params"]["layers_0"]["kernel"].value


@pytest.mark.parametrize("way", ["current", "own", "device", "logical"])
def test_boxes_are_kept_and_followed(way):
    module = partitioned(mesh=mesh() if way == "own" else None)
    if way == "logical":
        module = partitioned(nn.with_logical_partitioning, ("embed", "mlp"))
    with (
        jax.set_mesh(mesh()) if way in ("current", "logical") else contextlib.nullcontext(),
        nn.logical_axis_rules([("embed", "x"), ("mlp", "y")]),
    ):
        variables = made(module, device=mesh() if way == "device" else None)
        expected = jax.eval_shape(module.init, KEY, X)
    assert jax.tree.structure(variables) == jax.tree.structure(expected)
    assert shard_shape(kernel(variables)) == (2, 6)
    alone = made(partitioned())
    assert not kernel(alone).committed
    assert_equal_trees(jax.tree.leaves(variables), jax.tree.leaves(alone))


def test_device_and_dtype():
    variables = made(Block(), device="cpu:3", dtype=jnp.bfloat16)
    assert {leaf.device.id for leaf in jax.tree.leaves(variables)} == {3}
    assert {leaf.dtype.name for leaf in jax.tree.leaves(variables["params"])} == {"bfloat16"}
    assert variables["batch_stats"]["norm"]["var"].dtype == jnp.float32


@pytest.mark.parametrize("way", ["boxes", "out_shardings"])
def test_under_jit_each_device_computes_only_its_shard(way):
    def make(key):
        return made(partitioned(), recipe=initium.he_normal(), seed=key)

    if way == "boxes":
        with jax.set_mesh(mesh()):
            compiled = jax.jit(make).lower(KEY).compile()
    else:
        specs = nn.get_partition_spec(jax.eval_shape(make, KEY))
        shardings = jax.tree.map(lambda spec: NamedSharding(mesh(), spec), specs)
        compiled = jax.jit(make, out_shardings=shardings).lower(KEY).compile()
    variables = compiled(KEY)
    assert_no_collective(compiled)
    assert "f32[4,12]" not in compiled.as_text()
    assert kernel(variables).sharding.spec == P("x", "y")
    assert_equal_trees(variables, make(KEY))


def test_constants_and_stacks_under_jit():
    def make(key):
        return made(holding(STACKS["scan"][1]), recipe=initium.he_uniform(), seed=key)

    assert_equal_trees(jax.jit(make)(KEY), make(KEY))


def test_the_trace_is_no_leak():
    with jax.checking_leaks():
        assert set(made(nn.Sequential([nn.Dense(2)]))["params"]) == {"layers_0"}


def test_a_scan_within_a_method_may_carry_state_and_stack_what_it_builds():
    def step(module, x, _):
        module.put_variable("state", "steps", module.get_variable("state", "steps") + 1)
        return nn.Dense(4, use_bias=False, name="fc")(x), None

    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            self.variable("state", "steps", lambda: 0)
            options = {"variable_axes": {"params": 0}, "variable_carry": "state", "length": 2}
            return nn.scan(step, **options, **SPLIT)(self, x, None)

    assert names(Model(), inputs=X) == ["steps", "fc.0.weight", "fc.1.weight"]
    assert made(Model())["state"] == {"steps": 2}
