"""Narrow, wide and complex dtypes: one rounding, bounds that hold, and nothing lost silently."""

import math

import ml_dtypes
import numpy as np
import pytest

import initium
from initium._spec.dtypes import DTYPES
from routes import assert_same_bits

NARROW = [name for name, dtype in DTYPES.items() if dtype.kind == "float" and dtype.itemsize < 4]
NAMED = {"seed": 0, "name": "w"}


def numpy_dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("std", [0.004, 1, 30])  # the first reaches the subnormals
def test_narrow_dtypes_are_the_float32_draw_rounded(dtype, std):
    init = initium.normal(std=std)
    rounded = initium.sample(init, 10**6, **NAMED).astype(numpy_dtype(dtype))
    assert_same_bits(initium.sample(init, 10**6, dtype=dtype, **NAMED), rounded)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_every_route_rounds_once(route, dtype):
    init = initium.normal(std=0.02)
    if not route.has(dtype):
        with pytest.raises(ValueError, match=f"dtype {dtype} does not exist"):
            route(init, 4, dtype=dtype, **NAMED)
        return
    rounded = initium.sample(init, 200_000, **NAMED).astype(numpy_dtype(dtype))
    assert_same_bits(route(init, 200_000, dtype=dtype, **NAMED), rounded)


@pytest.mark.parametrize("dtype", [*NARROW, "float32", "float64"])
def test_the_table_of_formats_matches_ml_dtypes(dtype):
    ours, theirs = DTYPES[dtype], ml_dtypes.finfo(numpy_dtype(dtype))
    assert (ours.max, ours.mantissa) == (float(theirs.max), theirs.nmant)
    assert 2.0**ours.min_exponent == float(theirs.smallest_normal)


def test_bfloat16_normals_are_many_and_centred():
    x = initium.sample(initium.normal(std=1), 10**6, dtype="bfloat16", **NAMED).astype(float)
    assert len(np.unique(x)) > 2000
    assert abs(x.mean()) < 4e-3


def test_bfloat16_uniforms_stay_below_high_and_centred():
    x = initium.sample(initium.uniform(bound=1), 2 * 10**6, dtype="bfloat16", **NAMED).astype(float)
    assert (x.min(), x.max()) == (-1, 1 - 2**-8)
    assert abs(x.mean()) < 4 / math.sqrt(3 * x.size)


@pytest.mark.parametrize("dtype", [*NARROW, "float32", "float64"])
def test_nothing_passes_a_bound_that_the_dtype_lacks(dtype):
    for init, low, high in [
        (initium.truncated_normal(std=0.37), -0.74, 0.74),
        (initium.uniform(low=0.1, high=0.3), 0.1, math.nextafter(0.3, 0)),
        (initium.uniform(low=-1, high=0), -1, -1e-300),
    ]:
        x = initium.sample(init, 10**6, dtype=dtype, **NAMED).astype(float)
        assert low <= x.min() < x.max() <= high


def test_float64_scales_the_same_standard_draw():
    standard = initium.sample(initium.normal(std=1), 1000, **NAMED).astype(float)
    x = initium.sample(initium.normal(std=0.0371, mean=0.0113), 1000, dtype="float64", **NAMED)
    assert_same_bits(x, standard * 0.0371 + 0.0113)


def test_the_least_scale_is_not_flushed(route):
    init = initium.normal(std=1e-30)
    assert_same_bits(route(init, 10**5, **NAMED), initium.sample(init, 10**5, **NAMED))


@pytest.mark.parametrize(
    "init",
    [initium.glorot_uniform(), initium.glorot_normal(), initium.glorot_normal(truncated=True)],
)
def test_complex_values_share_the_variance_between_their_parts(init):
    x = initium.sample(init, (256, 256), layout="out in", dtype="complex64", **NAMED).ravel()
    assert np.mean(np.abs(x) ** 2) == pytest.approx(1 / 256, rel=0.015)
    assert x.real.std() == pytest.approx(x.imag.std(), rel=0.015)
    assert max(abs(x.real.mean()), abs(x.imag.mean())) < 4 * x.real.std() / 256
    assert abs(np.corrcoef(x.real, x.imag)[0, 1]) < 4 / 256


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (0, 0)])
def test_empty_shapes(route, shape):
    for init in (initium.he_normal(), initium.orthogonal(), initium.identity(), initium.zeros()):
        assert route(init, shape, layout="out in", **NAMED).shape == shape
        assert math.isfinite(initium.describe(init, shape, layout="out in").std)


@pytest.mark.parametrize("element", [2**31, 2**32])
def test_a_window_of_a_huge_weight_does_not_repeat_its_start(route, element):
    init, options = initium.normal(std=1), {"layout": "out in", **NAMED}
    row = element // 2**16
    window = route(init, (2**17, 2**16), region=np.s_[row - 1 : row + 1, :64], **options)
    smaller = initium.sample(init, (row + 1, 64), **options)  # a row does not depend on the width
    assert_same_bits(window, smaller[-2:])
    assert not np.intersect1d(window, smaller[:2]).size


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint8", "bool", "complex64", "bfloat16"])
def test_deterministic_schemes_fill_any_dtype(route, dtype):
    if route.has(dtype):
        expected = np.eye(3, 4).astype(numpy_dtype(dtype))
        assert_same_bits(route(initium.identity(), (3, 4), layout="out in", dtype=dtype), expected)
        assert_same_bits(route(initium.constant([1, 0, 0, 0]), (1, 4), dtype=dtype), expected[:1])
    assert_same_bits(route(initium.ones(), ()), np.ones((), np.float32))


def test_constants_keep_their_value():
    assert initium.sample(initium.constant(2**60 + 1), 1, dtype="int64")[0] == 2**60 + 1
    assert initium.sample(initium.constant(-math.inf), 1, dtype="float16")[0] == -math.inf
    assert np.signbit(initium.sample(initium.constant(-0.0), 1)[0])
    assert not np.signbit(initium.sample(initium.zeros(), 1)[0])
    table = np.arange(3_000_000).reshape(1500, 2000)
    part = initium.sample(initium.constant(table), (2, 1500, 2000), region=np.s_[1, 5::2])
    assert_same_bits(part, table[5::2].astype(np.float32))


@pytest.mark.parametrize("size", [4, 10**5])
def test_underflow_of_a_constant_is_judged_on_the_whole_array(size):
    values = np.full(size, -1e-9)
    with pytest.raises(ValueError, match="does not fit dtype float16"):
        initium.sample(initium.constant(values), size, dtype="float16")
    values[0] = 1  # now every shard is served, also one that holds only what rounds to zero
    shard = initium.sample(initium.constant(values), size, dtype="float16", region=np.s_[1:])
    assert_same_bits(shard, values[1:].astype(np.float16))
