"""`initium.jax` at work: portable weights, transformations, devices, Flax and Equinox."""

import contextlib
import copy
import pickle
from pathlib import Path

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.nn import initializers as theirs
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import initium
from initium import jax as ours
from routes import assert_same_bits

KEY = jax.random.key(0)
SHAPE = (3, 4, 8)
INITS = [
    ours.zeros,
    ours.constant(np.arange(8.0)),
    ours.uniform(),
    ours.truncated_normal(0.0371),
    ours.he_normal(),
    ours.bridge(initium.identity()),
    ours.delta_orthogonal(),
]


@initium.initializer
def signs(xp, draw, fans):
    return xp.sign(draw.uniform(-1, 1)) * fans.fan_in


def same(actual, expected):
    assert_same_bits(np.asarray(actual), np.asarray(expected))


@contextlib.contextmanager
def events(kind):
    """Collects one entry for each trace or compilation."""
    seen = []

    def listener(event, duration, **details):
        if kind in event:
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


def label(init):
    return repr(init).split(" at 0x")[0]  # the same in every test process


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("mine", "core"),
    [
        (ours.glorot_uniform(), initium.glorot_uniform()),
        (ours.he_normal(), initium.he_normal(truncated=True)),
        (ours.lecun_uniform(), initium.lecun_uniform()),
        (ours.normal(0.02), initium.normal(std=0.02)),
        (ours.uniform(0.1), initium.uniform(low=0, high=0.1)),
        (ours.truncated_normal(0.02), initium.truncated_normal(std=0.02)),
        (ours.orthogonal(2), initium.orthogonal(gain=2)),
        (ours.delta_orthogonal(), initium.delta_orthogonal()),
        (ours.bridge(signs()), signs()),
    ],
    ids=label,
)
def test_key_gives_the_portable_weights(mine, core, dtype):
    w = initium.sample(core, (8, 4, 3, 2), layout="out in ...", seed=4, name="w", dtype=dtype)
    same(mine(ours.key(4, "w"), (3, 2, 4, 8), dtype), w.transpose(2, 3, 1, 0))


def test_glorot_equals_the_torch_drop_in():
    import torch

    from initium import torch as init

    w = init.xavier_uniform_(torch.empty(6, 10), seed=4, name="w")
    same(ours.glorot_uniform()(ours.key(4, "w"), (10, 6)), w.numpy().T)


@pytest.mark.parametrize(
    ("mine", "core", "layout"),
    [
        (ours.normal(1.0, layout="out in"), initium.normal(std=1), "out in"),
        (ours.orthogonal(layout=["out", "in"]), initium.orthogonal(), "out in"),
        (ours.he_uniform(layout="out in"), initium.he_uniform(), "out in"),
        (ours.he_uniform(1, 0), initium.he_uniform(), "out in"),
        (ours.he_uniform(out_axis=0), initium.he_uniform(), "out in"),
        (ours.bridge(signs(), layout="out in"), signs(), "out in"),
        (
            ours.glorot_uniform(layout=initium.Layout("in out", blocks=2)),
            initium.glorot_uniform(),
            initium.Layout("in out", blocks=2),
        ),
    ],
)
def test_layout_and_axes_place_the_values(mine, core, layout):
    expected = initium.sample(core, (6, 10), layout=layout, seed=2**64 - 1, name="é")
    same(mine(ours.key(2**64 - 1, "é"), (6, 10)), expected)


def test_key_ignores_the_default_implementation():
    with jax.default_prng_impl("rbg"):
        key = ours.key(4, "w")
    assert key == ours.key(4, "w") != ours.key(4, "v")


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_every_form_of_a_key_agrees(impl):
    key, init = jax.random.key(1, impl=impl), ours.normal()
    raw = jax.random.key_data(key)
    for form in (raw, np.asarray(raw)):
        same(init(form, SHAPE), init(key, SHAPE))
        same(jax.jit(lambda form=form: init(form, SHAPE))(), init(key, SHAPE))


