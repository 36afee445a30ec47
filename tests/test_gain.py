"""`gain` against PyTorch's table and SciPy's quadrature."""

import math

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from scipy import integrate, stats
from torch.nn import functional

import initium
from initium import gain


def oracle(function, kinks=(0,)):
    def integrand(z):
        return float(function(z)) ** 2 * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return integrate.quad(integrand, -20, 20, points=kinks, epsrel=1e-12, limit=500)[0] ** -0.5


def of_floats(function, **options):
    return lambda z: function(torch.tensor(z, dtype=torch.float64), **options)


@pytest.mark.parametrize(
    "arguments",
    [
        *((f"conv{kind}{rank}d",) for kind in ("", "_transpose") for rank in (1, 2, 3)),
        *((name,) for name in ("linear", "sigmoid", "tanh", "relu", "leaky_relu", "selu")),
        *(("leaky_relu", slope) for slope in (0, 0.2, 1, -0.3, math.sqrt(5))),
    ],
    ids=str,
)
def test_pytorch_names_have_pytorch_values(arguments):
    assert gain(*arguments) == torch.nn.init.calculate_gain(*arguments)


@pytest.mark.parametrize(
    ("arguments", "function", "frozen"),
    [
        (("gelu",), of_floats(functional.gelu), 1.53353044),
        (("gelu_tanh",), of_floats(functional.gelu, approximate="tanh"), 1.53358052),
        (("silu",), of_floats(functional.silu), 1.67653247),
        (("swish",), of_floats(functional.silu), 1.67653247),
        (("mish",), of_floats(functional.mish), 1.48684758),
        (("elu",), of_floats(functional.elu), 1.2451983),
        (("elu", 0.5), of_floats(functional.elu, alpha=0.5), 1.36559486),
    ],
)
def test_other_names_keep_the_second_moment_and_are_frozen(arguments, function, frozen):
    assert gain(*arguments) == frozen
    # Far enough from a rounding boundary that no platform's erf or exp could cross it.
    assert abs(oracle(function) - frozen) < 0.499e-8


@pytest.mark.parametrize(
    ("function", "kinks"),
    [
        (np.tanh, [0]),
        (np.abs, [0]),
        (np.exp, [0]),
        (lambda z: np.clip(z, -0.37, 1.234), [-0.37, 1.234]),
        (lambda z: np.maximum(z - 3.1, 0), [3.1]),
        (lambda z: z > 0, [0]),
        (lambda z: z * (abs(z) > 0.7071), [-0.7071, 0.7071]),
        (lambda z: np.floor(3 * z), np.arange(-30, 31) / 3),
        (lambda z: np.sin(30 * z), [0]),
        (lambda z: np.sin(z) / z, [0]),
        (np.cbrt, [0]),
        (math.erf, [0]),
        (lambda z: z if z > 0.3 else 0, [0.3]),
        (lambda z: max(z, 0.1 * z), [0]),
    ],
)
def test_callables_are_accurate_across_kinks_and_jumps(function, kinks):
    assert gain(function) == pytest.approx(oracle(function, kinks), rel=6e-9)


def test_a_jump_is_found_wherever_it_lies():
    for at in np.random.default_rng(0).uniform(-3, 3, 40):
        assert gain(lambda z, at=at: z > at) == pytest.approx(stats.norm.sf(at) ** -0.5, rel=6e-9)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda: functional.gelu, ["gelu"]),
        (lambda: lambda x: x * torch.sigmoid(x), ["silu"]),
        (lambda: torch.relu_, ["relu"]),
        (lambda: lambda x: np.maximum(x, 0, out=x), ["relu"]),
        (lambda: torch.nn.Mish(inplace=True), ["mish"]),
        (lambda: torch.nn.PReLU(), ["leaky_relu", 0.25]),
        (lambda: jax.nn.gelu, ["gelu_tanh"]),
        (lambda: jax.jit(jax.nn.elu), ["elu"]),
        (lambda: lambda x: x.at[:].max(0), ["relu"]),
        (lambda: tf.nn.silu, ["silu"]),
        (lambda: tf.nn.leaky_relu, ["leaky_relu", 0.2]),
        (lambda: keras.activations.mish, ["mish"]),
        (lambda: keras.layers.LeakyReLU(0.3), ["leaky_relu", 0.3]),
        (lambda: keras.layers.Activation("gelu"), ["gelu"]),
    ],
)
def test_functions_and_modules_of_every_framework(function, name):
    assert gain(function()) == pytest.approx(gain(*name), rel=2e-7)


def test_a_layer_with_the_gain_keeps_the_second_moment():
    init = initium.lecun_normal(gain=gain("gelu"))
    weight = initium.sample(init, (512, 512), layout="out in", seed=0, name="w", backend="torch")
    z = torch.randn(2048, 512, generator=torch.Generator().manual_seed(0))
    assert functional.linear(functional.gelu(z), weight).square().mean() == pytest.approx(1, 0.03)


def test_spellings_agree():
    assert gain("LeakyReLU", np.float64(0.2)) == gain(" leaky-relu", param=0.2)
    assert gain("SiLU") == gain("swish")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("rleu",), ValueError, "one of .*relu.*'rleu'.*pass the function"),
        ((None,), TypeError, "a name such as"),
        (("relu", 0.2), ValueError, "param=0.2 is only for"),
        ((np.tanh, 0.2), ValueError, "param=0.2 is only for"),
        (("leaky_relu", "0.2"), TypeError, "param must be a real number"),
        (("elu", math.nan), ValueError, "param must be finite"),
        ((torch.nn.ReLU,), TypeError, r"instance: ReLU\(\)"),
        ((jax.nn.softmax,), ValueError, "each element alone"),
        ((functional.glu,), ValueError, "each element alone"),
        ((np.sum,), ValueError, "each element alone"),
        ((torch.nn.RReLU(),), ValueError, "not be random"),
        ((np.zeros_like,), ValueError, "is 0.0"),
        ((np.log,), ValueError, "is nan"),
        ((lambda z: 1 / z,), ValueError, "has no gain"),
        ((lambda z: np.exp(z * z / 4),), ValueError, "does not converge"),
        ((lambda z: z * 1j,), TypeError, "real numbers to real numbers"),
        ((lambda z: None,), TypeError, "real numbers to real numbers"),
        ((lambda z: z.missing,), TypeError, "no attribute 'missing'"),
    ],
)
def test_bad_input_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        gain(*arguments)
