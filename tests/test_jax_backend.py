"""`sample(backend="jax")`: keys, traces, devices and shardings. NumPy's draw is the oracle."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, SingleDeviceSharding
from jax.sharding import PartitionSpec as P

import _initium_backends as backends
import initium
from _initium_backends.jax import BACKEND, Jax, _adopt_uncommitted, _key_words
from initium._spec.dtypes import DTYPES
from routes import WIDE, assert_same_bits

SHAPE = (16, 8)
ONES = np.ones(SHAPE, "float32")
NORMAL = initium.normal(std=0.0371, mean=0.0113)
ORTHOGONAL = initium.orthogonal()
INITS = [NORMAL, ORTHOGONAL]
ELEMENTWISE = [
    NORMAL,
    initium.glorot_uniform(),
    initium.sparse(sparsity=0.5),
    initium.identity(),
    initium.ones(),
]
COLLECTIVE = re.compile("all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter")


def draw(init, key, shape=SHAPE, backend="jax", **options):
    return initium.sample(init, shape, layout="in out", seed=key, backend=backend, **options)


def check(actual, init, key, shape=SHAPE, **options):
    assert isinstance(actual, jax.Array)
    assert_same_bits(np.asarray(actual), draw(init, key, shape, "numpy", **options))


def grid(kind):
    return jax.make_mesh((2, 2), ("x", "y"), (kind, kind))


class NoFloat64(Jax):
    """The backend as it behaves on a TPU."""

    def on_host(self, device):
        return False

    def has_float64(self, device):
        return False


MAPS = {
    "jit": lambda f, keys: [jax.jit(f)(key) for key in keys],
    "vmap": lambda f, keys: jax.vmap(f)(keys),
    "vmap-of-jit": lambda f, keys: jax.vmap(jax.jit(f))(keys),
    "scan": lambda f, keys: jax.lax.scan(lambda _, key: (None, f(key)), None, keys)[1],
    "vmap-of-scan": lambda f, keys: jax.vmap(lambda row: jax.lax.map(f, row))(keys[None])[0],
    "grad": lambda f, keys: [jax.grad(lambda x, k: (x * f(k)).sum())(ONES, k) for k in keys],
}


@pytest.mark.parametrize("init", INITS, ids=repr)
@pytest.mark.parametrize("transform", MAPS)
def test_traced_keys_give_the_eager_bits(transform, init):
    keys = jax.random.split(jax.random.key(1))
    first, second = MAPS[transform](lambda key: draw(init, key), keys)
    check(first, init, keys[0])
    check(second, init, keys[1])
    assert (first != second).any()
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg", "unsafe_rbg"])
def test_typed_and_raw_keys_agree(impl):
    key = jax.random.key(3, impl=impl)
    raw = jax.random.key_data(key)
    for seed in (key, raw):
        check(draw(NORMAL, seed), NORMAL, key)
        check(jax.jit(lambda seed: draw(NORMAL, seed))(seed), NORMAL, key)
    for word in range(len(raw)):
        assert (draw(NORMAL, raw.at[word].add(1)) != draw(NORMAL, raw)).all()


def test_a_batch_of_keys_is_refused():
    with pytest.raises(TypeError, match=r"single JAX key.*vmap"):
        draw(NORMAL, jax.random.split(jax.random.key(0)))


def test_a_traced_key_cannot_seed_another_backend():
    with pytest.raises(TypeError, match='backend must be "jax"'):
        jax.jit(lambda key: draw(NORMAL, key, backend="numpy"))(jax.random.key(0))


@pytest.mark.parametrize("transform", ["jit", "vmap", "scan"])
def test_a_trace_needs_a_seed(transform):
    with pytest.raises(ValueError, match="seed is required inside a trace"):
        MAPS[transform](lambda _: draw(NORMAL, None), jnp.arange(2))


def test_the_private_trace_state_api_is_where_it_was():
    seen = [BACKEND.tracing()]
    for transform in (jax.jit, jax.vmap, lambda f: lambda x: jax.eval_shape(f, x)):
        transform(lambda _: seen.append(BACKEND.tracing()))(jnp.ones(1))
    assert [*seen, BACKEND.tracing()] == [False, True, True, True, False]


def test_the_private_shortcuts_equal_the_public_calls():
    for impl in ("threefry2x32", "rbg"):
        key = jax.random.key(3, impl=impl)
        np.testing.assert_array_equal(_key_words(key), jax.random.key_data(key))
    for default in (None, "cpu", jax.devices()[1]):
        with jax.default_device(default):
            mine, public = _adopt_uncommitted(ONES), jax.device_put(ONES)
        assert (jax.typeof(mine), mine.sharding) == (jax.typeof(public), public.sharding)
        assert (mine.committed, mine.tolist()) == (public.committed, public.tolist())


@pytest.mark.parametrize("spell", [lambda d: d, lambda d: " CPU:2", SingleDeviceSharding])
def test_a_device_commits_the_result(spell):
    device, key = jax.devices()[2], jax.random.key(0)
    for run in (lambda f: f, jax.jit):
        array = run(lambda key: draw(NORMAL, key, device=spell(device)))(key)
        assert array.devices() == {device}
        check(array, NORMAL, key)


def test_no_device_follows_the_default():
    key = jax.random.key(0)
    with jax.default_device(jax.devices()[3]):
        array = draw(NORMAL, key)
    assert (array.devices(), array.committed) == ({jax.devices()[3]}, False)
    with jax.set_mesh(grid(AxisType.Explicit)):
        assert draw(NORMAL, key).sharding.is_equivalent_to(jnp.zeros(SHAPE).sharding, 2)


@pytest.mark.parametrize("device", ["cpu:4", "cpu:-1", "abacus", 1.5])
def test_an_unknown_device_is_named(device):
    with pytest.raises(ValueError, match=re.escape(f"device {device!r} is not available")):
        draw(NORMAL, jax.random.key(0), device=device)


@pytest.mark.parametrize("init", [*ELEMENTWISE, ORTHOGONAL], ids=repr)
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_each_device_computes_its_shard_alone(kind, init):
    key, sharding = jax.random.key(5), NamedSharding(grid(kind), P("x", "y"))
    array = draw(init, key, device=sharding)
    assert array.sharding == sharding
    check(array, init, key)
    program = jax.jit(lambda key: draw(init, key, device=sharding)).lower(key).compile()
    assert not COLLECTIVE.search(program.as_text())
    assert program.output_shardings.is_equivalent_to(sharding, 2)
    check(program(key), init, key)


@pytest.mark.parametrize(
    ("init", "backend"),
    [(NORMAL, "jax"), (ORTHOGONAL, NoFloat64(BACKEND.xp))],
    ids=["fused", "from-host"],
)
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_the_current_mesh_completes_a_sharding(kind, init, backend):
    key, mesh, spec = jax.random.key(5), grid(kind), P(None, ("x", "y"))
    for device in (spec, NamedSharding(mesh.abstract_mesh, spec), NamedSharding(mesh, spec)):
        for run in (lambda f: f, jax.jit):
            with jax.set_mesh(mesh):
                array = run(lambda key, to=device: draw(init, key, SHAPE, backend, device=to))(key)
            assert array.sharding == NamedSharding(mesh, spec)
            check(array, init, key)


@pytest.mark.parametrize("init", INITS, ids=repr)
def test_sharded_and_mapped_keys(init):
    mesh, keys = grid(AxisType.Explicit), jax.random.split(jax.random.key(2), 2)
    with jax.set_mesh(mesh):
        stacked = jax.vmap(lambda key: draw(init, key, device=P("y")))(keys)
        own = jax.shard_map(lambda keys: draw(init, keys[0])[None], out_specs=P("x"))
        per_device = jax.jit(own)(jax.device_put(keys, P("x")))
    assert stacked.sharding.is_equivalent_to(NamedSharding(mesh, P(None, "y")), 3)
    for array in (stacked, per_device):
        assert_same_bits(np.asarray(array)[1], draw(init, keys[1], backend="numpy"))


def test_a_spec_needs_a_mesh():
    with pytest.raises(ValueError, match=r"jax\.set_mesh"):
        draw(NORMAL, jax.random.key(0), device=P("x"))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_an_empty_weight_is_sharded_too(kind):
    sharding = NamedSharding(grid(kind), P(None, "y"))
    for run in (lambda f: f, jax.jit):
        array = run(lambda key: draw(NORMAL, key, (0, 8), device=sharding))(jax.random.key(0))
        assert (array.shape, array.devices()) == ((0, 8), set(jax.devices()))


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_host_buffer_is_adopted_without_a_copy(dtype):
    class Watched(Jax):
        def adopt(self, buffer, device):
            self.address = buffer.ctypes.data
            return super().adopt(buffer, device)

    backend = Watched(BACKEND.xp)
    with jax.enable_x64(dtype in WIDE):
        array = draw(initium.ones(), None, (33, 7), backend, dtype=dtype)
    assert (array.dtype.name, array.unsafe_buffer_pointer()) == (dtype, backend.address)


def test_an_adopted_array_can_be_donated():
    key = jax.random.key(0)
    for device in (None, NamedSharding(grid(AxisType.Auto), P())):
        doubled = jax.jit(lambda x: x * 2, donate_argnums=0)(draw(NORMAL, key, device=device))
        for shard in doubled.addressable_shards:
            check(shard.data / 2, NORMAL, key)


def test_float64_must_be_switched_on():
    with pytest.raises(ValueError, match="jax_enable_x64"):
        draw(NORMAL, jax.random.key(0), dtype="float64")


@pytest.mark.parametrize("init", ELEMENTWISE, ids=repr)
def test_a_large_program_holds_no_constants_or_temporaries(init):
    side = 4096
    lowered = jax.jit(lambda key: draw(init, key, (side, side))).lower(jax.random.key(0))
    small = jax.jit(lambda key: draw(init, key)).lower(jax.random.key(0))
    assert len(lowered.as_text()) < 1.2 * len(small.as_text())
    assert lowered.compile().memory_analysis().temp_size_in_bytes < side * side / 4


@pytest.mark.parametrize("transform", ["eager", "jit", "vmap-of-jit", "scan"])
def test_without_float64_the_matrix_comes_from_the_host(transform):
    def function(key):
        return draw(ORTHOGONAL, key, backend=NoFloat64(BACKEND.xp), dtype="bfloat16")

    keys = jax.random.split(jax.random.key(7))
    arrays = MAPS.get(transform, map)(function, keys)
    for array, key in zip(arrays, keys, strict=True):
        check(array, ORTHOGONAL, key, dtype="bfloat16")
    assert "f64" not in str(jax.make_jaxpr(function)(keys[0]))


def test_strict_promotion_does_not_reach_the_kernel():
    key = jax.random.key(0)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        array = jax.jit(lambda key: draw(NORMAL, key))(key)
    check(array, NORMAL, key)


def test_an_array_cannot_be_filled():
    assert backends.owner(jnp.zeros(2)) is BACKEND
    with pytest.raises(TypeError, match="immutable"):
        initium.fill(jnp.zeros(2), initium.ones())
