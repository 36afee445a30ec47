"""Fans count real connections: the real operation keeps its variance."""

import numpy as np
import pytest
import tensorflow as tf
import torch
import torch.nn.functional as F

import initium
from initium import Layout
from routes import assert_same_bits

LECUN = initium.lecun_normal()


def draw(init, shape, layout, name="w", **options):
    return initium.sample(init, shape, layout=layout, seed=0, name=name, **options)


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def inner_variance(x):
    return float(x[..., 4:-4, 4:-4].var())


@pytest.mark.parametrize("groups", [1, 4, 128])
def test_grouped_convolution_forward_and_backward(groups):
    shape, layout = (256, 128 // groups, 3, 3), Layout("out in ...", groups=groups)
    x = noise(4, 128, 20, 20).requires_grad_()
    y = F.conv2d(x, draw(LECUN, shape, layout, backend="torch"), groups=groups)
    assert inner_variance(y.detach()) == pytest.approx(1, rel=0.08)
    backward = draw(initium.variance_scaling(mode="fan_out"), shape, layout, backend="torch")
    F.conv2d(x, backward, groups=groups).backward(noise(*y.shape))
    assert inner_variance(x.grad) == pytest.approx(1, rel=0.08)


@pytest.mark.parametrize(("size", "stride", "groups"), [(3, 1, 1), (4, 2, 1), (3, 2, 1), (4, 2, 4)])
def test_transposed_convolution(size, stride, groups):
    layout = Layout("in out ...", transposed=True, stride=stride, groups=groups)
    weight = draw(LECUN, (16, 256 // groups, size, size), layout, backend="torch")
    y = F.conv_transpose2d(noise(8, 16, 24, 24), weight, stride=stride, groups=groups)
    assert inner_variance(y) == pytest.approx(1, rel=0.05)


def test_stride_leaves_an_ordinary_convolution_alone():
    d = initium.describe(LECUN, (8, 16, 3, 3), layout=Layout("out in ...", stride=2))
    assert (d.fan_in, d.fan_out) == (144, 72)


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((256, 1, 3, 3), Layout("out in ...", groups=256)),
        ((3, 3, 1, 256), Layout("... in out", groups=256)),
        ((3, 3, 256, 1), Layout("... in out", groups=256, group_axis="in")),
        ((3, 3, 256, 1), Layout("... out out", groups=256)),
    ],
)
def test_depthwise_however_it_is_stored(shape, layout):
    d = initium.describe(initium.he_normal(), shape, layout=layout)
    assert (d.fan_in, d.fan_out, round(d.std, 3)) == (9, 9, 0.471)
    assert draw(initium.he_normal(), shape, layout).std() == pytest.approx(0.471, rel=0.05)


def test_a_depthwise_layer_is_the_same_function_in_torch_and_tensorflow():
    x = noise(2, 6, 8, 8)
    ours = draw(LECUN, (12, 1, 3, 3), Layout("out in ...", groups=6), backend="torch")
    layout = Layout("... in out", groups=6, group_axis="in")
    theirs = draw(LECUN, (3, 3, 6, 2), layout, backend="tensorflow")
    y = tf.nn.depthwise_conv2d(x.permute(0, 2, 3, 1).numpy(), theirs, [1] * 4, "VALID")
    np.testing.assert_allclose(F.conv2d(x, ours, groups=6).permute(0, 2, 3, 1), y, atol=1e-5)


def test_a_flipped_transposed_kernel_is_the_same_function_in_torch_and_jax():
    import jax

    x, options = noise(2, 3, 5, 5), {"transposed": True, "stride": 2}
    ours = draw(LECUN, (3, 4, 2, 3), Layout("in out ...", **options), backend="torch")
    theirs = draw(LECUN, (2, 3, 3, 4), Layout("... in out", flipped=True, **options), backend="jax")
    y = jax.lax.conv_transpose(x.permute(0, 2, 3, 1).numpy(), theirs, (2, 2), "VALID")
    np.testing.assert_allclose(
        F.conv_transpose2d(x, ours, stride=2).permute(0, 2, 3, 1), y, atol=1e-5
    )


@pytest.mark.parametrize(
    ("init", "shape", "layout", "std"),
    [
        (initium.glorot_uniform(), (768, 256), Layout("out in", blocks=3), 0.0625),
        (LECUN, (256, 8, 32), "in out out", 0.0625),
        (LECUN, (8, 256, 128), "batch out in", 0.0884),
    ],
)
def test_fused_flattened_and_stacked_weights(init, shape, layout, std):
    assert initium.describe(init, shape, layout=layout).std == pytest.approx(std, rel=1e-3)
    thirds = np.array_split(draw(init, shape, layout), 3)
    assert [third.std() for third in thirds] == pytest.approx([std] * 3, rel=0.02)
    assert not np.array_equal(thirds[0][0], thirds[1][0])


def test_a_shard_has_the_scale_of_the_whole():
    for start in range(0, 4096, 1024):
        region = np.s_[:, start : start + 1024]
        shard = draw(initium.glorot_uniform(), (32, 4096), "out in", region=region)
        assert shard.std() == pytest.approx(0.022, rel=0.02)


def test_the_bias_rule_of_pytorch(route):
    bias = route(initium.fan_in_uniform(fan_in=4), 10**4, seed=0, name="b")
    assert (bias.min(), bias.max()) == pytest.approx((-0.5, 0.5), abs=1e-3)


@pytest.mark.parametrize("init", [initium.glorot_normal(), initium.orthogonal()], ids=str)
def test_blocks_and_slices_equal_the_separate_weights(route, init):
    sizes = {"q": 8, "k": 4, "v": 4}
    layout = Layout("batch in out", blocks=sizes, interleave=2)
    fused = route(init, (2, 6, 16), layout=layout, seed=0, name="layers.{batch}.attn.weight")
    for layer in range(2):
        parts = [
            draw(init, (size, 6), "out in", f"layers.{layer}.attn.{label}.weight").T
            for label, size in sizes.items()
        ]
        by_head = np.concatenate([part.reshape(6, 2, -1) for part in parts], axis=2)
        assert_same_bits(fused[layer], by_head.reshape(6, 16))


def test_gates_in_another_order_keep_their_values():
    r, z, n = np.split(draw(LECUN, (12, 5), Layout("out in", blocks="rzn"), "gru.{block}_w"), 3)
    keras = draw(LECUN, (5, 12), Layout("in out", blocks="zrn"), "gru.{block}_w")
    assert_same_bits(keras.T, np.concatenate([z, r, n]))
    assert_same_bits(z, draw(LECUN, (4, 5), "out in", "gru.z_w"))


def test_unequal_blocks_are_described_each_and_pooled():
    layout, init = Layout("out in", blocks={"q": 256, "k": 64}), initium.glorot_normal()
    d = initium.describe(init, (320, 256), layout=layout)
    assert (d.fan_in, d.fan_out, d.blocks["k"].fan_out, d.blocks["q"].std) == (
        256,
        None,
        64,
        0.0625,
    )
    assert draw(init, (320, 256), layout).std() == pytest.approx(d.std, rel=0.01)
