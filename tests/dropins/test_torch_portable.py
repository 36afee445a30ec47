"""What `initium.torch` adds: `seed=`, `name=` and `layout=`, four functions, and the bridge."""

import copy
import pickle

import numpy as np
import pytest
import torch

import initium
from initium import Layout
from initium import torch as init

CORE = [
    ("uniform_", (-1, 3), initium.uniform(low=-1, high=3)),
    ("normal_", (1, 0.1), initium.normal(mean=1, std=0.1)),
    ("trunc_normal_", (0, 0.02, -0.04, 0.04), initium.truncated_normal(std=0.02)),
    ("xavier_uniform_", (), initium.glorot_uniform()),
    ("xavier_normal_", (3,), initium.glorot_normal(gain=3)),
    ("kaiming_normal_", (), initium.he_normal()),
    ("kaiming_normal_", (5, "fan_out", "relu"), initium.he_normal(mode="fan_out")),
    ("kaiming_uniform_", (0.2,), initium.he_uniform(slope=0.2)),
    ("kaiming_uniform_", (0, "fan_in", "linear"), initium.lecun_uniform()),
    ("lecun_uniform_", (2,), initium.lecun_uniform(gain=2)),
    ("lecun_normal_", (), initium.lecun_normal()),
    ("variance_scaling_", (1, "fan_avg", "uniform"), initium.glorot_uniform()),
    ("orthogonal_", (2,), initium.orthogonal(gain=2)),
    ("sparse_", (0.4,), initium.sparse(sparsity=0.4)),
]


@initium.initializer
def signs(xp, draw, fans):
    return xp.sign(draw.uniform(-1, 1)) / fans.fan_in**0.5


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("function", "arguments", "core"), CORE, ids=str)
def test_bits_are_the_cores(function, arguments, core, dtype):
    weight = torch.empty(12, 7, dtype=getattr(torch, dtype))
    getattr(init, function)(weight, *arguments, seed=4, name="w")
    kernel = initium.sample(core, (7, 12), layout="in out", seed=4, name="w", dtype=dtype)
    np.testing.assert_array_equal(weight.T, kernel)


def test_a_seed_leaves_the_global_generator_alone():
    state = torch.get_rng_state()
    init.normal_(torch.empty(3), seed=0, name="b")
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("shape", "layout", "fan_in"),
    [
        ((16, 256, 3, 3), None, 2304),
        ((16, 256, 3, 3), Layout("in out ...", transposed=True), 144),
        ((8, 256, 128), "batch out in", 128),
        ((64, 512), ["in", "out"], 64),
    ],
)
def test_layout_gives_true_fans(shape, layout, fan_in):
    torch.manual_seed(0)
    for options in ({}, {"truncated": True}):
        weight = init.lecun_normal_(torch.empty(shape), layout=layout, **options)
        assert weight.std() == pytest.approx(fan_in**-0.5, rel=0.02)
        assert (weight.abs().max() < 2.3 * fan_in**-0.5) == bool(options)


def test_portable_complex_weights_have_the_stated_variance():
    weight = init.xavier_uniform_(torch.empty(256, 256, dtype=torch.cfloat), seed=0, name="w")
    assert weight.abs().square().mean() == pytest.approx(1 / 256, rel=0.02)


def test_dirac_with_a_layout():
    kernel = init.dirac_(torch.empty(4, 2, 6), groups=2, layout="kernel in out")
    assert kernel.nonzero().tolist() == [[1, 0, 0], [1, 0, 3], [1, 1, 1], [1, 1, 4]]


def test_unit_forget_gate_keeps_the_cell_state():
    cell = torch.nn.LSTMCell(3, 5)
    for parameter in cell.parameters():
        init.zeros_(parameter)
    init.unit_forget_gate_(cell.bias_ih)
    _, state = cell(torch.ones(3), (torch.zeros(5), torch.ones(5)))
    torch.testing.assert_close(state, torch.ones(5).sigmoid())
    assert init.unit_forget_gate_(torch.empty(3), "oif").tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("function", "shape", "options", "error", "message"),
    [
        ("normal_", (3,), {"seed": 0}, ValueError, "needs a name"),
        ("normal_", (3,), {"seed": 0, "generator": torch.Generator()}, TypeError, "one of them"),
        ("normal_", (3,), {"name": "w", "generator": 0}, TypeError, "goes in seed="),
        ("normal_", (3,), {"name": "w", "std": -1}, ValueError, "std must not be negative"),
        ("xavier_normal_", (3,), {"name": "w"}, ValueError, "2 or more axes"),
        ("lecun_normal_", (3,), {}, ValueError, "2 or more axes"),
        ("eye_", (3, 3, 3), {"name": "w"}, ValueError, "have 2 axes"),
        ("dirac_", (3, 3), {"name": "w"}, ValueError, "3 to 5 axes"),
        ("kaiming_normal_", (3, 3), {"name": "w", "mode": "x"}, ValueError, "mode must be"),
        ("zeros_", (3, 3), {"layout": "out"}, ValueError, "names 1 axes"),
        (
            "dirac_",
            (6, 3, 3),
            {"groups": 2, "layout": Layout("out in ...", groups=3)},
            ValueError,
            "contradicts",
        ),
    ],
)
def test_errors_come_before_any_write(function, shape, options, error, message):
    tensor = torch.full(shape, 7.0)
    with pytest.raises(error, match=message):
        getattr(init, function)(tensor, **options)
    assert (tensor == 7).all()


def test_a_portable_call_is_never_handed_to_pytorch():
    with pytest.raises(TypeError, match=r"must be a torch\.Tensor"):
        init.normal_(np.zeros(3), seed=0, name="w")
    normed = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(3, 3))
    with pytest.raises(ValueError, match="would not last"):
        init.normal_(normed.weight, seed=0, name="w")


@pytest.mark.parametrize("core", [initium.delta_orthogonal(), signs()], ids=str)
def test_bridge_gives_the_cores_bits(core):
    wanted = initium.sample(core, (3, 4, 8), layout="kernel in out", seed=1, name="w")
    plain, stated = init.bridge(core), init.bridge(core, layout="kernel in out")
    np.testing.assert_array_equal(plain(torch.empty(8, 4, 3), seed=1, name="w"), wanted.T)
    for function in (stated, copy.deepcopy(stated)):
        np.testing.assert_array_equal(function(torch.empty(3, 4, 8), seed=1, name="w"), wanted)
    weight = stated(torch.empty(8, 4, 3), seed=1, name="w", layout="out in ...")
    np.testing.assert_array_equal(weight, wanted.T)


def test_bridge_pickles_prints_and_takes_a_generator():
    function = pickle.loads(pickle.dumps(init.bridge(initium.normal(std=2), layout="out")))
    assert repr(function) == "bridge(normal(std=2.0, mean=0.0), layout=Layout('out'))"
    ours = function(torch.empty(5), torch.Generator().manual_seed(3))
    assert torch.equal(ours, init.normal_(torch.empty(5), 0, 2, torch.Generator().manual_seed(3)))
    with pytest.raises(TypeError, match="Call the factory"):
        init.bridge(initium.he_normal)


def test_the_three_drop_ins_agree():
    from initium import jax as jax_initializers
    from initium import keras as keras_initializers

    weight = init.xavier_uniform_(torch.empty(12, 7), seed=4, name="w")
    kernel = jax_initializers.glorot_uniform()(jax_initializers.key(4, "w"), (7, 12))
    np.testing.assert_array_equal(weight.T, kernel)
    np.testing.assert_array_equal(
        weight.T, keras_initializers.GlorotUniform(seed=4, name="w")((7, 12))
    )
