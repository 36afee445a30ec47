"""Every scheme through every interface, on awkward shapes, views and dtypes: the worst ratios."""

import contextlib
import math
import sys
from collections import defaultdict
from functools import partial

import jax
import keras
import numpy as np
import torch

import initium
import timing
from initium import jax as our_jax
from initium import keras as our_keras
from initium import torch as our_torch

SHAPES = {  # as (out, in, *kernel)
    "vector": (1_500_007,),
    "tall": (350_003, 3),
    "wide": (3, 350_003),
    "odd": (1031, 1013),
    "3×3 kernel": (347, 353, 3, 3),
    "depthwise": (120_011, 1, 3, 3),
    "large": (3001, 2503),
    "small vector": (77,),
    "small matrix": (37, 53),
    "small kernel": (24, 3, 5, 5),
    "medium matrix": (211, 317),
}
VIEWS = {
    "channels-last": ("3×3 kernel", lambda x: x.to(memory_format=torch.channels_last)),
    "transposed": ("odd", lambda x: x.T.contiguous().T),
    "column shard": ("odd", lambda x: x.repeat(1, 3)[:, 1013:2026]),
}
DTYPES = ("bfloat16", "float16", "float64", "complex64")

# Each scheme in the core, in `torch.nn.init`, in `jax.nn.initializers` and in Keras.
SCHEMES = {
    "uniform": (initium.uniform(low=0, high=1), "uniform_", "uniform", "RandomUniform"),
    "normal": (initium.normal(std=1), "normal_", "normal", "RandomNormal"),
    "truncated": (
        initium.truncated_normal(std=1),
        "trunc_normal_",
        "truncated_normal",
        "TruncatedNormal",
    ),
    "Glorot uniform": (
        initium.glorot_uniform(),
        "xavier_uniform_",
        "glorot_uniform",
        "GlorotUniform",
    ),
    "He normal": (initium.he_normal(), "kaiming_normal_", "he_normal", "HeNormal"),
    "sparse": (initium.sparse(sparsity=0.1), "sparse_", None, None),
    "orthogonal": (initium.orthogonal(), "orthogonal_", "orthogonal", "Orthogonal"),
    "delta-orthogonal": (initium.delta_orthogonal(), None, "delta_orthogonal", None),
}


def tensor(shape, dtype, view):
    return view(torch.zeros(shape, dtype=getattr(torch, dtype)))


def in_place(module, scheme, target):
    arguments = (0.1,) if scheme == "sparse" else ()
    return partial(getattr(module, SCHEMES[scheme][1]), target, *arguments)


def channels_last(shape):
    return (*shape[2:], *shape[1::-1])


def core(scheme, shape, dtype, view):
    target, layout = tensor(shape, dtype, view), "out in ..." if shape[1:] else "out"
    ours = partial(initium.fill, target, SCHEMES[scheme][0], layout=layout, seed=0, name="w")
    return ours, in_place(torch.nn.init, scheme, target)


def core_numpy(scheme, shape, dtype, view):
    generator, layout = np.random.default_rng(0), "out in ..." if shape[1:] else "out"
    draw = {"uniform": generator.random, "normal": generator.standard_normal}[scheme]
    options = {"layout": layout, "seed": 0, "name": "w", "dtype": dtype}
    return partial(initium.sample, SCHEMES[scheme][0], shape, **options), partial(
        draw, shape, dtype
    )


def torch_dropin(scheme, shape, dtype, view):
    target = tensor(shape, dtype, view)
    return [in_place(module, scheme, target) for module in (our_torch, torch.nn.init)]


def jax_dropin(scheme, shape, dtype, view):
    """The peer is compiled beforehand, which is its fastest form."""
    ours, theirs = (getattr(x, SCHEMES[scheme][2])() for x in (our_jax, jax.nn.initializers))
    arguments = jax.random.key(0), channels_last(shape), jax.numpy.dtype(dtype)
    inits = ours, jax.jit(theirs, static_argnums=(1, 2))
    return [lambda init=init: init(*arguments).block_until_ready() for init in inits]


def keras_dropin(scheme, shape, dtype, view):
    inits = (getattr(module, SCHEMES[scheme][3])() for module in (our_keras, keras.initializers))
    return [partial(init, channels_last(shape), dtype) for init in inits]


def whole_model(scheme, shape, dtype, view):
    layer = torch.nn.Conv2d(1, 1, 1, bias=False) if shape[2:] else torch.nn.Linear(1, 1, False)
    layer.weight = torch.nn.Parameter(tensor(shape, dtype, view), requires_grad=False)
    ours = partial(initium.initialize, layer, SCHEMES[scheme][0], seed=0)
    return ours, in_place(torch.nn.init, scheme, layer.weight)


INTERFACES = {
    "`fill`": core,
    "`sample`, NumPy": core_numpy,
    "PyTorch drop-in": torch_dropin,
    "JAX drop-in": jax_dropin,
    "Keras drop-in": keras_dropin,
    "`initialize`, one layer": whole_model,
}


def cases(interface):
    yield from ((label, shape, "float32", torch.detach) for label, shape in SHAPES.items())
    yield from ((dtype, SHAPES["odd"], dtype, torch.detach) for dtype in DTYPES)
    if interface in (core, torch_dropin, whole_model):
        yield from ((label, SHAPES[key], "float32", view) for label, (key, view) in VIEWS.items())


def ratio(interface, scheme, shape, dtype, view):
    """None where there is no peer, or where it refuses the case."""
    wide = jax.enable_x64(True) if dtype == "float64" else contextlib.nullcontext()
    if interface is whole_model and len(shape) == 1:
        return None
    if interface is keras_dropin and scheme == "orthogonal" and max(shape) > 10**5:
        return None  # the peer needs minutes
    with wide:
        try:
            ours, theirs = interface(scheme, shape, dtype, view)
            theirs()
        except Exception:
            return None
        return timing.best(theirs, 0.02, rest=0.02) / timing.best(ours, 0.02, rest=0.05)


def main(only=()) -> None:
    found = defaultdict(lambda: defaultdict(dict))
    for name, interface in INTERFACES.items():
        for scheme in only or SCHEMES:
            for label, shape, *rest in cases(interface):
                if speed_up := ratio(interface, scheme, shape, *rest):
                    found[math.prod(shape) >= 10**6][name, scheme][label] = speed_up
    for large, title, goal in ((True, "From a million values up", 2), (False, "Small weights", 1)):
        timing.heading(title, "interface", "scheme", "worst", "best", f"below {goal}×")
        for key, ratios in found[large].items():
            ranked = sorted(ratios, key=ratios.get)
            ends = (f"{ratios[label]:.2f}× ({label})" for label in (ranked[0], ranked[-1]))
            short = ", ".join(label for label in ranked if ratios[label] < goal)
            print(f"| {' | '.join([*key, *ends, short])} |")


if __name__ == "__main__":
    main(sys.argv[1:])