@pytest.mark.parametrize("init", INITS[:-1], ids=label)  # the backend's tests have the orthogonal
def test_transformations_keep_the_bits(init):
    keys, function = jax.random.split(KEY), lambda key: init(key, SHAPE)
    expected = np.stack([function(key) for key in keys])
    same(jax.jit(init, static_argnums=1)(keys[0], SHAPE), expected[0])
    same(jax.vmap(function)(keys), expected)
    same(jax.lax.map(function, keys), expected)
    assert jax.eval_shape(function, KEY).shape == SHAPE


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "make",
    [
        ours.constant,
        ours.uniform,
        ours.normal,
        ours.truncated_normal,
        ours.orthogonal,
        lambda scale: ours.variance_scaling(scale, "fan_avg", "truncated_normal"),
    ],
)
def test_a_traced_scale(make, dtype):
    with jax.checking_leaks():
        traced = jax.jit(lambda scale: make(scale)(KEY, SHAPE, dtype))(0.3)
    assert traced.dtype == dtype
    expected = np.asarray(make(0.3)(KEY, SHAPE, dtype), float)
    np.testing.assert_allclose(
        np.asarray(traced, float), expected, 2 * float(jnp.finfo(dtype).eps), 1e-6
    )


def test_a_scale_has_a_gradient_and_bounds_may_be_traced():
    slope = jax.grad(lambda std: ours.normal(std)(KEY, (5,)).sum())(0.3)
    assert slope == pytest.approx(ours.normal(1)(KEY, (5,)).sum())
    cut = jax.jit(lambda upper: ours.truncated_normal(1.0, upper=upper)(KEY, (1000,)))(0.5)
    assert 0.4 < cut.max() <= 0.5


@pytest.mark.parametrize(
    "init",
    [*INITS, ours.normal(np.ones(8), jnp.float16, layout="batch out in")],
    ids=label,
)
def test_initializers_are_values(init):
    for clone in (pickle.loads(pickle.dumps(init)), copy.deepcopy(init)):
        assert (clone, hash(clone)) == (init, hash(init))
        same(clone(KEY, SHAPE), init(KEY, SHAPE))


def test_spellings_agree_and_arguments_tell_apart():
    assert ours.normal(1, "float16") == ours.normal(np.float32(1), jnp.float16)
    assert ours.he_normal([0], -1) == ours.variance_scaling(2, "FAN_IN", "truncated_normal", 0)
    distinct = [ours.normal(x) for x in (1, 2, [1, 2], [1, 3], np.ones(99), np.arange(99))]
    distinct += [ours.normal(1, "float16"), ours.normal(1, layout="out in"), ours.uniform(1)]
    assert len(set(distinct)) == len(distinct)
    assert repr(ours.normal(1, jnp.float16)) == "initium.jax.normal(stddev=1.0, dtype='float16')"


def test_an_eager_call_compiles_nothing():
    inits = [*INITS, ours.ones, ours.orthogonal(), ours.normal(-1), ours.he_uniform(dtype=complex)]
    keys = KEY, ours.key(0, "w"), jax.device_put(KEY, jax.devices()[1]), jax.random.PRNGKey(0)
    with events("backend_compile") as compiled:
        for taps, key in enumerate(keys):
            for init in inits:
                assert init(key, (taps, 7, 8)).shape == (taps, 7, 8)
        assert compiled == []
        theirs.normal()(KEY, (13, 7, 8))
    assert compiled


def test_the_result_follows_a_committed_key():
    replicated = NamedSharding(jax.make_mesh((4,), ("x",), (AxisType.Auto,)), P())
    for place in (None, jax.devices()[2], replicated):
        for key in (KEY, jax.random.PRNGKey(0)):
            key = jax.device_put(key, place)
            mine, builtin = (module.normal()(key, (4,)) for module in (ours, theirs))
            assert (mine.devices(), mine.committed) == (builtin.devices(), builtin.committed)
            same(mine, ours.normal()(KEY, (4,)))


@pytest.mark.parametrize(
    "init",
    [ours.ones, ours.he_normal(), ours.normal(np.arange(8.0))],
    ids=label,
)
def test_out_sharding(init):
    mesh, spec = jax.make_mesh((4,), ("x",), (AxisType.Explicit,)), P(None, None, "x")
    with jax.set_mesh(mesh):
        expected = theirs.zeros(KEY, SHAPE, out_sharding=spec).sharding
        arrays = [init(KEY, SHAPE, out_sharding=spec)]
        arrays += [jax.jit(lambda key: init(key, SHAPE, None, spec))(KEY)]
    arrays += [init(KEY, SHAPE, out_sharding=NamedSharding(mesh, spec))]
    for array in arrays:
        assert array.sharding == expected
        same(array, init(KEY, SHAPE))


