"""Each layer of Keras: its names and fans, its values and its outputs."""

import keras
import numpy as np
import pytest
import torch
from keras import layers
from scipy import stats
from torch import nn

import initium
from initium import layers as declared
from initium import testing

numpy = keras.ops.convert_to_numpy
BUSY = initium.Recipe("torch", scale=initium.normal(std=1), offset=initium.normal(std=1))


def built(layer, *shapes):
    layer.build(*[(None, *shape) for shape in shapes])
    layer.built = True
    return layer


def with_lora(layer):
    layer.enable_lora(2)
    return layer


def affine(fan_in, fan_out, name=""):
    return {f"{name}weight": (fan_in, fan_out), f"{name}bias": None}


def cell(gates, inputs, hidden, name="", taps=1):
    found = {}
    for gate in [f"{gate}." for gate in gates] or [""]:
        found |= affine(inputs * taps, hidden * taps, f"{name}input.{gate}")
        found |= affine(hidden * taps, hidden * taps, f"{name}recurrent.{gate}")
    return found


def attention(**fans):
    return {key: x for name in fans for key, x in affine(*fans[name], f"{name}.").items()}


def einsum(equation, shape, bias_axes):
    return layers.EinsumDense(equation, shape, bias_axes=bias_axes)


NORM = {"weight": None, "bias": None}
STATISTICS = dict.fromkeys(["running_mean", "running_var"])
RENORM = dict.fromkeys(["moving_stddev", "renorm_mean", "renorm_stddev"])
FANS = {
    "dense": (lambda: built(layers.Dense(3), (5,)), affine(5, 3)),
    "frozen": (lambda: built(layers.Dense(3, trainable=False), (5,)), affine(5, 3)),
    "einsum-heads": (lambda: built(einsum("abc,cde->abde", (7, 2, 3), "de"), (7, 5)), affine(5, 6)),
    "einsum-out-in": (lambda: built(einsum("...x,yx->...y", 3, "y"), (7, 5)), affine(5, 3)),
    "einsum-elided": (lambda: built(einsum("bc...,cd->bd...", 3, "d"), (5, 7)), affine(5, 3)),
    "einsum-experts": (lambda: built(einsum("bec,ecd->bed", (4, 3), "ed"), (4, 5)), affine(5, 3)),
    "einsum-positions": (lambda: built(einsum("abc,cd->abd", (7, 3), "b"), (7, 5)), affine(5, 3)),
    "conv1d": (lambda: built(layers.Conv1D(6, 3), (9, 4)), affine(12, 18)),
    "conv2d-groups": (lambda: built(layers.Conv2D(6, 3, groups=2), (9, 9, 4)), affine(18, 27)),
    "conv3d": (lambda: built(layers.Conv3D(6, (1, 2, 3)), (9, 9, 9, 4)), affine(24, 36)),
    "depthwise1d": (lambda: built(layers.DepthwiseConv1D(3), (9, 4)), affine(3, 3)),
    "depthwise2d": (
        lambda: built(layers.DepthwiseConv2D(3, depth_multiplier=2), (9, 9, 4)),
        affine(9, 18),
    ),
    "separable": (
        lambda: built(layers.SeparableConv2D(5, 3, depth_multiplier=2), (9, 9, 4)),
        {"depthwise.weight": (9, 18), **affine(8, 5, "pointwise.")},
    ),
    "transposed1d": (lambda: built(layers.Conv1DTranspose(6, 4, 2), (9, 5)), affine(10, 24)),
    "transposed3d": (
        lambda: built(layers.Conv3DTranspose(6, 2, (1, 2, 2)), (3, 3, 3, 5)),
        affine(10, 48),
    ),
    "embedding": (lambda: built(layers.Embedding(9, 4), ()), {"weight": (4, 9)}),
    "reversible": (lambda: built(layers.ReversibleEmbedding(9, 4), ()), {"weight": (4, 9)}),
    "reversible-untied": (
        lambda: built(layers.ReversibleEmbedding(9, 4, tie_weights=False), ()),
        {"weight": (4, 9), "reverse.weight": (4, 9)},
    ),
    "batch-norm": (lambda: built(layers.BatchNormalization(), (4,)), NORM | STATISTICS),
    "renorm": (
        lambda: built(layers.BatchNormalization(renorm=True), (4,)),
        NORM | STATISTICS | RENORM,
    ),
    "layer-norm": (lambda: built(layers.LayerNormalization((1, 2)), (3, 4)), NORM),
    "group-norm": (lambda: built(layers.GroupNormalization(2), (4,)), NORM),
    "rms-norm": (lambda: built(layers.RMSNormalization(), (4,)), {"weight": None}),
    "prelu": (lambda: built(layers.PReLU(), (3, 4)), {"weight": None}),
    "simple-rnn": (lambda: built(layers.SimpleRNN(3), (7, 5)), cell("", 5, 3)),
    "lstm": (lambda: built(layers.LSTM(3), (7, 5)), cell("ifgo", 5, 3)),
    "lstm-cell": (lambda: built(layers.LSTMCell(3), (5,)), cell("ifgo", 5, 3)),
    "gru": (lambda: built(layers.GRU(3), (7, 5)), cell("rzn", 5, 3)),
    "gru-reset-before": (
        lambda: built(layers.GRU(3, reset_after=False), (7, 5)),
        cell("rzn", 5, 3),
    ),
    "stack-of-one": (lambda: built(layers.RNN([layers.GRUCell(3)]), (7, 5)), cell("rzn", 5, 3)),
    "stack": (
        lambda: built(layers.RNN([layers.GRUCell(3), layers.SimpleRNNCell(2)]), (7, 5)),
        cell("rzn", 5, 3, "0.") | cell("", 3, 2, "1."),
    ),
    "bidirectional": (
        lambda: built(layers.Bidirectional(layers.SimpleRNN(3)), (7, 5)),
        cell("", 5, 3, "forward.") | cell("", 5, 3, "backward."),
    ),
    "conv-lstm": (
        lambda: built(layers.ConvLSTM2D(3, 2), (7, 6, 6, 5)),
        cell("ifgo", 5, 3, taps=4),
    ),
    "time-distributed": (
        lambda: built(layers.TimeDistributed(layers.Dense(3)), (7, 5)),
        affine(5, 3),
    ),
    "spectral-norm": (
        lambda: built(layers.SpectralNormalization(layers.Dense(3)), (5,)),
        affine(5, 3) | {"vector_u": None},
    ),
    "multi-head": (
        lambda: built(layers.MultiHeadAttention(2, 3, 4, output_shape=(3, 3)), (7, 5), (7, 10)),
        attention(query=(5, 6), key=(10, 6), value=(10, 8), out=(8, 9)),
    ),
    "group-query": (
        lambda: built(layers.GroupQueryAttention(3, 4, 2, use_gate=True), (7, 5), (7, 5)),
        attention(query=(5, 12), key=(5, 6), value=(5, 6), gate=(5, 12), out=(12, 5)),
    ),
    "luong": (
        lambda: called(layers.Attention(use_scale=True, score_mode="concat"), 5),
        {"scale": None, "concat_score_weight": None},
    ),
    "additive": (lambda: called(layers.AdditiveAttention(), 5), {"weight": (5, 5)}),
    "lora-dense": (
        lambda: with_lora(built(layers.Dense(3), (5,))),
        affine(5, 3) | {"lora_A.weight": (5, 2), "lora_B.weight": (2, 3)},
    ),
    "lora-conv": (
        lambda: with_lora(built(layers.Conv1D(6, 3, groups=3), (9, 6))),
        affine(6, 6) | {"lora_A.weight": (6, 6), "lora_B.weight": (2, 6)},
    ),
    "lora-embedding": (
        lambda: with_lora(built(layers.Embedding(9, 4), ())),
        {"weight": (4, 9), "lora_A.weight": (9, 2), "lora_B.weight": (2, 4)},
    ),
}
if hasattr(layers, "TernaryDense"):  # from Keras 3.16
    FANS["ternary"] = (lambda: built(layers.TernaryDense(3), (5,)), affine(5, 3))


