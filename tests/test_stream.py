"""The stream: published vectors, then the reference, then the known answers, then every route."""

import math
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import initium
import reference
from initium import _known_answers
from initium._kernels.threefry import threefry
from initium._spec.dtypes import DTYPES
from reference.formats import FORMATS

CASES = _known_answers.load()

# Counter, key, and the outputs after 13 and 20 rounds, from Random123's kat_vectors.
RANDOM123 = [
    ((0, 0), (0, 0), (0x9D1C5EC6, 0x8BD50731), (0x6B200159, 0x99BA4EFE)),
    ((0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0xFD36D048, 0x2D17272C), (0x1CB996FC, 0xBB002BE7)),
    (
        (0x243F6A88, 0x85A308D3),
        (0x13198A2E, 0x03707344),
        (0xBA3E4725, 0xF27D669E),
        (0xC4923A9C, 0x483DF7A0),
    ),
]


@pytest.mark.parametrize(("counter", "key", "after_13", "after_20"), RANDOM123)
def test_threefry_gives_the_published_vectors(counter, key, after_13, after_20):
    assert reference.threefry(key, counter) == after_13
    assert reference.threefry(key, counter, rounds=20) == after_20

    k0, k1, row, column = np.array([*key, *counter], np.uint32).view(np.int32)[:, None]
    outputs = np.concat(threefry(np, (k0, k1), row, column))
    assert tuple(outputs.view(np.uint32)) == after_13


@pytest.mark.parametrize("dtype", [name for name in FORMATS if "complex" not in name])
def test_the_reference_rounds_and_encodes_as_numpy_does(dtype):
    form, numpy_dtype = FORMATS[dtype], getattr(ml_dtypes, dtype, dtype)
    rng = np.random.default_rng(0)
    # Few significant bits make ties common, and the exponents reach float16's subnormals.
    numbers = np.ldexp(rng.integers(-4095, 4096, 4000), rng.integers(-36, -4, 4000)).clip(-240, 240)
    rounded = [form.round(number) for number in numbers.tolist()]
    assert reference.to_bytes(rounded, dtype) == numbers.astype(numpy_dtype).tobytes()
    assert form.largest == float(ml_dtypes.finfo(numpy_dtype).max)


def test_the_file_is_what_the_reference_draws():
    tool = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "write_known_answers.py"))
    assert tool["FILE"].read_text(encoding="utf-8") == tool["text"]()


def test_the_file_holds_every_float_and_complex_dtype():
    inexact = {name for name, dtype in DTYPES.items() if dtype.kind != "integer"}
    assert {case.options["dtype"] for case in CASES} == inexact


def test_every_route_gives_the_known_answers(route):
    differences = {
        case.title: case.difference(route(case.init, case.shape, **case.options))
        for case in CASES
        if route.has(case.options["dtype"])
    }
    assert {title: text for title, text in differences.items() if text} == {}


def assert_follows_the_page(init, shape, dtype):
    options = {"seed": 5, "name": "w", "dtype": dtype}
    values = reference.sample(init.to_config(), shape, layout={"axes": "out in"}, **options)
    actual = initium.sample(init, shape, layout="out in", **options)
    assert actual.ravel().tolist() == values
    assert actual.tobytes() == reference.to_bytes(values, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "complex64"])
@pytest.mark.parametrize(
    "init",
    [
        initium.uniform(low=-1, high=0),
        initium.uniform(low=1, high=1.002),
        initium.normal(std=0, mean=0.3),
        initium.truncated_normal(std=1e-6, high=0),
        initium.truncated_normal(std=2, mean=1, low=-0.5, high=4),
        initium.truncated_normal(std=1, cut=(0, math.inf), corrected=True),
        initium.truncated_normal(std=1, cut=(-20, 1), corrected=True),
        initium.truncated_normal(std=1, cut=(7.5, 8)),
        initium.truncated_normal(std=1, cut=0.0215),  # just thin enough to be a uniform
        initium.truncated_normal(std=1, cut=0.0216),
        initium.variance_scaling(mode="fan_avg", fan_in=7.5),
        initium.sparse(sparsity=0.28),  # 0.28 · 25 is just over 7 in float64
        initium.sparse(sparsity=0.5, std=0),
        initium.sparse(sparsity=1),
        initium.identity(gain=-0.3),
        initium.orthogonal(gain=-0.3),
        initium.orthogonal(gain=0),
    ],
    ids=repr,
)
def test_the_corners_of_each_scheme_follow_the_page(init, dtype):
    assert_follows_the_page(init, (25, 6), dtype)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 1), "float64"),
        ((3, 66), "float32"),  # the last width with short rows
        ((3, 67), "float32"),
        ((34, 140), "complex128"),
        ((130, 130), "float64"),  # three blocks
        ((257, 257), "float32"),  # blocks of 128
    ],
)
def test_each_branch_of_orthogonal_follows_the_page(shape, dtype):
    assert_follows_the_page(initium.orthogonal(), shape, dtype)


@initium.initializer
def uniform_minus_normal(xp, draw):
    return draw.uniform(low=0, high=1) - draw.normal(std=2)


def test_a_users_draws_come_from_successive_substreams():
    key = reference.keys.named_key(5, "w")
    first, second = (
        reference.sample(init.to_config(), (9,), seed=reference.substream(key, n), dtype="float64")
        for n, init in enumerate([initium.uniform(low=0, high=1), initium.normal(std=2)])
    )
    actual = initium.sample(uniform_minus_normal(), 9, seed=5, name="w", dtype="float64")
    assert actual.tolist() == np.subtract(first, second).tolist()