def test_linen_layers_differ_and_jit_changes_nothing():
    class Block(nn.Module):
        @nn.compact
        def __call__(self, x, _):
            attention = nn.MultiHeadDotProductAttention(2, kernel_init=ours.lecun_normal())
            return attention(x), None

    model = nn.scan(Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=2)()
    x = jnp.ones((3, 8))
    eager, jitted = model.init(KEY, x, None), jax.jit(model.init)(KEY, x, None)
    jax.tree.map(same, eager, jitted)
    kernels = [leaf for leaf in jax.tree.leaves(eager) if leaf.any()]
    assert len({np.asarray(layer).tobytes() for kernel in kernels for layer in kernel}) == 8


def dense_stack(initializers, depth):
    options = {"kernel_init": initializers.lecun_normal(), "bias_init": initializers.zeros}
    return nn.Sequential([nn.Dense(8, **options) for _ in range(depth)])


def test_linen_traces_the_kernel_once():
    """Linen calls every initializer again, under `eval_shape`, on each un-jitted `apply`."""
    model, x = dense_stack(ours, 3), jnp.ones((1, 8))
    parameters = model.init(KEY, x)
    model.apply(parameters, x)
    with events("jaxpr_trace") as traced, events("backend_compile") as compiled:
        model.apply(parameters, x)
    assert (set(traced), compiled) == ({"<lambda>"}, [])


def test_a_jitted_init_is_no_larger_than_the_builtin():
    def size(initializers):
        lowered = jax.jit(dense_stack(initializers, 6).init).lower(KEY, jnp.ones((1, 8)))
        return lowered.compile().as_text().count(" fusion(")

    assert size(ours) <= size(theirs)


def test_nnx_builds_stacks_and_shards():
    def build(rngs, **options):
        init = nnx.with_partitioning(ours.he_normal(), **options) if options else ours.he_normal()
        return nnx.Linear(4, 8, kernel_init=init, bias_init=ours.ones, rngs=rngs)

    layer = build(nnx.Rngs(0))
    same(layer.kernel[...], ours.he_normal()(nnx.Rngs(0).params(), (4, 8)))
    assert nnx.eval_shape(lambda: build(nnx.Rngs(0))).kernel.shape == (4, 8)
    stacked = nnx.vmap(lambda key: build(nnx.Rngs(key)))(jax.random.split(KEY)).kernel[...]
    assert (stacked[0] != stacked[1]).all()
    for kind in (AxisType.Auto, AxisType.Explicit):
        with jax.set_mesh(jax.make_mesh((4,), ("x",), (kind,))):
            kernel = build(nnx.Rngs(0), sharding=(None, "x")).kernel[...]
        assert kernel.sharding.spec == P(None, "x")
        same(kernel, layer.kernel[...])


def test_equinox_keeps_an_initializer_as_a_static_field():
    class Layer(eqx.Module):
        weight: jax.Array
        init: ours.Initializer = eqx.field(static=True)

    def build(key):
        init = ours.he_normal(layout="out in")
        return Layer(init(key, (8, 4)), init)

    eager, jitted = build(KEY), eqx.filter_jit(build)(KEY)
    assert jax.tree.structure(eager) == jax.tree.structure(jitted)
    same(jitted.weight, eager.weight)
    assert eqx.filter_eval_shape(build, KEY).weight.shape == (8, 4)


def test_the_example_trains_with_either_import():
    source = (Path(__file__).parents[2] / "examples" / "flax_dropin.py").read_text()
    line = "from initium import jax as initializers"
    assert source.count(line) == 1
    for text in (source, source.replace(line, "from jax.nn import initializers")):
        namespace = {"__name__": __name__}
        exec(text, namespace)
        losses = namespace["train"]()
        assert losses[-1] < losses[0] / 2


def test_constants_take_the_symbolic_batch_of_an_export():
    def carries(x):
        inits = ours.zeros_init(), ours.ones, ours.constant(np.arange(3))
        return [nn.GRUCell(3, carry_init=f).initialize_carry(KEY, x.shape) for f in inits]

    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 5"), jnp.float32)
    got = jax.export.export(jax.jit(carries))(batch).call(jnp.ones((2, 5)))
    assert [x.tolist() for x in got] == [[row] * 2 for row in ([0, 0, 0], [1, 1, 1], [0, 1, 2])]
    with pytest.raises(TypeError, match="shape must be an integer"):
        jax.export.export(jax.jit(lambda x: ours.normal()(KEY, x.shape)))(batch)


def test_an_initializer_has_the_name_of_jaxs():
    assert ours.he_normal().__name__ == theirs.he_normal().__name__
