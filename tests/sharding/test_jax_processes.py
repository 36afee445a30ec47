"""Four processes under `jax.distributed`, with two devices each. NumPy's draw is the oracle."""

import numpy as np
import pytest

import initium
import worlds
from routes import assert_same_bits
from sharding.jax_cases import HE, NAMED, SHAPE


@pytest.fixture(scope="module")
def world():
    return worlds.run("sharding.jax_cases", "draws", 4, engine="jax")


def gathered(world, name):
    """The whole array, once every replica has been found equal to it."""
    shards = [shard for process in world for shard in process[name]]
    whole = np.full(SHAPE, np.nan, np.float32)
    for index, values in shards:
        whole[index] = values
    for index, values in shards:
        assert_same_bits(values, whole[index])
    return whole


@pytest.mark.parametrize(
    "name", ["over-1", "over-2", "over-3", "over-4", "replicated", "jit", "out_sharding"]
)
def test_the_shards_gather_to_the_bits_of_one_device(world, name):
    assert_same_bits(gathered(world, name), initium.sample(HE, SHAPE, **NAMED))


def test_an_orthogonal_matrix_is_one_matrix(world):
    expected = initium.sample(initium.orthogonal(), SHAPE, **NAMED)
    assert_same_bits(gathered(world, "orthogonal"), expected)


def test_the_first_generator_decides(world):
    expected = initium.sample(HE, SHAPE, **NAMED | {"seed": np.random.default_rng(0)})
    assert_same_bits(gathered(world, "generator"), expected)


def test_unseeded_replicas_are_equal(world):
    names = [name for name in world[0] if name.startswith("unseeded")]
    deviations = [gathered(world, name).std() for name in names]
    assert deviations == pytest.approx([(2 / SHAPE[0]) ** 0.5] * len(names), rel=0.2)
    assert len(set(deviations)) == len(names) == 7
