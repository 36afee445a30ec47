"""Random shapes, layouts, regions and memory orders, against the reference."""

import math
import random
from typing import NamedTuple

import jax
import numpy as np
import pytest
import tensorflow as tf
import torch

import initium
import reference
from initium import Layout
from routes import ROUTES, assert_same_bits, eager

SCHEMES = {
    "uniform": initium.glorot_uniform(),
    "normal": initium.he_normal(truncated=True),
    "sparse": initium.sparse(sparsity=0.4),
    "identity": initium.identity(gain=0.7),
    "orthogonal": initium.orthogonal(),
    "delta_orthogonal": initium.delta_orthogonal(gain=2),
}
GUARD = 99


class Problem(NamedTuple):
    init: initium.Initializer
    shape: tuple
    options: dict  # the layout, seed, name and region
    dtype: str

    def expected(self, **changes):
        options = self.options | {"layout": self.options["layout"].to_config()} | changes
        values = reference.sample(self.init.to_config(), self.shape, dtype=self.dtype, **options)
        shape = np.empty(self.shape)[options["region"]].shape
        return np.array(values, self.dtype).reshape(shape)


def random_problem(scheme, number):
    rng = random.Random(f"{scheme} {number}")
    while True:
        shape, layout = random_layout(rng, scheme)
        if math.prod(shape) <= 1500:
            break
    named = rng.randint(0, layout.axes.count("batch"))
    name = "{batch}." * named + rng.choice(["weight", "layer.weight"])
    if isinstance(layout.blocks, tuple) and not isinstance(layout.blocks[0], int):
        name += rng.choice(["", "_{block}"])
    region = tuple(random_entry(rng, size) for size in shape[: rng.randint(0, len(shape))])
    options = {"layout": layout, "seed": rng.getrandbits(64), "name": name, "region": region}
    dtype = rng.choice(["float32", "float32", "float64", "float16", "complex64"])
    return Problem(SCHEMES[scheme], shape, options, dtype)


def random_layout(rng, scheme):
    kernels = 0 if scheme == "sparse" else rng.randint(scheme == "delta_orthogonal", 2)
    counts = {"out": rng.choice([1, 1, 2]), "in": rng.choice([1, 1, 2]), "kernel": kernels}
    roles = [role for role, count in counts.items() for _ in range(count)]
    roles += ["batch"] * rng.choice([0, 0, 1, 2])
    rng.shuffle(roles)
    shape = [rng.randint(1, 4) for _ in roles]
    shape[rng.randrange(len(shape))] *= rng.choice([1, 1, 1, 19])  # past a vector's width

    options = {}
    if kernels:
        options |= {"flipped": rng.random() < 0.5, "transposed": rng.random() < 0.3}
        options["stride"] = rng.choice([2, [rng.randint(1, 3) for _ in range(kernels)]])
    match rng.choice(["plain", "groups", "groups", "blocks", "blocks"]):
        case "groups":
            options |= {"groups": rng.randint(2, 6), "group_axis": rng.choice(["out", "in"])}
            shape[roles.index(options["group_axis"])] *= options["groups"]
        case "blocks":
            turns, count, equal = rng.randint(1, 3), rng.randint(1, 3), rng.random() < 0.5
            sizes = [turns * (2 if equal else rng.randint(1, 3)) for _ in range(count)]
            labels = list("qkv"[:count])
            spellings = [count, labels] if equal else [sizes, dict(zip(labels, sizes, strict=True))]
            options |= {"blocks": rng.choice(spellings), "interleave": turns}
            shape[roles.index("out")] = sum(sizes)
    if roles.count("in") == 1 and not kernels and "groups" not in options and rng.random() < 0.7:
        options["channels_last"] = rng.randint(2, 5)
        shape[roles.index("in")] *= options["channels_last"]
    return tuple(shape), Layout(roles, **options)


def random_entry(rng, size):
    start = rng.randrange(size)
    part = slice(start, rng.randint(start + 1, size), rng.randint(1, 3))
    stepped = slice(None, None, rng.randint(2, 3))
    return rng.choice([slice(None), stepped, part, part, start, start - size])


def guarded_view(rng, shape, dtype, steps):
    """A buffer of guard values, and a view into it with gaps, in a random order of axes."""
    order = rng.sample(range(len(shape)), len(shape))
    strides = [rng.choice(steps) for _ in shape]
    spans = [size * abs(step) for size, step in zip(shape, strides, strict=True)]
    buffer = np.full([spans[axis] + 2 for axis in order], GUARD, dtype)
    inside = buffer.transpose(np.argsort(order))[(*[slice(1, -1)] * len(shape), ...)]
    return buffer, inside[(*[slice(None, None, step) for step in strides], ...)]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_sample_equals_the_reference(scheme):
    for number in range(60):
        init, shape, options, dtype = problem = random_problem(scheme, number)
        print(problem)
        expected = problem.expected()
        for route in ("numpy", "numpy-eager", "torch-eager"):
            assert_same_bits(ROUTES[route](init, shape, dtype=dtype, **options), expected)


