"""Orthogonal, identity and sparse weights."""

import math
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from scipy import stats
from threadpoolctl import threadpool_limits

import initium
from initium import Layout
from routes import assert_same_bits, eager

ORTHOGONAL = initium.orthogonal()


def draw(init, shape, layout="out in ...", seed=0, **options):
    return initium.sample(init, shape, layout=layout, seed=seed, name="w", **options)


def error(matrix):
    q = matrix.reshape(len(matrix), -1).astype(np.result_type(matrix, np.float64))
    q = q if q.shape[0] <= q.shape[1] else q.T
    return np.abs(q @ q.conj().T - np.eye(len(q))).max()


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 9), (3, 2), (64, 64), (65, 65), (513, 130), (40, 20_000), (32, 3, 3, 3)]
)
@pytest.mark.parametrize(
    ("dtype", "limit"),
    [("float32", 2e-6), ("float64", 1e-12), ("complex64", 2e-6), ("complex128", 1e-12)],
)
def test_orthogonality(shape, dtype, limit):
    assert error(draw(ORTHOGONAL, shape, dtype=dtype)) < limit


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 2e-6), ("float64", 1e-12)])
def test_orthogonality_of_a_large_matrix_and_of_many_small_ones(dtype, limit):
    assert error(draw(ORTHOGONAL, (1500, 1500), dtype=dtype)) < limit
    for size, count in [(1, 10**6), (2, 10**5), (5, 20_000), (40, 500)]:
        q = draw(ORTHOGONAL, (count, size, size), "batch out in", dtype=dtype).astype(float)
        assert np.abs(q @ q.mT - np.eye(size)).max() < limit


@pytest.mark.parametrize(("size", "count"), [(2, 4000), (5, 4000), (70, 600)])
def test_haar_against_scipy(size, count):
    ours = draw(ORTHOGONAL, (count, size, size), "batch out in").astype(float)
    theirs = stats.ortho_group.rvs(size, count, random_state=0)
    measures = [lambda q: q[:, 0, 0], lambda q: q[:, -1, -1], lambda q: q[:, -1, 0]]
    measures += [lambda q: np.linalg.trace(q).round(4), lambda q: np.linalg.trace(q @ q).round(4)]
    for measure in measures:
        assert stats.ks_2samp(measure(ours), measure(theirs)).pvalue > 1e-3
    assert stats.binomtest(int((np.linalg.det(ours) > 0).sum()), count).pvalue > 1e-3


def test_unitary_against_scipy():
    ours = draw(ORTHOGONAL, (4000, 4, 4), "batch out in", dtype="complex64")
    theirs = stats.unitary_group.rvs(4, 4000, random_state=0)
    for measure in (lambda q: q[:, 0, 0], lambda q: q[:, 3, 3], np.linalg.trace, np.linalg.det):
        for part in (np.real, np.angle):
            assert stats.ks_2samp(part(measure(ours)), part(measure(theirs))).pvalue > 1e-3


