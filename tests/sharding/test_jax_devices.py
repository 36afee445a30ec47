"""Shardings over the four CPU devices of one process: bits, memory, and no collectives."""

import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import initium
from _initium_backends.jax import BACKEND, Jax
from initium import jax as initializers
from routes import assert_same_bits

NAMED = {"layout": "in out", "seed": 3, "name": "w"}
HE, KEY, LARGE = initium.he_normal(), jax.random.key(0), (1024, 2048)
COLLECTIVE = re.compile("all-(gather|reduce|to-all)|collective-|reduce-scatter")


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def mesh(request):
    return jax.make_mesh((2, 2), ("x", "y"), (request.param,) * 2)


class HostOnly(Jax):
    """Notes the buffers that it makes, and has no XLA route."""

    run = None

    def allocate(self, shape, dtype):
        vars(self).setdefault("shapes", []).append(shape)
        return super().allocate(shape, dtype)


def run_within_shards(function):
    """The result, from a program in which a device needs about a quarter of `LARGE`."""
    program = function.lower(KEY).compile()
    memory = program.memory_analysis()
    assert not COLLECTIVE.search(program.as_text())
    assert memory.output_size_in_bytes + memory.temp_size_in_bytes < 1.1 * np.prod(LARGE)
    return program(KEY)


@pytest.mark.parametrize(
    ("spec", "shapes"),
    [
        (P("x", "y"), [(4, 6)] * 4),
        (P(None, ("y", "x")), [(8, 3)] * 4),
        (P("y"), [(4, 12)] * 2),
        (P(), [(8, 12)]),
    ],
    ids=str,
)
def test_an_eager_draw_makes_each_distinct_shard_once_on_the_host(mesh, spec, shapes):
    backend, sharding = HostOnly(BACKEND.xp), NamedSharding(mesh, spec)
    array = initium.sample(HE, (8, 12), backend=backend, device=sharding, **NAMED)
    assert (array.sharding, backend.shapes) == (sharding, shapes)
    doubled = jax.jit(lambda x: x * 2, donate_argnums=0)(array)
    for shard in doubled.addressable_shards:
        expected = 2 * initium.sample(HE, (8, 12), **NAMED)[shard.index]
        assert_same_bits(np.asarray(shard.data), expected)


@pytest.mark.parametrize(
    "init", [HE, initium.orthogonal(), initium.identity(), initium.constant(np.arange(8))], ids=repr
)
def test_a_region_is_sharded_by_its_own_shape(init):
    order = np.array(jax.devices())[[2, 0, 3, 1]]
    sharding = NamedSharding(Mesh(order, "x"), P("x"), memory_kind="pinned_host")
    options = {**NAMED, "layout": "batch in out", "region": np.s_[1, 1::2], "dtype": "bfloat16"}
    array = initium.sample(init, (3, 16, 8), backend="jax", device=sharding, **options)
    assert array.sharding == sharding
    assert_same_bits(np.asarray(array), initium.sample(init, (3, 16, 8), **options))


def test_an_uneven_split_is_refused(mesh):
    with pytest.raises(ValueError, match="divi"):
        initium.sample(HE, (5, 4), backend="jax", device=NamedSharding(mesh, P("x")), **NAMED)


@pytest.mark.parametrize("how", ["out_shardings", "out_sharding"])
@pytest.mark.parametrize(
    "init",
    [
        initializers.he_normal(),
        initializers.uniform(np.linspace(1, 2, LARGE[1])),
        initializers.bridge(initium.sparse(sparsity=0.5)),
        initializers.he_uniform(layout=initium.Layout("in out", blocks=(1024, 512, 512))),
    ],
    ids=["he", "array-scale", "sparse", "blocks"],
)
def test_under_jit_a_device_holds_only_its_shard(mesh, init, how):
    sharding = NamedSharding(mesh, P("x", "y"))
    if how == "out_shardings":
        function = jax.jit(lambda key: init(key, LARGE), out_shardings=sharding)
    else:
        function = jax.jit(lambda key: init(key, LARGE, out_sharding=sharding))
    array = run_within_shards(function)
    assert array.sharding.is_equivalent_to(sharding, 2)
    assert_same_bits(np.asarray(array), np.asarray(init(KEY, LARGE)))


def test_linen_keeps_the_partitioning(mesh):
    init = nn.with_partitioning(initializers.he_normal(), ("x", "y"))
    layer = nn.Dense(LARGE[1], use_bias=False, kernel_init=init)

    def build(key):
        return layer.init(key, jnp.ones((1, LARGE[0])))

    shardings = nn.get_sharding(jax.eval_shape(build, KEY), mesh)
    box = run_within_shards(jax.jit(build, out_shardings=shardings))["params"]["kernel"]
    assert (box.names, box.value.sharding.spec) == (("x", "y"), P("x", "y"))
    assert_same_bits(np.asarray(box.value), np.asarray(build(KEY)["params"]["kernel"].value))


def test_nnx_keeps_the_partitioning(mesh):
    def kernel(key, init):
        return nnx.Linear(*LARGE, kernel_init=init, rngs=nnx.Rngs(key)).kernel[...]

    init = initializers.he_normal()
    with jax.set_mesh(mesh):
        partitioned = nnx.with_partitioning(init, ("x", "y"))
        array = run_within_shards(jax.jit(lambda key: kernel(key, partitioned)))
    assert array.sharding.spec == P("x", "y")
    assert_same_bits(np.asarray(array), np.asarray(kernel(KEY, init)))


def test_a_sharded_variable_is_filled_whole_or_in_part(mesh):
    sharding = NamedSharding(mesh, P("x", "y"))
    variable = nnx.Param(jax.device_put(np.ones((8, 12), np.float32), sharding))
    expected = np.empty((8, 12), np.float32)
    for target in variable, expected:
        initium.fill(target, HE, **NAMED)
        initium.fill(target, initium.zeros(), region=5)
        initium.fill(target, initium.uniform(bound=1), region=np.s_[:3, 7:], **NAMED)
    assert variable.get_value().sharding == sharding
    assert_same_bits(np.asarray(variable.get_value()), expected)
