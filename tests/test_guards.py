"""The host route writes every byte of its target, and no byte around it.

Each target lies in a buffer of random bytes. The whole buffer must end up as NumPy leaves a copy of
it after assigning the values of the eager route, which has no compiled code and no addresses.
"""

import math
import random

import numpy as np
import pytest

import initium
from _initium_backends import numpy_dtype
from initium import Layout
from initium._compile.threads import GRAIN
from initium._compile.tiling import TILE
from initium._spec.dtypes import DTYPES
from routes import ROUTES, assert_same_bits

MARGIN = 2048  # bytes, more than the widest vector store
EDGES = [edge + miss for edge in (16, 32, 64, 128, TILE, 2 * TILE, 3 * TILE) for miss in (-1, 0, 1)]


@initium.initializer
def folded(xp, draw):
    return xp.maximum(draw.normal(), draw.uniform())


KINDS = {
    "constant": initium.ones(),
    "identity": initium.identity(),
    "unit_forget_gate": initium.unit_forget_gate(gates="f"),
    "uniform": initium.uniform(low=-1, high=2),
    "normal": initium.normal(std=1),
    "truncated_normal": initium.truncated_normal(std=1, mean=1),
    "sparse": initium.sparse(sparsity=0.4, std=1),
    "orthogonal": initium.orthogonal(gain=16),
    "delta_orthogonal": initium.delta_orthogonal(gain=16),
    "custom": folded(),
}
AXES = {"unit_forget_gate": "out batch", "delta_orthogonal": "out in kernel"}
PAIRS = [
    (kind, name)
    for kind, init in KINDS.items()
    for name, dtype in DTYPES.items()
    if not (init.random and dtype.kind == "integer")
]


def problem(rng, kind, long, short):
    """A shape with one long axis, and a layout for it."""
    axes = AXES.get(kind, "out in").split()
    rng.shuffle(axes)
    shape = [rng.choice(short) for _ in axes]
    shape[rng.randrange(len(axes))] = long
    sizes = dict(zip(axes, shape, strict=True))
    choices = [{}, {}]
    for count in (2, 3):
        if sizes["out"] % count == 0 and kind != "unit_forget_gate":
            turns = min(sizes["out"] // count, 8)
            choices += [{"groups": count}]
            choices += [{"blocks": count, "interleave": math.gcd(sizes["out"] // count, turns)}]
        if kind not in AXES and sizes["in"] % count == 0:
            choices += [{"channels_last": count}, {"channels_last": sizes["in"] // count}]
    return tuple(shape), Layout(axes, **rng.choice(choices))


def placed(rng, shape, dtype, dense):
    """Random bytes, and a function that views an array in them, not always an aligned one."""
    strides, span, offset = [0] * len(shape), dtype.itemsize, MARGIN + rng.randrange(64)
    for axis in rng.sample(range(len(shape)), len(shape)):
        stride = (
            span if dense else span * rng.choice([1, 1, 2]) + rng.choice([0, 0, dtype.itemsize])
        )
        strides[axis], span = stride, stride * shape[axis]
        if not dense and rng.random() < 0.3:
            strides[axis], offset = -stride, offset + span - stride
    buffer = np.random.default_rng(rng.getrandbits(32)).bytes(span + 2 * MARGIN + 64)
    return bytearray(buffer), lambda data: np.ndarray(shape, dtype, data, offset, strides)


def check(rng, init, shape, layout, dtype, *, plain):
    """`plain` fills the whole of a dense array; otherwise there are gaps, and a region or shard."""
    region = ()
    if not plain and rng.random() < 0.6:
        starts = [rng.randrange(min(size, 3)) for size in shape]
        region = tuple(slice(start, None, rng.choice([1, 1, 2])) for start in starts)
    options = {"layout": layout, "seed": rng.getrandbits(64), "name": "w", "region": region}
    values = ROUTES["numpy-eager"](init, shape, dtype=dtype, **options)
    shard = rng.random() < 0.5
    actual, view = placed(rng, values.shape if shard else shape, numpy_dtype(dtype), plain)
    print(shape, options, f"{shard=}", view(actual).strides)

    expected = actual.copy()
    view(expected)[() if shard else region] = values
    initium.fill(view(actual), init, shape=shape if shard else None, **options)
    assert_same_bits(np.frombuffer(actual, np.uint8), np.frombuffer(expected, np.uint8))


@pytest.mark.parametrize(("kind", "dtype"), PAIRS)
def test_every_kind_and_dtype_around_the_edges_of_vectors_and_tiles(kind, dtype):
    rng = random.Random(f"{kind} {dtype}")
    for long in (1, 2, *EDGES):
        check(rng, KINDS[kind], *problem(rng, kind, long, [1]), dtype, plain=True)
        check(rng, KINDS[kind], *problem(rng, kind, long, [1, 2, 3, 6]), dtype, plain=False)


@pytest.mark.parametrize("dtype", ["float8_e5m2", "bfloat16", "float32", "float64", "complex128"])
def test_every_short_length(dtype):
    rng = random.Random(dtype)
    for length in range(1, 200):
        check(rng, KINDS["normal"], (length,), "out", dtype, plain=True)


@pytest.mark.parametrize("threads", [2, 3, 7])
@pytest.mark.parametrize("kind", KINDS)
def test_several_threads(kind, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    rng = random.Random(f"{kind} {threads}")
    short = 3 if kind == "delta_orthogonal" else 6
    for plain in (True, False):
        long = max(threads, 4) * GRAIN // short + rng.randrange(TILE)
        dtype = rng.choice(["float8_e4m3fn", "float16", "float32", "complex64"])
        init = KINDS[kind]
        if kind == "constant":  # an array is copied in pieces, and a number only when very large
            shape, layout = (long, short), "out in"
            init = initium.constant(np.arange(long * short).reshape(shape) % 13)
        else:
            shape, layout = problem(rng, kind, long, [short])
        check(rng, init, shape, layout, dtype, plain=plain)