def called(layer, width):
    layer([keras.Input((7, width))] * 2)
    return layer


@pytest.mark.parametrize("case", FANS)
def test_names_and_fans_and_that_every_variable_is_written(case):
    make, expected = FANS[case]
    layer = make()
    found = {row.parameter.name: row.parameter for row in initium.plan(layer, "keras")}
    assert found.keys() == expected.keys()
    for name, fans in expected.items():
        assert fans in (None, (found[name].fan_in, found[name].fan_out)), name
    layer.set_weights([np.full(weight.shape, 77.0) for weight in layer.weights])
    initium.initialize(layer, "keras", seed=0)
    stale = [weight.name for weight in layer.weights if (numpy(weight) == 77).any()]
    assert stale == ["vector_u"] * (case == "spectral-norm")


def test_equals_the_declared_layers():
    pairs = {
        "fc": (built(layers.Dense(3), (5,)), declared.Dense(5, 3)),
        "conv": (
            built(layers.Conv2D(6, (3, 2), groups=2), (9, 9, 4)),
            declared.Conv(4, 6, (3, 2), groups=2),
        ),
        "depthwise": (
            built(layers.DepthwiseConv1D(3, depth_multiplier=2), (9, 4)),
            declared.Conv(4, 8, (3,), groups=4),
        ),
        "up": (
            built(layers.Conv2DTranspose(6, 4, 2), (9, 9, 5)),
            declared.ConvTranspose(5, 6, (4, 4), stride=2),
        ),
        "table": (built(layers.Embedding(9, 4), ()), declared.Embedding(9, 4)),
        "norm": (built(layers.BatchNormalization(), (4,)), declared.BatchNorm(4, statistics=True)),
        "heads": (built(layers.MultiHeadAttention(2, 3), (7, 6), (7, 6)), declared.Attention(6, 2)),
    }
    tree = {name: pair[1] for name, pair in pairs.items()}
    expected = initium.parameters(tree, BUSY, seed=3, backend="tensorflow")

    def leaves(tree):
        return [y for x in tree.values() for y in leaves(x)] if type(tree) is dict else [tree]

    for name, (layer, _) in pairs.items():
        initium.initialize(layer, BUSY, seed=3, prefix=name)
        for weight, array in zip(layer.weights, leaves(expected[name]), strict=True):
            np.testing.assert_array_equal(numpy(weight).ravel(), np.ravel(array), err_msg=name)