def test_entries_of_a_tall_matrix_are_coordinates_of_a_sphere():
    q = draw(ORTHOGONAL, (100, 300, 20), "batch out in").astype(float)
    law = stats.beta(149.5, 149.5, loc=-1, scale=2)
    for entries in (np.linalg.diagonal(q), q[:, 0, :], q[:, -1, :]):
        assert stats.kstest(entries.ravel(), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_blas_or_thread_count_changes_a_bit(dtype):
    reference = draw(ORTHOGONAL, (700, 900), dtype=dtype)
    with threadpool_limits(1):
        assert_same_bits(draw(ORTHOGONAL, (900, 700), "in out", dtype=dtype).T, reference)
    for_torch = draw(ORTHOGONAL, (700, 900), dtype=dtype, backend=eager("torch"))
    assert_same_bits(for_torch.numpy(), reference)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_narrow_orthogonal_is_the_float32_result_rounded(dtype):
    init = initium.orthogonal(gain=1.7)
    assert_same_bits(draw(init, (300, 200), dtype=dtype), draw(init, (300, 200)).astype(dtype))
    assert error(draw(init, (300, 200)) / 1.7) < 2e-6


def test_a_device_without_float64_gets_the_host_matrix():
    backend = eager("torch")
    backend.has_float64 = lambda device: False
    made = draw(ORTHOGONAL, (9, 5), dtype="bfloat16", backend=backend)
    assert torch.equal(made, draw(ORTHOGONAL, (9, 5), dtype="bfloat16", backend="torch"))


@pytest.mark.parametrize(
    "shape", [(1024, 1024), (2048, 1024), (256, 8192), (200_000, 8), (1024, 32, 32)]
)
def test_orthogonal_peak_memory(shape):
    draw(ORTHOGONAL, (2, 2))
    tracemalloc.start()
    size = draw(ORTHOGONAL, shape, "batch " * (len(shape) - 2) + "out in").nbytes
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak <= 5 * size


def test_a_strided_region_computes_only_its_matrices(route):
    options = {"layout": "batch out in", "seed": 0, "name": "w"}
    ends = route(ORTHOGONAL, (2**27, 8, 8), region=np.s_[:: 2**27 - 1], **options)
    for end, index in zip(ends, (0, -1), strict=True):
        assert_same_bits(end, initium.sample(ORTHOGONAL, (2**27, 8, 8), region=index, **options))


def test_each_group_is_orthogonal():
    weight = draw(ORTHOGONAL, (12, 2, 3, 3), Layout("out in ...", groups=3))
    assert max(error(group) for group in np.split(weight, 3)) < 2e-6


def test_delta_orthogonal_keeps_the_norm_of_each_pixel():
    weight = draw(initium.delta_orthogonal(), (8, 5, 3, 3), backend="torch")
    x = torch.randn(2, 5, 6, 6, generator=torch.Generator().manual_seed(0))
    y = torch.nn.functional.conv2d(x, weight, padding=1)
    torch.testing.assert_close(y.norm(dim=1), x.norm(dim=1))
    assert weight.count_nonzero() == 40


@pytest.mark.parametrize(
    ("shape", "groups"), [((6, 4, 3), 1), ((6, 4, 3, 5), 2), ((8, 1, 3, 3, 3), 8), ((4, 6, 1), 2)]
)
def test_identity_is_pytorchs_dirac(shape, groups):
    ours = draw(initium.identity(), shape, Layout("out in ...", groups=groups), backend="torch")
    assert torch.equal(ours, torch.nn.init.dirac_(torch.empty(shape), groups))


@pytest.mark.parametrize("dtype", ["float32", "float16", "float8_e4m3fn", "complex64"])
@pytest.mark.parametrize(
    ("outputs", "sparsity"), [(1, 0.5), (7, 0), (7, 1), (10, 0.1), (1001, 0.9)]
)
def test_sparse_has_an_exact_count_of_zeros_for_each_input(outputs, sparsity, dtype):
    weight = draw(initium.sparse(sparsity=sparsity), (2, 500, outputs), "batch in out", dtype=dtype)
    assert set((weight == 0).sum(axis=2).ravel()) == {math.ceil(sparsity * outputs)}


def test_sparse_values_are_normal_and_patterns_follow_the_seed():
    init = initium.sparse(sparsity=0.5, std=0.3)
    weight = draw(init, (300, 300))
    assert stats.kstest(weight[weight != 0], stats.norm(0, 0.3).cdf).pvalue > 1e-3
    assert_same_bits(draw(init, (300, 300)), weight)
    assert np.mean((draw(init, (300, 300), seed=1) == 0) == (weight == 0)) == pytest.approx(
        0.5, abs=0.01
    )


@pytest.mark.parametrize(("outputs", "zeros"), [(2, 1), (5, 2), (8, 4), (11, 3)])
def test_every_pattern_of_zeros_is_equally_likely(outputs, zeros):
    weight = draw(initium.sparse(sparsity=(zeros - 0.5) / outputs), (outputs, 100_000))
    _, counts = np.unique(2 ** np.arange(outputs) @ (weight == 0), return_counts=True)
    assert len(counts) == math.comb(outputs, zeros)
    assert stats.chisquare(counts).pvalue > 1e-3


def test_the_zeros_of_two_outputs_are_unrelated():
    mask = draw(initium.sparse(sparsity=0.5), (256, 20_000)) == 0
    z = (np.corrcoef(mask)[np.triu_indices(256, 1)] + 1 / 255) * math.sqrt(20_000)
    assert np.abs(z).max() < stats.norm.isf(1e-3 / z.size)
    assert z.std() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("init", "shape"),
    [
        (initium.orthogonal(gain=2), (40, 30)),
        (initium.delta_orthogonal(), (40, 30, 3)),
        (initium.identity(gain=-2), (40, 30, 3)),
        (initium.sparse(sparsity=0.3), (300, 300)),
        (initium.unit_forget_gate(), (40,)),
        (initium.constant([1, 2, 6]), (4, 3)),
    ],
    ids=str,
)
def test_descriptions_match_the_values(init, shape):
    layout = "out in ..." if len(shape) > 1 else "out"
    d, x = initium.describe(init, shape, layout=layout), draw(init, shape, layout)
    assert (x.mean(), x.std()) == pytest.approx((d.mean, d.std), abs=4 * d.std / math.sqrt(x.size))
    assert d.low <= x.min() <= x.max() <= d.high
