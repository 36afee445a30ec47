"""`summary`: its figures, how rarely it flags correct values, and what it finds."""

import jax.numpy as jnp
import keras
import ml_dtypes
import numpy as np
import pytest
import scipy.stats
import torch
from flax import linen, nnx
from torch import nn

import initium
from initium.diagnostics import summary

NORMAL = initium.normal(std=0.5)
CASES = {  # independent draws, not initium's own
    "normal": (NORMAL, scipy.stats.norm(0, 0.5)),
    "uniform": (initium.uniform(low=1, high=3), scipy.stats.uniform(1, 2)),
    "truncated": (initium.truncated_normal(std=2), scipy.stats.truncnorm(-2, 2, scale=2)),
    "one-sided": (initium.truncated_normal(std=1, cut=(1, 6)), scipy.stats.truncnorm(1, 6)),
}


def test_figures():
    values = np.random.default_rng(0).uniform(-0.25, 0.25, (8, 16))
    report = summary(values, init=initium.fan_in_uniform(), layout="out in")
    (row,) = report
    wanted = (values.min(), values.max(), values.mean(), values.std())
    assert (row.min, row.max, row.mean, row.std) == pytest.approx(wanted)
    assert (row.expected.high, row.expected.std) == pytest.approx((0.25, 0.25 / 3**0.5))
    assert report.ok
    assert all(text in repr(report) for text in ("expected bounds", "±0.25", "expected std"))
    assert summary(values)[0].expected is None


@pytest.mark.parametrize("size", [1, 2, 5, 300])
@pytest.mark.parametrize("case", CASES)
def test_false_alarms(case, size):
    init, law = CASES[case]
    draws = law.rvs((300, size), random_state=0)
    assert sum(not summary(x, init, false_alarms=0.05).ok for x in draws) <= 15


def test_thousands_of_weights_share_one_allowance():
    torch.manual_seed(0)
    model = nn.ModuleList(nn.Linear(3, 2) for _ in range(1500))
    assert summary(model, "torch", false_alarms=0.05).ok
    with torch.no_grad():
        model[700].weight[0, 0] = 0.6
    assert summary(model, "torch").flagged == ["700.weight"]


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        (lambda x: x * 1.04, "std too large"),
        (lambda x: x * 0.96, "std too small"),
        (lambda x: x + 0.025, "mean too high"),
        (lambda x: np.append(x, -4), "min too low"),
        (lambda x: np.append(x, np.nan), "not finite"),
        (lambda x: (scipy.stats.norm.cdf(2 * x) - 0.5) * 3**0.5, "max too low"),
    ],
    ids=["wider", "narrower", "shifted", "outlier", "nan", "uniform"],
)
def test_power(change, flag):
    draws = np.random.default_rng(0).normal(0, 0.5, (30, 128 * 128))
    assert all(flag in summary(change(x), NORMAL)[0].flags for x in draws)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "float16", "float8_e4m3fn"])
@pytest.mark.parametrize(
    "init",
    [
        initium.normal(std=0.02, mean=1),
        initium.he_uniform(),
        initium.he_normal(truncated=True),
        initium.orthogonal(gain=2),
        initium.delta_orthogonal(),
        initium.identity(gain=0.3),
        initium.constant(0.1),
        initium.sparse(sparsity=0.9, std=0.1),
    ],
    ids=lambda init: init.scheme,
)
def test_own_draws_in_any_dtype(init, dtype):
    for shape, layout in [((256, 128, 3), "out in ..."), ((2, 1, 1), "out in ...")]:
        if init.scheme == "sparse":
            shape, layout = shape[:2], "out in"
        drawn = initium.sample(init, shape, layout=layout, seed=0, name="w", dtype=dtype)
        assert summary(drawn, init, layout=layout)[0].flags == ()


@pytest.mark.parametrize("init", [NORMAL, initium.orthogonal(), initium.ones()], ids=str)
def test_complex(init):
    drawn = initium.sample(init, (64, 32), layout="out in", seed=0, name="w", dtype="complex64")
    assert summary(drawn, init, layout="out in").ok
    assert not summary(drawn * 2, init, layout="out in").ok