def image(module, x):
    return module(x.movedim(-1, 1)).movedim(1, -1)


def sequence(module, x):
    return module(x.transpose(0, 1))[0].transpose(0, 1)


ALL = {"return_sequences": True}
TWINS = {
    "dense": (lambda: layers.Dense(3), lambda: nn.Linear(4, 3), nn.Module.__call__),
    "einsum": (
        lambda: einsum("...x,yx->...y", 3, "y"),
        lambda: nn.Linear(4, 3),
        nn.Module.__call__,
    ),
    "conv": (lambda: layers.Conv1D(6, 3, groups=2), lambda: nn.Conv1d(4, 6, 3, groups=2), image),
    "depthwise": (
        lambda: layers.DepthwiseConv1D(3, depth_multiplier=2),
        lambda: nn.Conv1d(4, 8, 3, groups=4),
        image,
    ),
    "separable": (
        lambda: layers.SeparableConv1D(5, 3, depth_multiplier=2),
        lambda: nn.ModuleDict(
            {"depthwise": nn.Conv1d(4, 8, 3, groups=4, bias=False), "pointwise": nn.Conv1d(8, 5, 1)}
        ),
        lambda module, x: image(nn.Sequential(*module.values()), x),
    ),
    "transposed": (
        lambda: layers.Conv1DTranspose(6, 3, 2),
        lambda: nn.ConvTranspose1d(4, 6, 3, 2),
        image,
    ),
    "norm": (
        lambda: layers.LayerNormalization(epsilon=1e-5),
        lambda: nn.LayerNorm(4),
        nn.Module.__call__,
    ),
    "rnn": (lambda: layers.SimpleRNN(3, **ALL), lambda: nn.RNN(4, 3), sequence),
    "gru": (lambda: layers.GRU(3, **ALL), lambda: nn.GRU(4, 3), sequence),
    "stacked-lstm": (
        lambda: layers.RNN([layers.LSTMCell(3), layers.LSTMCell(3)], **ALL),
        lambda: nn.LSTM(4, 3, 2),
        sequence,
    ),
    "bidirectional": (
        lambda: layers.Bidirectional(layers.LSTM(3, **ALL)),
        lambda: nn.LSTM(4, 3, bidirectional=True),
        sequence,
    ),
    "attention": (
        lambda: layers.MultiHeadAttention(2, 2),
        lambda: nn.MultiheadAttention(4, 2, batch_first=True),
        lambda module, x: module(x, x, x)[0],
    ),
}


