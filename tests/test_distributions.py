"""The values follow their distributions, by SciPy's account."""

import math

import numpy as np
import pytest
from scipy import special, stats

import initium
from initium._kernels.normal import quantile

N = 2**21


def draw(init, shape=(N,), *, seed=0, name="w", **options):
    layout = "out" if len(shape) == 1 else "out in"
    return initium.sample(init, shape, layout=layout, seed=seed, name=name, **options)


def wide(array):
    return array.astype(np.float64)


CASES = [
    (initium.uniform(low=-0.3, high=0.9), stats.uniform(-0.3, 1.2)),
    (initium.normal(std=0.0371, mean=0.0113), stats.norm(0.0113, 0.0371)),
    (initium.truncated_normal(std=0.02), stats.truncnorm(-2, 2, 0, 0.02)),
    (initium.truncated_normal(std=2, mean=1, cut=(-1, 4)), stats.truncnorm(-1, 4, 1, 2)),
    (initium.truncated_normal(std=1, low=5.5, high=1e6), stats.truncnorm(5.5, 1e6)),
    (initium.truncated_normal(std=1, low=1), stats.truncnorm(1, np.inf)),
    (initium.truncated_normal(std=1, high=-8), stats.truncnorm(-np.inf, -8)),
    (initium.truncated_normal(std=1, low=7.9, high=8.1), stats.truncnorm(7.9, 8.1)),
    (initium.truncated_normal(std=100, low=-2, high=2), stats.truncnorm(-0.02, 0.02, 0, 100)),
    (initium.truncated_normal(std=1, cut=0.03), stats.truncnorm(-0.03, 0.03)),
    (initium.truncated_normal(std=1, corrected=True), stats.truncnorm(-2, 2, 0, 1 / 0.87962566103)),
]


@pytest.mark.parametrize(("init", "law"), CASES, ids=[str(init) for init, _ in CASES])
class TestAgainstScipy:
    def test_shape_of_the_distribution(self, init, law):
        assert stats.kstest(wide(draw(init, (2**18,))), law.cdf).pvalue > 1e-3

    def test_moments_and_bounds(self, init, law):
        x, (low, high) = wide(draw(init)), law.support()
        assert abs(x.mean() - law.mean()) < 4 * law.std() / math.sqrt(N)
        assert x.std() == pytest.approx(law.std(), rel=4 * math.sqrt(2 / N))
        assert stats.skew(x) == pytest.approx(law.stats("s"), abs=0.02)
        assert stats.kurtosis(x) == pytest.approx(law.stats("k"), rel=0.03, abs=0.02)
        assert low <= x.min() <= x.max() <= high

    def test_description(self, init, law):
        d = initium.describe(init, (N,))
        assert (d.mean, d.std) == pytest.approx((law.mean(), law.std()), rel=1e-4, abs=1e-12)
        assert (d.low, d.high) == pytest.approx(law.support())


def test_tails_past_four_sigma():
    x = np.concatenate([draw(initium.normal(std=1), (2**24,), seed=seed) for seed in range(4)])
    for cut in (3, 4, 4.5, 5):
        for count in ((x > cut).sum(), (x < -cut).sum()):
            assert stats.binomtest(int(count), x.size, stats.norm.sf(cut)).pvalue > 1e-3
    far = wide(np.abs(x[np.abs(x) > 4]))
    assert stats.kstest(far, stats.truncnorm(4, np.inf).cdf).pvalue > 1e-3


def test_the_quantile_is_within_its_stated_error_out_to_the_last_cell():
    mass = np.concatenate([np.linspace(1e-4, 0.5, 10**6), np.geomspace(2.0**-83, 1e-2, 10**6)])
    below, above = mass.astype(np.float32), (1 - mass).astype(np.float32)
    assert np.abs(quantile(np, below, above, 2) - special.ndtri(mass)).max() < 1e-5
    assert np.array_equal(quantile(np, above, below, 2), -quantile(np, below, above, 2))
    assert quantile(np, np.float32([1]), np.float32([2.0**-32]), 1)[0] > 6.2


