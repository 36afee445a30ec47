"""`channels_last`: a dense layer after a flatten is one function in either channel order."""

import pickle

import jax
import keras
import numpy as np
import pytest
import torch
from flax import linen

import initium
from initium import Layout
from initium._dispatch import prepare
from initium._spec.region import parse
from routes import ROUTES, assert_same_bits


@initium.initializer
def tilted(xp, draw, fans):
    return xp.maximum(draw.uniform(0, 1 / fans.fan_in), draw.normal(std=1 / fans.fan_out))


SCHEMES = {
    "glorot": initium.glorot_uniform(),
    "orthogonal": initium.orthogonal(),
    "identity": initium.identity(),
    "sparse": initium.sparse(sparsity=0.4, std=1),
    "custom": tilted(),
}
HE = initium.he_normal()
IMAGES = np.random.default_rng(0).standard_normal((2, 7, 6, 3), np.float32)  # 5 × 4 after the conv


def pixel_by_pixel(values, channels):
    """The last axis, flattened channel by channel, in the other order."""
    images = values.reshape(*values.shape[:-1], channels, -1)
    return images.swapaxes(-1, -2).reshape(values.shape)


def in_torch(init):
    conv, dense = torch.nn.Conv2d(3, 16, 3, bias=False), torch.nn.Linear(320, 10, bias=False)
    initium.fill(conv.weight, HE, layout="out in ...", seed=0, name="conv.weight")
    initium.fill(dense.weight, init, layout="out in", seed=0, name="fc.weight")
    model = torch.nn.Sequential(conv, torch.nn.Flatten(), dense)
    return model(torch.from_numpy(IMAGES).permute(0, 3, 1, 2)).detach().numpy()


def in_keras(init, layout):
    conv, dense = keras.layers.Conv2D(16, 3), keras.layers.Dense(10)
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), conv, keras.layers.Flatten(), dense])
    initium.fill(conv.kernel, HE, layout="... in out", seed=0, name="conv.weight")
    initium.fill(dense.kernel, init, layout=layout, seed=0, name="fc.weight")
    return np.asarray(model(IMAGES))


def in_flax(init, layout):
    def kernel(init, layout, name):
        options = {"layout": layout, "seed": 0, "name": name, "backend": "jax"}
        return lambda key, shape, dtype: initium.sample(init, shape, dtype=dtype, **options)

    conv = linen.Conv(
        16, (3, 3), padding="VALID", kernel_init=kernel(HE, "... in out", "conv.weight")
    )
    dense = linen.Dense(10, kernel_init=kernel(init, layout, "fc.weight"))
    model = linen.Sequential([conv, lambda x: x.reshape(len(x), -1), dense])
    return np.asarray(model.init_with_output(jax.random.key(0), IMAGES)[0])


@pytest.mark.parametrize("port", [in_keras, in_flax])
@pytest.mark.parametrize("init", SCHEMES.values(), ids=SCHEMES)
def test_a_port_is_the_same_function_only_with_the_option(init, port):
    expected = in_torch(init)
    np.testing.assert_allclose(port(init, Layout("in out", channels_last=16)), expected, atol=1e-4)
    assert abs(port(init, "in out") - expected).max() > 0.01


@pytest.mark.parametrize("init", SCHEMES.values(), ids=SCHEMES)
def test_every_route_with_blocks_batch_axes_and_a_region(route, init):
    blocks, named = {"blocks": {"q": 4, "k": 2}, "interleave": 2}, {"seed": 1, "name": "{batch}.w"}
    plain = initium.sample(init, (2, 6, 15), layout=Layout("batch out in", **blocks), **named)
    layout, region = Layout("batch in out", channels_last=3, **blocks), np.s_[:, 1::2, 1:]
    expected = pixel_by_pixel(plain, 3).swapaxes(1, 2)[region]
    assert_same_bits(route(init, (2, 15, 6), layout=layout, region=region, **named), expected)


@pytest.mark.parametrize(
    ("channels", "pixels"), [(1, 9), (9, 1), (2048, 49), (3, 40000), (300, 301)]
)
@pytest.mark.parametrize("init", SCHEMES.values(), ids=SCHEMES)
def test_many_channels_or_pixels(init, channels, pixels):
    shape, named = (3, channels * pixels), {"seed": 1, "name": "w"}
    expected = pixel_by_pixel(initium.sample(init, shape, layout="out in", **named), channels)
    for route in ROUTES["numpy"], ROUTES["numpy-eager"]:
        layout = Layout("out in", channels_last=channels)
        assert_same_bits(route(init, shape, layout=layout, **named), expected)
        layout = Layout("in out", channels_last=channels)
        assert_same_bits(route(init, shape[::-1], layout=layout, **named), expected.T)


def test_every_slice_of_the_inputs():
    options = {"layout": Layout("in out", channels_last=4), "seed": 1, "name": "w"}
    whole = initium.sample(HE, (24, 1), **options)
    for start, length, step in np.ndindex(24, 24, 9):
        region = slice(start, min(start + length + 1, 24), step + 1)
        assert_same_bits(initium.sample(HE, (24, 1), region=region, **options), whole[region])


@pytest.mark.parametrize(
    ("channels", "pixels", "rows", "most"),
    [(4096, 49, slice(None), 49), (3, 10**6, slice(None), 3), (4096, 4096, slice(4000, 4200), 2)],
)
def test_the_work_is_cut_into_few_pieces(channels, pixels, rows, most):
    shape, layout = (channels * pixels, 8), Layout("in out", channels_last=channels)
    plan = prepare(HE, shape, layout, "w", parse(rows, shape), "float32")
    assert len(plan.axis_runs[0]) == most


def test_the_fans_are_those_of_the_plain_layer():
    d = initium.describe(HE, (320, 10), layout=Layout("in out", channels_last=16))
    assert (d.fan_in, d.fan_out) == (320, 10)


def test_it_is_part_of_the_layouts_value():
    layout = Layout("in out", channels_last=np.int64(16))
    assert repr(layout) == "Layout('in out', channels_last=16)"
    assert layout == pickle.loads(pickle.dumps(layout)) != Layout("in out")


@pytest.mark.parametrize(
    ("axes", "options", "error", "message"),
    [
        ("in out", {"channels_last": True}, TypeError, "a number of channels, must be an integer"),
        ("in out", {"channels_last": 0}, ValueError, "at least 1"),
        ("in out", {"channels_last": 5}, ValueError, 'does not divide the "in" axis .* has 12'),
        ("in out", {"channels_last": 3, "groups": 2}, ValueError, "no groups"),
        ("... in out", {"channels_last": 3}, ValueError, "no kernel axes"),
        ("in in", {"channels_last": 3}, ValueError, 'one "in" axis'),
        ("out out", {"channels_last": 3}, ValueError, 'one "in" axis'),
    ],
)
def test_what_is_no_flattened_image_is_refused(axes, options, error, message):
    with pytest.raises(error, match=message):
        initium.describe(HE, (12, 4), layout=Layout(axes, **options))