@pytest.mark.parametrize("case", TWINS)
def test_output_equals_that_of_pytorch(case):
    make, make_twin, run = TWINS[case]
    x = np.random.default_rng(0).normal(size=(2, 5, 4)).astype("float32")
    layer, twin, inputs = make(), make_twin(), [x] * (2 if case == "attention" else 1)
    built(layer, *[x.shape[1:] for x in inputs])
    recipe = initium.Recipe(BUSY, bias=initium.normal(std=1)) if case == "attention" else BUSY
    for model in (layer, twin):
        initium.initialize(model, recipe, seed=1, prefix="layer")
    testing.assert_same_weights(layer, twin)
    expected = run(twin, torch.tensor(x)).detach().numpy()
    np.testing.assert_allclose(numpy(layer(*map(keras.ops.array, inputs))), expected, atol=1e-5)


def test_a_conv_lstm_of_one_tap_is_an_lstm():
    x = np.random.default_rng(0).normal(size=(2, 5, 4)).astype("float32")
    plain, conv = built(layers.LSTM(3), (5, 4)), built(layers.ConvLSTM1D(3, 1), (5, 1, 4))
    for layer in (plain, conv):
        initium.initialize(layer, "torch", seed=1, prefix="layer")
    np.testing.assert_allclose(numpy(conv(x[:, :, None]))[:, 0], numpy(plain(x)), atol=1e-5)


def test_lora_starts_as_the_plain_layer():
    plain, adapted = (built(layers.MultiHeadAttention(2, 3), (7, 5), (7, 5)) for _ in range(2))
    for projection in (adapted.query_dense, adapted.output_dense):
        projection.enable_lora(2)
        projection.lora_kernel_b.assign(projection.lora_kernel_b + 1)
    for layer in (plain, adapted):
        initium.initialize(keras.Sequential([layer]), "keras", seed=0, prefix="")
    x = keras.random.normal((1, 7, 5), seed=0)
    np.testing.assert_allclose(numpy(adapted(x, x)), numpy(plain(x, x)), atol=1e-6)


