"""`sample` and `fill` beside each framework's own initializers, at 4096 × 4096 in float32."""

import os
import subprocess
import sys
from functools import partial

import jax
import keras
import numpy as np
import tensorflow as tf
import torch

import initium
from timing import best, cold, duration, heading, row

SHAPE = (4096, 4096)
NAMED = {"layout": "out in", "seed": 0, "name": "w"}
KEY = jax.random.key(0)
KINDS = {
    "uniform": (initium.uniform(bound=1), "uniform_", "uniform", "RandomUniform"),
    "normal": (initium.normal(std=1), "normal_", "normal", "RandomNormal"),
    "truncated normal": (
        initium.truncated_normal(std=1),
        "trunc_normal_",
        "truncated_normal",
        "TruncatedNormal",
    ),
}


def xla(function):
    return tf.function(function, jit_compile=True, autograph=False)


def jitted(function):
    compiled = jax.jit(function)
    return lambda: compiled(KEY).block_until_ready()


def measure(init, in_torch, in_jax, in_keras):
    """For each table, our time and the peers' times."""
    tensor, rng = torch.empty(SHAPE), np.random.default_rng(0)
    torch_init = getattr(torch.nn.init, in_torch)
    jax_init = partial(getattr(jax.nn.initializers, in_jax)(), shape=SHAPE)
    keras_init = getattr(keras.initializers, in_keras)()

    def new(backend):
        return best(
            lambda: jax.block_until_ready(initium.sample(init, SHAPE, backend=backend, **NAMED))
        )

    peers = {
        "torch": best(lambda: torch_init(tensor)),
        "jax.jit": best(jitted(jax_init)),
        "Keras": best(lambda: keras_init(SHAPE)),
        "Keras, XLA": best(xla(lambda: keras_init(SHAPE))),
    }
    traced = partial(initium.sample, init, SHAPE)
    rows = {
        "in place": (best(lambda: initium.fill(tensor, init, **NAMED)), peers),
        "new, PyTorch": (new("torch"), {"torch": best(lambda: torch_init(torch.empty(SHAPE)))}),
        "new, JAX": (new("jax"), {"jax": best(lambda: jax_init(KEY).block_until_ready())}),
        "new, TensorFlow": (new("tensorflow"), {"Keras": peers["Keras"]}),
        "in jax.jit": (
            best(jitted(lambda key: traced(seed=key, backend="jax"))),
            {"jax.jit": peers["jax.jit"]},
        ),
        "in TensorFlow XLA": (
            best(xla(lambda: traced(backend="tensorflow"))),
            {"Keras, XLA": peers["Keras, XLA"]},
        ),
    }
    if method := {"uniform": rng.random, "normal": rng.standard_normal}.get(in_jax):
        rows["new, NumPy"] = new("numpy"), {"numpy": best(lambda: method(SHAPE, np.float32))}
    return rows


def avx2_only():
    """Hold both us and PyTorch to AVX2, in a new process."""
    script = """if True:
        import initium, torch, timing
        from initium._compile import jit
        jit.processor()
        jit.processor = lambda: jit.Processor("haswell", "+avx2")
        w = torch.empty(4096, 4096)
        print(timing.best(lambda: initium.fill(w, initium.normal(std=1))))
        print(timing.best(lambda: torch.nn.init.normal_(w)))
    """
    environment = {**os.environ, "ATEN_CPU_CAPABILITY": "avx2"}
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=environment, cwd=sys.path[0]
    )
    ours, theirs = map(float, output.split())
    row("normal, in place, AVX2 only", ours, {"torch": theirs})


def main():
    tensor = torch.empty(SHAPE)
    limit = best(lambda: tensor.fill_(1))
    heading("The core, 4096²", "", "initium", "fastest peer", "speed-up", "time / `fill_`")
    for kind, names in KINDS.items():
        for label, (ours, peers) in measure(*names).items():
            row(f"{kind}, {label}", ours, peers, f"{ours / limit:.1f}")
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        avx2_only()

    heading("A new process", "", "time")
    draw = "initium.sample(initium.normal(std=1), (1024, 1024))"
    print(f"| `import initium`, after NumPy | {duration(cold('import numpy', 'import initium'))} |")
    print(f"| the first draw, 1024², with compilation | {duration(cold('import initium', draw))} |")
