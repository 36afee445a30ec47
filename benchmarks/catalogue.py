"""Structured schemes, layouts, shapes and dtypes, filled in place."""

import tracemalloc
from functools import partial

import jax
import keras
import torch

import initium
from initium import Layout
from timing import best, cold, duration, heading, row


def ours(init, tensor, layout="out in", name="w"):
    return best(lambda: initium.fill(tensor, init, layout=layout, seed=0, name=name))


def structured():
    heading("Structured schemes")
    key = jax.random.key(0)
    for shape in [(64, 64), (1024, 1024), (2048, 2048), (4096, 4096), (4096, 1024), (1024, 4096)]:
        tensor = torch.empty(shape)
        in_jax = jax.jit(partial(jax.nn.initializers.orthogonal(), shape=shape))
        peers = {
            "torch": best(partial(torch.nn.init.orthogonal_, tensor)),
            "jax.jit": best(lambda in_jax=in_jax: in_jax(key).block_until_ready()),
        }
        if tensor.numel() <= 2**22:  # Keras is the slowest by far, and would take minutes
            peers["Keras"] = best(partial(keras.initializers.Orthogonal(), shape))
        row(f"orthogonal, {shape[0]} × {shape[1]}", ours(initium.orthogonal(), tensor), peers)

    tensor = torch.empty(4096, 4096)
    peer = {"torch": best(lambda: torch.nn.init.sparse_(tensor, 0.5))}
    row("sparse, 4096²", ours(initium.sparse(sparsity=0.5), tensor), peer)
    limit = {"fill_": best(lambda: tensor.fill_(1))}
    row("identity, 4096²", ours(initium.identity(), tensor), limit)
    row("constant, 4096²", ours(initium.constant(0.1), tensor), limit)


def layouts():
    heading("Layouts, He normal, about 16 million values", "", "time", "for each value / plain")
    init = initium.he_normal()
    plain = ours(init, torch.empty(4096, 4096)) / 4096**2
    qkv = {"q": 3072, "k": 512, "v": 512}
    for label, shape, layout, name in [
        ("grouped", (4096, 448, 3, 3), Layout("out in ...", groups=8), "w"),
        (
            "grouped, transposed",
            (2048, 512, 4, 4),
            Layout("in out ...", groups=32, transposed=True),
            "w",
        ),
        (
            "depthwise",
            (7, 7, 171_000, 2),
            Layout("... in out", groups=171_000, group_axis="in"),
            "w",
        ),
        ("fused, unequal", (4096, 4096), Layout("out in", blocks=qkv), "w"),
        ("fused by head, last axis", (4096, 4096), Layout("in out", blocks=qkv, interleave=8), "w"),
        ("alternate columns", (4096, 4096), Layout("in out", blocks="a b", interleave=2048), "w"),
        ("64 named slices", (64, 512, 512), "batch out in", "{batch}.w"),
    ]:
        tensor = torch.empty(shape)
        time = ours(init, tensor, layout, name)
        print(f"| {label} | {duration(time)} | {time / tensor.numel() / plain:.2f} |", flush=True)


def shapes():
    heading("Shapes and dtypes, normal")
    for label, tensor in {
        "a vector of 5,000,011": torch.empty(5_000_011),
        "1,000,003 × 3": torch.empty(1_000_003, 3),
        "333 × 777": torch.empty(333, 777),
        "channels-last 3 × 3 kernel": torch.empty(
            512, 513, 3, 3, memory_format=torch.channels_last
        ),
        "a transposed view": torch.empty(3001, 1001).T,
        "100 columns of a wider matrix": torch.empty(30_000, 400)[:, :100],
        **{
            name: torch.empty(2048, 2048, dtype=getattr(torch, name))
            for name in ("bfloat16", "float16", "float64", "complex64")
        },
    }.items():
        time = best(partial(initium.fill, tensor, initium.normal(std=1)))
        row(label, time, {"torch": best(partial(torch.nn.init.normal_, tensor))})


def memory():
    heading("Scratch memory while filling a float32 tensor", "", "scratch", "scratch / tensor")
    for label, init, shape in [
        ("truncated normal", initium.truncated_normal(std=1), (16384, 16384)),
        ("sparse", initium.sparse(sparsity=0.5), (4096, 4096)),
        ("orthogonal", initium.orthogonal(), (1024, 1024)),
        ("orthogonal", initium.orthogonal(), (4096, 4096)),
        ("orthogonal", initium.orthogonal(), (1024, 4096)),
    ]:
        tensor = torch.empty(shape)
        initium.fill(tensor[:2, :2], init, layout="out in")  # compiles
        tracemalloc.start()  # our temporaries are all Python's or NumPy's
        initium.fill(tensor, init, layout="out in")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        cells = f"{label}, {shape[0]} × {shape[1]}", f"{peak / 1e6:.2f} MB"
        print(f"| {' | '.join(cells)} | {peak / tensor.nbytes:.2f} |", flush=True)


def traced_orthogonal():
    heading("`orthogonal` under `jax.jit`")
    setup = "import jax, initium.jax; key = jax.random.key(0).block_until_ready()"
    for side in (512, 2048):
        call = f"jax.jit(lambda k: {{}}.orthogonal()(k, ({side}, {side})))(key).block_until_ready()"
        mine, theirs = (
            cold(setup, call.format(m), 1) for m in ("initium.jax", "jax.nn.initializers")
        )
        row(f"{side}², with compilation", mine, {"JAX": theirs})


def main():
    structured()
    layouts()
    shapes()
    memory()
    traced_orthogonal()