FRESH = {
    "dense": lambda: built(layers.Dense(96), (48,)),
    "experts": lambda: built(einsum("bec,ecd->bed", (4, 48), "ed"), (4, 24)),
    "conv": lambda: built(layers.Conv2D(64, 3, groups=4), (9, 9, 32)),
    "depthwise": lambda: built(layers.DepthwiseConv2D(3, depth_multiplier=4), (9, 9, 128)),
    "separable": lambda: built(layers.SeparableConv1D(32, 15, depth_multiplier=2), (19, 128)),
    "transposed": lambda: built(layers.Conv2DTranspose(8, 4, 2), (9, 9, 32)),
    "embedding": lambda: built(layers.ReversibleEmbedding(96, 48, tie_weights=False), ()),
    "batch-norm": lambda: built(layers.BatchNormalization(renorm=True), (4,)),
    "rms-norm": lambda: built(layers.RMSNormalization(), (4,)),
    "prelu": lambda: built(layers.PReLU(), (4,)),
    "rnn": lambda: built(layers.SimpleRNN(64), (7, 48)),
    "lstm": lambda: built(layers.LSTM(32), (7, 48)),
    "gru": lambda: built(layers.GRU(32), (7, 48)),
    "conv-lstm": lambda: built(layers.ConvLSTM2D(12, 3), (7, 6, 6, 8)),
    "multi-head": lambda: built(layers.MultiHeadAttention(4, 24), (7, 48), (7, 48)),
    "group-query": lambda: built(layers.GroupQueryAttention(32, 4, 2), (7, 48), (7, 48)),
    "luong": lambda: called(layers.Attention(use_scale=True, score_mode="concat"), 5),
    "additive": lambda: called(layers.AdditiveAttention(), 4096),
    "lora": lambda: with_lora(built(layers.Dense(4), (2048,))),
}
if hasattr(layers, "TernaryDense"):  # from Keras 3.16
    FRESH["ternary"] = lambda: built(layers.TernaryDense(96), (48,))


@pytest.mark.parametrize("case", FRESH)
def test_the_preset_draws_what_keras_does(case):
    keras.utils.set_random_seed(0)
    layer = FRESH[case]()
    fresh = layer.get_weights()
    layer.set_weights([weight + 1 for weight in fresh])
    initium.initialize(layer, "keras", seed=0)
    for variable, theirs in zip(layer.weights, fresh, strict=True):
        if theirs.size > 1000:
            assert stats.ks_2samp(numpy(variable).ravel(), theirs.ravel()).pvalue > 1e-4, variable
            assert numpy(variable).std() == pytest.approx(theirs.std(), rel=0.05), variable
        else:
            np.testing.assert_array_equal(numpy(variable), theirs)


HE, LECUN, GLOROT = initium.he_normal(), initium.lecun_normal(), initium.glorot_normal()
SCALES = {
    "depthwise": (lambda: built(layers.DepthwiseConv2D(3), (9, 9, 256)), HE, 0.471),
    "query": (lambda: built(layers.MultiHeadAttention(8, 32), (1, 256), (1, 256)), GLOROT, 0.0625),
    "heads": (lambda: built(einsum("ab,bcd->acd", (8, 32), None), (256,)), LECUN, 0.0625),
    "experts": (lambda: built(einsum("bec,ecd->bed", (8, 256), None), (8, 128)), LECUN, 0.088),
}


@pytest.mark.parametrize("case", SCALES)
def test_scale(case):
    make, init, std = SCALES[case]
    kernel = initium.initialize(make(), init, seed=0).get_weights()[0]
    assert kernel.std() == pytest.approx(std, rel=0.04)
    assert (kernel[0] != kernel[1]).all()


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (4, 2)])
def test_a_transposed_convolution_keeps_the_variance(size, stride):
    layer = built(layers.Conv2DTranspose(256, size, stride), (16, 16, 16))
    initium.initialize(layer, LECUN, seed=0)
    inner = numpy(layer(keras.random.normal((4, 16, 16, 16), seed=0)))[:, 3:-3, 3:-3]
    assert inner.var() == pytest.approx(1, rel=0.08)


def test_the_bias_of_pytorch_follows_the_fan_in():
    bias = numpy(initium.initialize(built(layers.Dense(2000), (4,)), "torch", seed=0).bias)
    assert 0.49 < abs(bias).max() <= 0.5
