"""Where keys come from, and what a name decides."""

import jax
import numpy as np
import pytest
import tensorflow as tf
import torch

import initium
from routes import assert_same_bits

INIT = initium.normal(std=1)


def draw(**options):
    return np.asarray(initium.sample(INIT, 16, **options))


@pytest.mark.parametrize(
    ("backend", "reseed"), [("torch", torch.manual_seed), ("tensorflow", tf.random.set_seed)]
)
def test_no_seed_follows_the_framework(backend, reseed):
    reseed(1)
    first, second = draw(backend=backend), draw(backend=backend)
    reseed(1)
    initium.sample(initium.zeros(), 4, backend=backend)  # takes nothing from the generator
    assert_same_bits(draw(backend=backend), first)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_no_seed_elsewhere_is_fresh_each_time(backend):
    assert not np.array_equal(draw(backend=backend), draw(backend=backend))


def test_no_seed_in_a_graph_is_fresh_on_each_call():
    graph = tf.function(lambda: initium.sample(INIT, 16, backend="tensorflow"), autograph=False)
    assert not np.array_equal(graph(), graph())


@pytest.mark.parametrize(
    "make",
    [
        np.random.default_rng,
        np.random.RandomState,
        lambda seed: torch.Generator().manual_seed(seed),
        tf.random.Generator.from_seed,
    ],
)
def test_a_generator_advances_and_serves_any_backend(make):
    generator = make(5)
    first, second = draw(seed=generator), draw(seed=generator)
    assert not np.array_equal(first, second)
    assert_same_bits(draw(seed=make(5), backend="jax"), first)
    assert not np.array_equal(draw(seed=make(5), name="w"), first)


@pytest.mark.parametrize("xla", [False, True])
def test_a_traced_tensorflow_seed(xla):
    def graph(seed):
        return initium.sample(INIT, 16, seed=seed, name="w", backend="tensorflow")

    traced = tf.function(graph, jit_compile=xla, autograph=False)(tf.constant([0, 7]))
    assert_same_bits(traced.numpy(), draw(seed=jax.random.key(7), name="w"))


def test_our_values_are_unrelated_to_those_jax_derives_from_the_key():
    key = jax.random.key(0)
    ours = initium.sample(INIT, (1, 10**5), seed=key)[0]
    assert abs(np.corrcoef(ours, jax.random.normal(key, (10**5,)))[0, 1]) < 0.013


@pytest.mark.parametrize("seed", [np.int64(7), np.array(7), torch.tensor(7), jax.numpy.int32(7)])
def test_integer_seeds_of_any_type(seed):
    assert_same_bits(draw(seed=seed, name="w"), draw(seed=7, name="w"))


def test_seed_and_name_do_not_run_together():
    pairs = [(1, "1w"), (11, "w"), (1, "w"), (1, "W"), (2**32 + 1, "w"), (2**64 - 1, "é")]
    assert len({draw(seed=seed, name=name).tobytes() for seed, name in pairs}) == len(pairs)


def test_a_default_tf_function_with_autograph(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")
    variable = tf.Variable(tf.zeros((4, 3)))

    @tf.function
    def graph():
        inits = [initium.he_normal(truncated=True), initium.truncated_normal(std=1, low=0)]
        inits += [initium.constant(2), initium.orthogonal(gain=initium.gain("gelu"))]
        options = {"layout": initium.Layout("out in", blocks="ab"), "seed": 0, "name": "w"}
        initium.fill(variable, inits[0], **options)
        layers = {"fc": initium.layers.Dense(3, 4)}
        made = initium.parameters(layers, seed=0, backend="tensorflow")["fc"]["weight"]
        return [made, *[initium.sample(i, (4, 3), backend="tensorflow", **options) for i in inits]]

    for traced, direct in zip(graph(), graph.python_function(), strict=True):
        assert_same_bits(traced.numpy(), direct.numpy())


@pytest.mark.parametrize("xla", [False, True])
def test_a_seeded_draw_is_computed_by_the_graph_and_not_stored_in_it(xla):
    def seeded():
        return initium.sample(INIT, 4096, seed=0, name="w", backend="tensorflow")

    graph = tf.function(seeded, jit_compile=xla)
    assert_same_bits(graph().numpy(), initium.sample(INIT, 4096, seed=0, name="w"))
    if xla:
        assert " xor(" in graph.experimental_get_compiler_ir()("optimized_hlo")