@pytest.mark.parametrize("init", [initium.normal(std=1), initium.uniform(bound=math.sqrt(3))])
class TestIndependence:
    @staticmethod
    def assert_uncorrelated(rows):
        """All pairs of rows have the correlations of independent ones."""
        z = np.corrcoef(rows)[np.triu_indices(len(rows), 1)] * math.sqrt(rows.shape[1])
        assert np.abs(z).max() < stats.norm.isf(1e-3 / z.size)
        assert stats.kstest(z, "norm").pvalue > 1e-3

    def test_rows(self, init):
        self.assert_uncorrelated(draw(init, (256, 8192)))

    def test_columns(self, init):
        self.assert_uncorrelated(draw(init, (8192, 256)).T)

    def test_adjacent_seeds(self, init):
        self.assert_uncorrelated(np.stack([draw(init, (8192,), seed=s) for s in range(200)]))

    def test_similar_names(self, init):
        self.assert_uncorrelated(np.stack([draw(init, (8192,), name=f"l{i}") for i in range(200)]))

    def test_adjacent_raw_keys_even_at_a_shift(self, init):
        keys = [np.uint32([i // 10, i % 10]) for i in range(100)]
        rows = [draw(init, (1, 8202), seed=key, name=None)[0] for key in keys]
        self.assert_uncorrelated(np.stack([row[9 - i % 10 :][:8192] for i, row in enumerate(rows)]))

    def test_spectrum_is_that_of_a_random_matrix(self, init):
        largest = np.linalg.norm(draw(init, (1024, 1024)), 2)
        assert largest == pytest.approx(2 * math.sqrt(1024), rel=0.015)


@pytest.mark.parametrize(
    ("init", "shape", "expected"),
    [
        (initium.glorot_uniform(), (2, 4), {"high": 1, "variance": 1 / 3}),
        (initium.glorot_uniform(), (6, 12), {"high": 0.57735, "variance": 1 / 9}),
        (initium.xavier_uniform(), (20, 10), {"high": 0.44721, "low": -0.44721}),
        (initium.fan_in_uniform(), (7, 10), {"high": 0.31623}),
        (initium.he_normal(), (7, 10), {"std": 0.44721, "high": math.inf}),
        (initium.he_normal(), (128, 3, 5, 5), {"std": math.sqrt(2 / 75), "fan_out": 3200}),
        (initium.he_normal(truncated=True), (7, 10), {"std": 0.44721, "high": 1.016827}),
        (initium.he_uniform(slope=math.sqrt(5)), (7, 10), {"high": 0.31623}),
        (initium.kaiming_normal(mode="fan_out", gain=2), (8, 3), {"std": 1}),
        (initium.lecun_uniform(), (7, 12), {"high": 0.5}),
        (initium.lecun_normal(fan_in=100), (7, 12), {"std": 0.1, "fan_in": 100}),
        (initium.glorot_normal(), (3, 5), {"std": 0.5}),
        (initium.variance_scaling(scale=3, mode="fan_geo_avg"), (4, 36), {"std": 0.5}),
    ],
)
def test_published_values(init, shape, expected):
    d = initium.describe(init, shape, layout="out in ...")
    assert {key: getattr(d, key) for key in expected} == pytest.approx(expected, rel=2e-5)
    x = initium.sample(
        init, (10**5 // math.prod(shape), *shape), layout="batch out in ...", seed=0, name="w"
    )
    assert wide(x).std() == pytest.approx(d.std, rel=0.01)


def test_unit_forget_gate():
    assert np.flatnonzero(initium.sample(initium.unit_forget_gate(), 400)).tolist() == [
        *range(100, 200)
    ]
    haiku = initium.sample(initium.unit_forget_gate(gates="igfo"), 8)
    assert haiku.tolist() == [0, 0, 0, 0, 1, 1, 0, 0]
    labelled = initium.Layout("batch out", blocks="iofg")
    assert (
        initium.sample(initium.unit_forget_gate(), (2, 4), layout=labelled).tolist()
        == [[0, 0, 1, 0]] * 2
    )