def test_rounding_by_another_library():
    values = np.random.default_rng(0).uniform(-0.3, 0.3, 10**6).astype(ml_dtypes.bfloat16)
    assert float(values.max()) > 0.3
    assert summary(values, initium.uniform(bound=0.3)).ok
    assert not summary(values, initium.uniform(bound=0.29)).ok


def test_orthogonal_and_constant_weights_leave_nothing_to_chance():
    q = scipy.stats.ortho_group.rvs(8, random_state=0)
    assert summary(q, initium.orthogonal(), layout="out in").ok
    assert not summary(q * 1.01, initium.orthogonal(), layout="out in").ok
    assert summary(np.eye(8)[::-1], initium.identity(), layout="out in")[0].flags == (
        "16 of 64 values differ",
    )


def test_a_custom_initializer():
    @initium.initializer
    def cubed(xp, draw):
        x = draw.uniform(-1, 1)
        return x * x * x

    values = np.random.default_rng(0).uniform(-1, 1, (512, 512))
    assert summary(values**3, cubed(), layout="out in").ok
    assert summary(values, cubed(), layout="out in")[0].flags == ("std too large",)


def test_blocks():
    layout, init = initium.Layout("out in", blocks=[32, 96]), initium.glorot_normal()
    drawn = initium.sample(init, (128, 64), layout=layout, seed=0, name="w")
    drawn[:32] *= 2
    assert summary(drawn, init, layout=layout).flagged == ["array[0:32]"]


@pytest.mark.parametrize(
    "make",
    [torch.tensor, lambda x: nn.Parameter(torch.tensor(x)), jnp.asarray, keras.Variable, nnx.Param],
    ids=["tensor", "parameter", "jax", "keras", "nnx"],
)
def test_arrays_of_any_framework(make):
    assert summary(make(np.arange(4, dtype="float32")))[0].mean == 1.5


def test_what_pytorch_draws_by_itself():
    torch.manual_seed(0)
    model = nn.ModuleDict(
        {
            "embed": nn.Embedding(3, 512, padding_idx=1),
            "conv": nn.Conv2d(8, 8, 3, groups=2),
            "norm": nn.BatchNorm1d(4),
            "lstm": nn.LSTM(16, 32),
            "attention": nn.MultiheadAttention(32, 2),
        }
    )
    assert summary(model, "torch").flagged == []
    assert "lstm.recurrent.f.weight" in summary(model, "keras").flagged
    rules = {"conv.weight": initium.he_normal()}
    assert summary(model, rules=rules).flagged == ["conv.weight"]
    with torch.no_grad():
        model["embed"].weight[1, 0] = 1
    assert summary(model, "torch")["embed.weight"].flags == ("padding row not zero",)


def test_what_keras_draws_by_itself_and_summed_biases():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input((2, 4)), layers.LSTM(128, return_sequences=True), layers.GRU(8)]
    )
    assert summary(model, "keras").flagged == []
    report = summary(initium.initialize(model, "torch", seed=0), "torch")
    assert report.flagged == []
    assert report["rnn_0.input.f.bias"].expected.std == pytest.approx((2 / 3 / 128) ** 0.5)


def test_linen():
    model, x = linen.Dense(64), np.ones((1, 64), "float32")
    variables = initium.initialized(model, "flax", inputs=x, seed=0)
    assert summary(model, "flax", inputs=x, variables=variables).ok
    with pytest.raises(ValueError, match="variables="):
        summary(model, "flax", inputs=x)


def test_names_stay_text():
    html = summary(nn.ModuleDict({"<b>$x$": nn.Linear(2, 2)}))._repr_html_()
    assert "&lt;b&gt;$x$.weight" in html
    assert "<b>" not in html


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: summary(np.ones((2, 2)), initium.he_normal()), "layout is required"),
        (lambda: summary(np.ones(2), "torch"), "must be an initializer"),
        (lambda: summary(np.ones(2), rules={}), "rules= applies to a model"),
        (lambda: summary(np.ones(2), false_alarms=0), "between 0 and 1"),
        (lambda: summary(nn.Linear(2, 2), layout="out in"), "use layouts="),
        (lambda: summary(nn.Linear(2, 2, device="meta")), "no values yet"),
        (lambda: summary([1, 2]), "must be an array or a model"),
    ],
    ids=["layout", "preset", "rules", "rate", "model layout", "meta", "list"],
)
def test_errors(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
