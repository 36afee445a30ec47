"""initium beside the built-ins, as Markdown tables."""

import functools
import itertools
import os

import llama
import torch
from machine import DEVICE, best, by_clock, sized

import initium
from timing import cold, duration, heading

NAMED = {"layout": "out in", "seed": 0, "name": "w"}
DTYPES = "float32", "bfloat16"


def row(*cells):
    print(f"| {' | '.join(cells)} |")


def against(ours, theirs, target):
    """Both times, and the speed-up with its verdict."""
    verdict = "met" if theirs / ours >= target else "MISSED"
    return duration(ours), duration(theirs), f"{theirs / ours:.2f}×, {target}× {verdict}"


def elementwise_speed():
    import jax

    init, peers = torch.nn.init, jax.nn.initializers
    cases = {
        "uniform": (initium.uniform(bound=0.02), init.uniform_, peers.uniform(0.02), 1),
        "normal": (initium.normal(std=0.02), init.normal_, peers.normal(0.02), 1),
        "truncated": (
            *(initium.truncated_normal(std=1), init.trunc_normal_),
            *(peers.truncated_normal(1.0), 5),
        ),
    }
    heading(
        "Elementwise",
        *("", "of `fill_`", "initium", "torch.nn.init", "speed-up"),
        *("initium in JAX", "jitted JAX", "speed-up"),
    )
    key = jax.device_put(jax.random.key(0), jax.devices(sized("gpu", "cpu"))[0])
    for side, dtype in itertools.product(sized([4096, 8192, 16384, 32768], [32]), DTYPES):
        tensor = torch.empty(side, side, dtype=getattr(torch, dtype), device=DEVICE)
        limit = best(functools.partial(tensor.fill_, 0.5))
        for name, (ours, in_torch, in_jax, target) in cases.items():
            fused = best(functools.partial(initium.fill, tensor, ours, **NAMED))
            builtin = best(functools.partial(in_torch, tensor))
            torch.cuda.empty_cache()  # JAX cannot use what PyTorch keeps
            draws = (
                functools.partial(_sample_in_jax, ours, tensor.shape, dtype),
                functools.partial(in_jax, shape=(side, side), dtype=dtype),
            )
            in_xla = [best(functools.partial(jax.jit(draw), key), by_clock) for draw in draws]
            cells = *against(fused, builtin, target), *against(*in_xla, 1)
            row(f"{name}, {side}², {dtype}", f"{limit / fused:.0%}", *cells)


def _sample_in_jax(init, shape, dtype, key):
    return initium.sample(init, shape, layout="out in", seed=key, backend="jax", dtype=dtype)


def orthogonal_speed():
    """`orthogonal_` has no bfloat16, so it works in float32 and copies."""
    heading("Orthogonal", "", "initium", "orthogonal_", "speed-up")
    for side in sized([2048, 4096, 8192, 16384, 32768], [16]):
        single = torch.empty(side, side, device=DEVICE)
        builtin = best(functools.partial(torch.nn.init.orthogonal_, single))
        for dtype in DTYPES:
            tensor = single.to(getattr(torch, dtype))
            ours = best(functools.partial(initium.fill, tensor, initium.orthogonal(), **NAMED))
            theirs = builtin + best(functools.partial(tensor.copy_, single))
            row(f"{side}², {dtype}", *against(ours, theirs, 2))


def model_speed():
    def ours(model):
        initium.initialize(model, "llama", seed=0, device=DEVICE, dtype="bfloat16")

    def theirs(model):
        model.to_empty(device=DEVICE).init_weights()

    def warm(initialize):
        times = [by_clock(functools.partial(initialize, llama.Llama())) for _ in range(4)]
        return min(times[1:])

    heading("A model from meta", "", "initium", "to_empty and init_weights", "speed-up")
    row("Llama, 7B, bfloat16", *against(warm(ours), warm(theirs), 1))


def cold_speed():
    setup = (
        "import torch, initium, machine\n"
        "tensor = torch.ones(256, 256, dtype=torch.bfloat16, device=machine.DEVICE)\n"
        "machine.RUNTIME.synchronize()"
    )
    draw = f"initium.fill(tensor, initium.normal(std=1), **{NAMED}); machine.RUNTIME.synchronize()"
    heading("The first draw in a process, after CUDA is up", "", "initium", "under 0.5 s")
    for label, disabled in {"nothing cached": "1", "with the driver's cache": "0"}.items():
        os.environ["CUDA_CACHE_DISABLE"] = disabled
        seconds = cold(setup, draw, runs=sized(2, 1))
        row(label, duration(seconds), "met" if seconds < 0.5 else "MISSED")
