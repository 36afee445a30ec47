"""Parameter sets, through each framework's real functional operations."""

import math
import pickle
import subprocess
import sys

import array_api_strict
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import torch
from torch.nn import functional

import _initium_backends as backends
import initium
from initium import Layout, Recipe, convert, layers, parameters
from routes import assert_same_bits

BACKENDS = backends.FRAMEWORKS
NOISY_BIASES = {"*.bias": initium.normal(std=0.5)}
MODEL = {
    "features": [
        layers.Conv(4, 6, (3, 2), groups=2),
        layers.ConvTranspose(6, 4, (2, 3), groups=2, stride=2),
        layers.BatchNorm(4, statistics=True),
    ],
    "embed": layers.Embedding(5, 5),
    "block": {"attn": layers.Attention(4, 2, kv_heads=1), "norm": layers.LayerNorm((2, 4))},
    "lstm": layers.LSTM(3, 2),
    "gru": layers.GRU(3, 2, recurrent_bias=True),
    "group": layers.GroupNorm(4, groups=2),
    "act": layers.PReLU(4),
    "head": layers.Dense(4, 4),
}


def host(array):
    return backends.owner(array).to_numpy(array)


def flat(params):
    leaves = jax.tree.leaves_with_path(params)
    return {jax.tree_util.keystr(path, simple=True, separator="."): host(x) for path, x in leaves}


