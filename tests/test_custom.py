"""A user's own initializer."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

import initium
from routes import ROUTES, assert_same_bits

NAMED = {"seed": 0, "name": "w"}


@initium.initializer
def log_uniform(xp, draw, *, low, high):
    return xp.exp(draw.uniform(math.log(low), math.log(high)))


@initium.initializer
def siren(xp, draw, fans, *, omega=30.0, first=False):
    bound = 1 / fans.fan_in if first else math.sqrt(6 / fans.fan_in) / omega
    return draw.uniform(-bound, bound)


@initium.initializer
def product(xp, draw, fans):
    return xp.where(draw.uniform() < 0.5, draw.normal(std=fans.fan_out), 0.0)


def test_inexact_arithmetic_is_close_on_every_route(route):
    init = log_uniform(low=1e-3, high=0.1)
    values = route(init, 20_000, **NAMED)
    assert stats.kstest(values, stats.loguniform(1e-3, 0.1).cdf).pvalue > 1e-3
    np.testing.assert_allclose(values, initium.sample(init, 20_000, **NAMED), rtol=1e-5)


def test_exact_arithmetic_has_equal_bits_in_blocks_and_regions(route):
    layout = initium.Layout("in out", blocks={"q": 16, "k": 4})
    whole = initium.sample(product(), (6, 20), layout=layout, **NAMED)
    part = route(product(), (6, 20), layout=layout, region=np.s_[2, 3::2], **NAMED)
    assert_same_bits(part, whole[2, 3::2])
    alone = initium.sample(product(), (4, 6), layout="out in", seed=0, name="k.w")
    assert_same_bits(whole[:, 16:], alone.T)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_first_draw_is_the_built_in_one_across_chunks(dtype):
    options = {"shape": (700, 600), "layout": "out in", "dtype": dtype, **NAMED}
    built_in = initium.uniform(bound=math.sqrt(6 / 600) / 30)
    assert_same_bits(initium.sample(siren(), **options), initium.sample(built_in, **options))


@initium.initializer
def mixtures(xp, draw):
    u, n = draw.uniform(), draw.normal()
    masks = n * (u < 0.5) + (u > 0.3) * n + ((u < 0.9) & ~(n > 1)) * 2.5 + np.float64(0.5) * n
    scalars = xp.where(u < 0.5, -1, 1) * 0.1 + xp.where(n < 0, -0.1, 0.1) + xp.asarray(2.0) * n
    functions = xp.trunc(3 * n) + xp.copysign(u, n) + xp.clip(n, -1, 1) + xp.real(xp.exp(1j * u))
    return masks + scalars + functions + 2**u / 3 + abs(-n) * xp.ones(n.shape)


@pytest.mark.parametrize("name", ["jax-jit", "tensorflow-graph"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
def test_dtypes_mix_as_in_numpy(name, dtype, tolerance):
    traced = ROUTES[name](mixtures(), 1000, dtype=dtype, **NAMED)
    expected = initium.sample(mixtures(), 1000, dtype=dtype, **NAMED)
    np.testing.assert_allclose(traced, expected, atol=tolerance, rtol=0)


def test_successive_draws_are_independent():
    x = initium.sample(product(), (1, 10**5), layout="out in", **NAMED)
    assert stats.kstest(x[x != 0], "norm").pvalue > 1e-3


def test_it_is_a_value_with_a_description():
    init = siren(first=True)
    assert init == siren(omega=30.0, first=True) != siren()
    assert pickle.loads(pickle.dumps(init)) == init == initium.from_config(init.to_config())
    d = initium.describe(init, (8, 4), layout="out in")
    assert (d.distribution, d.std) == ("custom", pytest.approx(0.25 / math.sqrt(3), rel=0.02))


def test_a_redefined_function_is_not_served_from_a_cache():
    for value in (1.0, 2.0):
        init = initium.initializer(lambda xp, draw: value)()  # noqa: B023
        assert initium.sample(init, 2, **NAMED).tolist() == [value] * 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda xp, draw: (x := draw.normal()) / xp.std(x), "element's draws alone"),
        (lambda xp, draw: xp.sum(draw.normal()), "element's draws alone"),
        (lambda xp, draw: draw.normal() * math.nan, "finite numbers"),
        (lambda xp, draw: xp.cumulative_sum(draw.uniform()), "element's draws alone"),
        (lambda xp, draw: xp.arange(draw.uniform().shape[0]), "element's draws alone"),
        (lambda xp, draw: xp.log(xp.expm1(draw.uniform(90, 100))), "finite numbers"),
        (lambda xp, draw: draw.normal(std=1e-9), "float16 underflows"),
        (lambda xp, draw: None, "finite numbers"),
        (lambda xp, draw: draw.normal() * 1e6, "beyond dtype float16"),
        (lambda xp, draw: draw.normal() * 1j, "complex values"),
        (lambda xp, draw, fans: draw.normal(), "layout is required"),
        (lambda xp, draw, gain=1: draw.normal(), r"after a `\*`"),
        (lambda xp, draw, *, gain: draw.normal(), "missing a required .*gain"),
    ],
)
def test_a_faulty_function_writes_nothing(function, message):
    array = np.ones(8, np.float16)
    with pytest.raises((ValueError, TypeError), match=message):
        initium.fill(array, initium.initializer(function)(), **NAMED)
    assert (array == 1).all()