@pytest.mark.parametrize("route", ["strict", "jax-jit", "tensorflow-xla"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_sample_by_the_slower_routes_equals_the_reference(scheme, route):
    problem = random_problem(scheme, route)._replace(dtype="float32")
    assert_same_bits(
        ROUTES[route](problem.init, problem.shape, **problem.options), problem.expected()
    )


@pytest.mark.parametrize("target", ["numpy", "torch", "numpy-eager"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_fill_writes_its_region_and_nothing_else(scheme, target, monkeypatch):
    if target == "numpy-eager":
        monkeypatch.setattr("_initium_backends.owner", lambda array: eager("numpy"))
    rng = random.Random(f"{scheme} {target}")
    for number in range(30):
        init, shape, options, dtype = problem = random_problem(scheme, f"{target} {number}")
        print(problem)
        expected, shard = problem.expected(), rng.random() < 0.5
        steps = [1, 1, 2] if target == "torch" else [1, 1, 2, -1, -2]
        buffer, view = guarded_view(rng, expected.shape if shard else shape, dtype, steps)

        array = torch.from_numpy(view) if target == "torch" else view
        initium.fill(array, init, shape=shape if shard else None, **options)

        written = view if shard else view[(*options["region"], ...)]
        assert_same_bits(written, expected)
        written[...] = GUARD
        assert (buffer == GUARD).all()


@pytest.mark.parametrize(
    "layout",
    [
        Layout("out batch"),
        Layout("out batch", blocks=4, interleave=3),
        Layout("out batch", blocks=(4, 14, 6), interleave=2),
        Layout("out batch", blocks="fogi", interleave=2),
    ],
    ids=repr,
)
def test_the_forget_gate_equals_the_reference(layout):
    options = {"layout": layout, "region": (slice(1, None, 2),)}
    problem = Problem(initium.unit_forget_gate(), (24, 2), options, "float32")
    for route in ("numpy", "torch-eager"):
        assert_same_bits(ROUTES[route](problem.init, (24, 2), **options), problem.expected())


def from_numpy(generator):
    return reference.key_from_bits(int.from_bytes(generator.bytes(8), "little"))


def from_torch(generator):
    bits = torch.empty((), dtype=torch.int64).random_(-(2**63), None, generator=generator)
    return reference.key_from_bits(int(bits))


def from_jax(key):
    return reference.key_from_words(jax.random.key_data(key).tolist())


def from_tensorflow(generator):
    return reference.key_from_words(generator.uniform_full_int((2,), tf.int32).numpy().tolist())


# How to make a seed, and how the page gets a key from an equal one.
SEEDS = {
    "numpy generator": (lambda: np.random.default_rng(1), from_numpy),
    "numpy legacy generator": (lambda: np.random.RandomState(1), from_numpy),
    "torch generator": (lambda: torch.Generator().manual_seed(1), from_torch),
    "jax key": (lambda: jax.random.split(jax.random.key(1))[0], from_jax),
    "jax raw key": (lambda: jax.random.split(jax.random.PRNGKey(1))[0], from_jax),
    "jax key of four words": (lambda: jax.random.key(1, impl="rbg"), from_jax),
    "tensorflow generator": (lambda: tf.random.Generator.from_seed(1), from_tensorflow),
    "tensorflow seed": (lambda: tf.constant([-3, 4]), lambda _: reference.key_from_words([-3, 4])),
    "tensorflow int64 seed": (
        lambda: tf.constant([2**32 + 3, 4], tf.int64),
        lambda _: reference.key_from_words([3, 1, 4, 0]),
    ),
}


def stacked_blocks(name):
    options = {"layout": Layout("batch out in", blocks="q k"), "name": name, "region": ()}
    return Problem(initium.he_normal(), (2, 6, 5), options, "float32")


@pytest.mark.parametrize("name", [None, "layers.{batch}.weight"])
@pytest.mark.parametrize(("make", "key_from"), SEEDS.values(), ids=SEEDS)
def test_each_kind_of_seed_gives_the_key_on_the_page(make, key_from, name):
    init, shape, options, _ = problem = stacked_blocks(name)
    expected = problem.expected(seed=key_from(make()))
    for route in ("numpy", "torch-eager"):
        assert_same_bits(ROUTES[route](init, shape, seed=make(), **options), expected)


@pytest.mark.parametrize("kind", ["jax key", "jax key of four words", "tensorflow int64 seed"])
def test_a_traced_seed_gives_the_key_on_the_page(kind):
    (make, key_from), backend = SEEDS[kind], kind.split()[0]
    init, shape, options, _ = problem = stacked_blocks("layers.{batch}.weight")
    compiler = jax.jit if backend == "jax" else tf.function
    draw = compiler(lambda seed: initium.sample(init, shape, seed=seed, backend=backend, **options))
    assert_same_bits(np.asarray(draw(make())), problem.expected(seed=key_from(make())))


def test_without_a_seed_pytorch_gives_the_key_from_its_global_generator():
    init, shape, options, _ = problem = stacked_blocks(None)
    expected = problem.expected(seed=from_torch(torch.Generator().manual_seed(1)))
    with torch.random.fork_rng():
        torch.manual_seed(1)
        assert_same_bits(ROUTES["torch"](init, shape, **options), expected)