def assert_same_sets(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert type(a) is type(b)
        assert_same_bits(host(a), host(b))


def one(layer, backend="torch", **options):
    return parameters({"x": layer}, seed=0, backend=backend, **options)["x"]


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def assert_close(actual, expected):
    np.testing.assert_allclose(host(actual), host(expected), atol=1e-5)


def channels_last(rank):
    spatial = "DHW"[-rank:]
    return f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"


# The real operations


@pytest.mark.parametrize("backend", ["numpy", "jax", "tensorflow"])
def test_dense(backend):
    layer, x = layers.Dense(4, 4), noise(2, 4)
    expected = functional.linear(torch.tensor(x), **one(layer, rules=NOISY_BIASES))
    p = one(layer, backend, rules=NOISY_BIASES)
    assert_close(backends.find(backend).from_numpy(x, None) @ p["weight"] + p["bias"], expected)


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("kernel", [(3,), (3, 2), (2, 3, 2)])
def test_convolution(kernel, groups):
    rank, layer = len(kernel), layers.Conv(4, 8, kernel, groups=groups)
    x = noise(2, *[5] * rank, 4)
    t, j, f = (one(layer, name, rules=NOISY_BIASES) for name in ("torch", "jax", "tensorflow"))
    convolve = getattr(functional, f"conv{rank}d")
    expected = convolve(torch.tensor(x).movedim(-1, 1), **t, groups=groups).movedim(1, -1)
    options = {"dimension_numbers": channels_last(rank), "feature_group_count": groups}
    y = jax.lax.conv_general_dilated(x, j["weight"], (1,) * rank, "VALID", **options)
    assert_close(y + j["bias"], expected)
    y = tf.function(tf.nn.convolution, jit_compile=True)(tf.constant(x), f["weight"])
    assert_close(y + f["bias"], expected)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("kernel", [(3,), (3, 2), (2, 3, 4)])
def test_transposed_convolution(kernel, groups):
    rank, layer = len(kernel), layers.ConvTranspose(4, 6, kernel, groups=groups, stride=2)
    x, stride = noise(2, *[3] * rank, 4), (2,) * rank
    t, j, f = (one(layer, name, rules=NOISY_BIASES) for name in ("torch", "jax", "tensorflow"))
    convolve = getattr(functional, f"conv_transpose{rank}d")
    expected = convolve(torch.tensor(x).movedim(-1, 1), **t, stride=2, groups=groups).movedim(1, -1)
    if groups == 1:
        y = jax.lax.conv_transpose(x, j["weight"], stride, "VALID")
    else:
        padding = [(size - 1, size - 1) for size in kernel]
        y = jax.lax.conv_general_dilated(
            x, j["weight"], (1,) * rank, padding, stride, None, channels_last(rank), groups
        )
    assert_close(y + j["bias"], expected)
    shape = (*expected.shape[:-1], 6 // groups)
    pairs = zip(tf.split(x, groups, -1), tf.split(f["weight"], groups, -1), strict=True)
    y = tf.concat([tf.nn.conv_transpose(a, w, shape, 2, "VALID") for a, w in pairs], -1)
    assert_close(y + f["bias"], expected)


def affine(p, x):
    return x @ p["weight"] + p.get("bias", 0)


def test_lstm():
    layer, x, h, c = layers.LSTM(3, 4), noise(2, 3), noise(2, 4), -noise(2, 4)
    t, j = one(layer), one(layer, "jax")
    weights = t["input"]["weight"], t["recurrent"]["weight"], t["input"]["bias"]
    expected, _ = torch.lstm_cell(torch.tensor(x), (torch.tensor(h), torch.tensor(c)), *weights)
    i, f, g, o = jnp.split(affine(j["input"], x) + affine(j["recurrent"], h), 4, -1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    assert_close(jax.nn.sigmoid(o) * jnp.tanh(c), expected)


def test_gru():
    layer, x, h = layers.GRU(3, 4, recurrent_bias=True), noise(2, 3), noise(2, 4)
    t, j = one(layer, rules=NOISY_BIASES), one(layer, "jax", rules=NOISY_BIASES)
    weights = [t[part][kind] for kind in ("weight", "bias") for part in ("input", "recurrent")]
    expected = torch.gru_cell(torch.tensor(x), torch.tensor(h), *weights)
    xr, xz, xn = jnp.split(affine(j["input"], x), 3, -1)
    hr, hz, hn = jnp.split(affine(j["recurrent"], h), 3, -1)
    r, z = jax.nn.sigmoid(xr + hr), jax.nn.sigmoid(xz + hz)
    assert_close((1 - z) * jnp.tanh(xn + r * hn) + z * h, expected)


def test_grouped_query_cross_attention():
    layer = layers.Attention(6, 4, head_size=3, kv_heads=2, context=5)
    sources = {"query": noise(2, 7, 6), "key": noise(2, 3, 5), "value": noise(2, 3, 5)}
    t, j = one(layer, rules=NOISY_BIASES), one(layer, "jax", rules=NOISY_BIASES)
    projected = (functional.linear(torch.tensor(x), **t[part]) for part, x in sources.items())
    heads = (x.unflatten(-1, (-1, 3)).transpose(1, 2) for x in projected)
    y = functional.scaled_dot_product_attention(*heads, enable_gqa=True)
    expected = functional.linear(y.transpose(1, 2).flatten(2), **t["out"])
    heads = (affine(j[part], x).reshape(2, x.shape[1], -1, 3) for part, x in sources.items())
    assert_close(affine(j["out"], jax.nn.dot_product_attention(*heads).reshape(2, 7, 12)), expected)


def test_embedding():
    layer, ids = layers.Embedding(7, 3), np.array([6, 0, 2])
    expected = functional.embedding(torch.tensor(ids), **one(layer))
    assert expected.shape == (3, 3)
    assert_close(one(layer, "jax")["weight"][ids], expected)
    assert_close(tf.nn.embedding_lookup(one(layer, "tensorflow")["weight"], ids), expected)


@pytest.mark.parametrize(
    ("layer", "module", "operation"),
    [
        (layers.BatchNorm(4, statistics=True), torch.nn.BatchNorm1d(4), functional.batch_norm),
        (
            layers.LayerNorm([4, 3]),
            torch.nn.LayerNorm((4, 3)),
            lambda x, **p: functional.layer_norm(x, (4, 3), **p),
        ),
        (
            layers.LayerNorm(3, bias=False),
            torch.nn.RMSNorm(3),
            lambda x, **p: functional.rms_norm(x, (3,), **p),
        ),
        (
            layers.GroupNorm(4, groups=2),
            torch.nn.GroupNorm(2, 4),
            lambda x, **p: functional.group_norm(x, 2, **p),
        ),
        (layers.PReLU(4), torch.nn.PReLU(4), functional.prelu),
        (layers.PReLU(), torch.nn.PReLU(), functional.prelu),
    ],
)
def test_norms_and_prelu_equal_fresh_modules(layer, module, operation):
    x = torch.tensor(noise(2, 4, 3))
    assert_close(operation(x, **one(layer)), module.eval()(x))


# Defaults and names


@pytest.mark.parametrize(
    ("layer", "name", "fan_in", "fan_out"),
    [
        (layers.Dense(200, 100), "weight", 200, 100),
        (layers.Conv(3, 128, (5, 5)), "weight", 75, 3200),
        (layers.Conv(64, 128, (3, 3), groups=4), "weight", 144, 288),
        (layers.ConvTranspose(64, 16, (4, 4), stride=2), "weight", 1024, 256),
        (layers.LSTM(100, 50), "input.weight", 100, 200),
        (layers.GRU(100, 50), "input.weight", 100, 150),
        (layers.Attention(128, 4), "key.weight", 128, 128),
    ],
)
def test_weights_are_glorot_uniform_with_matlab_fans(layer, name, fan_in, fan_out):
    weight, bound = flat(one(layer))[name], math.sqrt(6 / (fan_in + fan_out))
    assert 0.998 * bound < abs(weight).max() <= bound
    assert weight.var() == pytest.approx(bound**2 / 3, rel=0.04)


@pytest.mark.parametrize(("layer", "gates"), [(layers.LSTM(3, 16), 4), (layers.GRU(3, 16), 3)])
def test_recurrent_weights_are_orthogonal_as_a_whole_and_by_gate(layer, gates):
    weight = one(layer)["recurrent"]["weight"]
    assert_close(weight.T @ weight, np.eye(16))
    unit = one(layer, recipe=Recipe("matlab", recurrent=initium.orthogonal()))["recurrent"]
    for gate, unit_gate in zip(weight.chunk(gates), unit["weight"].chunk(gates), strict=True):
        assert_close(gate.T @ gate, np.eye(16) / gates)
        assert_close(unit_gate.T @ unit_gate, np.eye(16))


def test_biases_and_embeddings():
    params = flat(parameters(MODEL, seed=0))
    assert params.pop("lstm.input.bias").tolist() == [0, 0, 1, 1, 0, 0, 0, 0]
    assert not any(array.any() for name, array in params.items() if name.endswith("bias"))
    assert one(layers.Embedding(500, 64))["weight"].std() == pytest.approx(0.01, rel=0.02)


def test_an_override_gets_the_true_fans_of_a_strided_transposed_convolution():
    p = one(layers.ConvTranspose(64, 16, (4, 4), stride=2), recipe=initium.lecun_normal())
    y = functional.conv_transpose2d(torch.tensor(noise(4, 64, 12, 12)), **p, stride=2)
    assert y[..., 2:-2, 2:-2].var() == pytest.approx(1, rel=0.06)


def test_the_names_are_frozen():
    expected = """
        features.0.weight features.0.bias features.1.weight features.1.bias features.2.weight
        features.2.bias features.2.running_mean features.2.running_var embed.weight
        block.attn.query.weight block.attn.query.bias block.attn.key.weight block.attn.key.bias
        block.attn.value.weight block.attn.value.bias block.attn.out.weight block.attn.out.bias
        block.norm.weight block.norm.bias lstm.input.weight lstm.input.bias lstm.recurrent.weight
        gru.input.weight gru.input.bias gru.recurrent.weight gru.recurrent.bias
        group.weight group.bias act.weight head.weight head.bias
    """
    init = initium.normal(std=1)
    params = flat(
        parameters(
            MODEL, rules={"*": init, "gru.rec*": init, "*.running_*": init}, seed=3, backend="torch"
        )
    )
    assert sorted(params) == sorted(expected.split())
    for name, array in params.items():
        layout = {1: "out", 2: "out out" if "norm" in name else "out in"}.get(array.ndim)
        if gates := {"lstm": "ifgo", "gru": "rzn"}.get(name.partition(".")[0]):
            path, _, leaf = name.rpartition(".")
            names = [f"{path}.{gate}.{leaf}" for gate in gates]
        else:
            names = [name] if layout else []
        for part, block in zip(names, np.split(array, len(names) or 1), strict=False):
            alone = initium.sample(init, block.shape, layout=layout, seed=3, name=part)
            assert_same_bits(block, alone)


def test_a_fused_projection_can_equal_the_separate_ones():
    p, layout = one(layers.Attention(8, 2)), Layout("out in", blocks="query key value")
    fused = initium.sample(
        initium.glorot_uniform(), (24, 8), layout=layout, seed=0, name="x.weight"
    )
    assert_same_bits(fused, np.vstack([p[part]["weight"] for part in ("query", "key", "value")]))


def test_a_layer_depends_on_its_name_and_seed_alone():
    head = parameters(MODEL, seed=0)["head"]
    pair = parameters({"other": MODEL["head"], "head": MODEL["head"]}, seed=0)
    assert_same_sets(pair["head"], head)
    assert (pair["other"]["weight"] != head["weight"]).all()
    assert (parameters(MODEL, seed=1)["head"]["weight"] != head["weight"]).all()


def test_a_traced_key_and_a_generator_serve_as_seeds():
    model = [layers.Dense(3, 3), layers.Dense(3, 3), layers.LSTM(2, 2)]

    def make(key):
        return parameters(model, rules={"*.f.bias": initium.ones()}, seed=key, backend="jax")

    assert_same_sets(jax.jit(make)(jax.random.key(1)), make(jax.random.key(1)))
    drawn = make(np.random.default_rng(0))
    assert_same_sets(drawn, make(np.random.default_rng(0)))
    assert (drawn[0]["weight"] != drawn[1]["weight"]).all()


def test_declarations_and_recipes_pickle_and_spellings_agree():
    model, recipe = pickle.loads(pickle.dumps((MODEL, Recipe("MATLAB"))))
    assert model == MODEL
    assert_same_sets(parameters(model, recipe, seed=0), parameters(MODEL, seed=0, dtype=np.float32))
    spelt = layers.ConvTranspose(np.int64(2), 2, [3, 3], stride=[2, 2])
    assert {spelt} == {layers.ConvTranspose(2, 2, (3, 3), stride=2)}


def test_importing_initium_leaves_the_parameter_sets_unloaded():
    code = "import initium, sys; sys.exit('initium._models' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert all(hasattr(initium, name) and name in dir(initium) for name in initium.__all__)


# Recipes


def test_precedence():
    c = initium.constant
    base = Recipe(c(1), bias=c(2), rules={"b.*": c(3), "c.*": c(3)})
    recipe = Recipe(base, dense=c(4), rules={"c.bias": c(5), "d.*": c(5), "d.bias": c(6)})
    model = {name: layers.Dense(1, 1) for name in "abcd"} | {"e": layers.Embedding(1, 1)}
    params = flat(parameters(model, recipe, rules={"d.weight": c(7)}))
    assert [array.item() for array in params.values()] == [2, 4, 3, 3, 5, 3, 6, 7, 1]


def test_a_leading_star_matches_at_the_top_level():
    model = {"pos": layers.Array((2, 3), "out in"), "deep": [{"pos": layers.Array(())}]}
    params = parameters(model, rules={"*.pos": initium.ones()}, backend="torch")
    assert (params["pos"].tolist(), params["deep"][0]["pos"].tolist()) == ([[1] * 3] * 2, 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_rule_reaches_one_gate(backend):
    layer = layers.LSTM(3, 2)
    rules = {"x.input.f.bias": initium.constant(3), "*.recurrent.g.weight": initium.identity()}
    actual = convert({"x": one(layer, backend, rules=rules)}, {"x": layer}, backend="torch")
    expected = one(layer)
    expected["input"]["bias"][2:4] = 3
    expected["recurrent"]["weight"][4:6] = torch.eye(2)
    assert_same_sets(actual["x"], expected)


def test_a_rule_may_depend_on_the_layer():
    rules = {"*": lambda p: initium.constant(1000 * p.fan_in + p.fan_out)}
    params = one(layers.Conv(4, 6, (5,), groups=2), rules=rules)
    assert [array.unique().tolist() for array in params.values()] == [[10015], [10015]]


# convert


@pytest.mark.parametrize("target", BACKENDS)
@pytest.mark.parametrize("source", BACKENDS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_converting_equals_making_it_there(source, target, dtype):
    options = {"seed": 0, "dtype": dtype, "rules": NOISY_BIASES}
    moved = convert(parameters(MODEL, backend=source, **options), MODEL, backend=target)
    assert_same_sets(moved, parameters(MODEL, backend=target, **options))


def test_another_array_api_namespace():
    model = {"fc": layers.Dense(2, 3)}
    params = parameters(model, seed=0, backend=array_api_strict)
    assert_same_sets(convert(params, backend="numpy"), parameters(model, seed=0))


@pytest.mark.parametrize("target", BACKENDS)
@pytest.mark.parametrize(("dtype", "bits"), [("bfloat16", 8), ("float16", 11)])
def test_a_change_of_dtype_rounds_by_way_of_float32(target, dtype, bits):
    half = 2.0**-bits  # of the spacing above 1
    values = np.array([1 + half + 2**-30, 1 + 3 * half, 1 + 1.5 * half, -0.0, np.inf, np.nan])
    for source in ("numpy", "torch", "tensorflow"):
        result = host(convert(convert(values, backend=source), backend=target, dtype=dtype))
        expected = np.array([1, 1 + 4 * half, 1 + 2 * half, -0.0, np.inf, np.nan], dtype)
        assert_same_bits(result, expected)


def test_convert_copies_and_keeps_the_nesting():
    weight = torch.nn.Parameter(torch.ones(2, 3))
    params = {"w": (weight, tf.Variable([1.0])), "step": np.int32(7)}
    result = convert(params, backend="numpy", dtype=torch.float64, rearrange=False)
    assert_same_sets(result, {"w": (np.ones((2, 3)), np.ones(1)), "step": np.array(7, np.int32)})
    convert(weight, backend="numpy", rearrange=False)[...] = 0
    assert weight.all()
    assert [type(x) for x in convert(params)["w"]] == [torch.Tensor, type(tf.ones(1))]


def test_a_jax_array_is_committed_only_if_it_was():
    free = jnp.ones(2)
    got = convert([free, jax.device_put(free, jax.devices()[-1])], dtype="float16")
    assert [array.committed for array in got] == [False, True]
    assert got[1].device == jax.devices()[-1]


def test_devices():
    device = jax.devices("cpu")[1]
    params = parameters({"fc": layers.Dense(2, 3)}, seed=0, backend="jax", device=device)
    assert params["fc"]["weight"].device == device
    assert convert(params, dtype="float16")["fc"]["weight"].device == device
    assert convert(params, device="cpu:2")["fc"]["bias"].device == jax.devices("cpu")[2]


# Bad input

FC = {"fc": layers.Dense(2, 3)}
ZEROS = initium.zeros()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: layers.Dense(0, 2), ValueError, "inputs must be at least 1"),
        (lambda: layers.Dense(2, 2.0), TypeError, "outputs must be an integer"),
        (lambda: layers.Dense(2, 2, bias="no"), TypeError, "bias must be True or False"),
        (lambda: layers.Conv(2, 2, 3), ValueError, r"each spatial axis, as in \(3,\)"),
        (lambda: layers.Conv(4, 6, [3], groups=4), ValueError, "groups=4 .* divide outputs=6"),
        (lambda: layers.ConvTranspose(2, 2, [3], stride=(2, 2)), ValueError, "stride .* not fit"),
        (lambda: layers.GroupNorm(6, groups=4), ValueError, "does not divide channels=6"),
        (lambda: layers.Attention(10, 4), ValueError, "heads=4 does not divide features=10"),
        (lambda: layers.Attention(8, 4, kv_heads=3), ValueError, "does not divide heads=4"),
        (lambda: layers.Attention(8, 4, context=0), ValueError, "context must be at least 1"),
        (lambda: layers.Array((2, 2)), ValueError, "layout is required"),
        (lambda: parameters(FC["fc"]), TypeError, "a dict that names each layer"),
        (lambda: parameters({"a": [torch.nn.ReLU()]}), TypeError, '"a.0" must be a layer'),
        (lambda: parameters({"": FC}), TypeError, "non-empty string"),
        (lambda: parameters({"{block}": FC}), ValueError, "must not hold"),
        (lambda: parameters({"a": FC, "a.fc": FC["fc"]}), ValueError, "share .*a.fc.weight"),
        (
            lambda: parameters({"a": layers.GRU(1, 1), "a.input.z": FC["fc"]}),
            ValueError,
            "share .*a.input.z.weight",
        ),
        (lambda: parameters(FC, "matlib"), ValueError, "recipe must be one of torch"),
        (lambda: parameters(FC, initium.he_normal), TypeError, r"factory: he_normal\(\)"),
        (lambda: parameters(FC, {"*": ZEROS}), TypeError, "Pass patterns as rules="),
        (lambda: parameters(FC, Recipe()), ValueError, '"fc.weight" has no initializer'),
        (lambda: parameters(FC, rules=[ZEROS]), TypeError, "rules must map patterns"),
        (lambda: parameters(FC, rules={"*": initium.zeros}), TypeError, r"factory: zeros\(\)"),
        (lambda: parameters(FC, rules={"*": 0}), TypeError, r'rule "\*" must be an initializer'),
        (lambda: parameters(FC, rules={"*": lambda p: 0}), TypeError, "must return an init"),
        (
            lambda: parameters(FC, rules={"fc.bias": ZEROS, "*": ZEROS}),
            ValueError,
            'override all that rule "fc.bias" matches',
        ),
        (lambda: parameters(FC, dtype="int32"), TypeError, '"fc.weight": .* real numbers'),
        (lambda: parameters(FC, backend="mxnet"), ValueError, "backend must be one of"),
        (lambda: parameters(FC, seed=-1), ValueError, "seed must be at least 0"),
        (lambda: Recipe(kernel=ZEROS), ValueError, "role must be one of dense"),
        (lambda: convert(parameters(FC), backend="torch"), ValueError, "Pass the declarations"),
        (lambda: convert(parameters(FC), "torch"), TypeError, 'pass backend="torch"'),
        (lambda: convert({"w": np.ones(2)}, FC), ValueError, '"w": layers declares no such'),
        (
            lambda: convert({"fc": {"weight": torch.ones(2, 3)}}, FC, backend="jax"),
            ValueError,
            r"has shape \(2, 3\), but layers declares \(3, 2\)",
        ),
        (lambda: convert({"w": "text"}), TypeError, '"w": each entry of params must be'),
        (lambda: convert({"w": np.ones(2)}, backend="jax"), ValueError, "jax_enable_x64"),
        (lambda: convert({"w": np.ones(2)}, dtype="int8"), TypeError, "must be floating-point"),
        (lambda: convert({"w": np.full(2, 1e6)}, dtype="half"), ValueError, '"w": .* not fit'),
        (lambda: convert({"w": np.full(2, 1j)}, dtype="float32"), TypeError, "is complex"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_one_error_lists_every_idle_rule_and_uncovered_array():
    with pytest.raises(ValueError, match="matches no parameter") as caught:
        parameters({**FC, "pos": layers.Array(3)}, rules={"fc.kernel": ZEROS, "fc": ZEROS})
    kernel, layer, uncovered = str(caught.value).splitlines()
    assert '"fc.kernel"' in kernel
    assert '"fc.weight"' in layer
    assert uncovered == '"pos" has no initializer. Add rules={"pos": ...}.'


def test_nothing_is_drawn_before_an_error():
    generator = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r'"fc\.bias": orthogonal needs a matrix'):
        parameters(FC, rules={"*.bias": initium.orthogonal()}, seed=generator)
    assert generator.random() == np.random.default_rng(0).random()
