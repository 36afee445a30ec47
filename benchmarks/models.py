"""`initialize` beside each framework's own way to draw a model's weights again."""

import equinox
import jax
import keras
from flax import linen, nnx
from torch import nn

import initium
import timing

WIDTH, BLOCKS, VOCABULARY = 768, 12, 20_000  # 100 million parameters
SMALL, FEW = ("dense", 16, 16), 1000


def resnet50():
    """Each layer's kind and sizes. Initializing needs no forward pass."""
    convolutions, inputs = [(3, 64, 7)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        convolutions.append((inputs, 4 * width, 1))
        for _ in range(blocks):
            convolutions += [(inputs, width, 1), (width, width, 3), (width, 4 * width, 1)]
            inputs = 4 * width
    for sizes in convolutions:
        yield from (("conv", *sizes), ("batch_norm", sizes[1]))
    yield "dense", inputs, 1000


def transformer():
    yield "embedding", VOCABULARY, WIDTH
    for _ in range(BLOCKS):
        yield from (("layer_norm", WIDTH), ("attention", WIDTH), ("layer_norm", WIDTH))
        yield from (("dense", WIDTH, 4 * WIDTH), ("dense", 4 * WIDTH, WIDTH))


def in_torch(layers):
    kinds = {
        "conv": lambda *sizes: nn.Conv2d(*sizes, bias=False),
        "batch_norm": nn.BatchNorm2d,
        "layer_norm": nn.LayerNorm,
        "dense": nn.Linear,
        "embedding": nn.Embedding,
        "attention": lambda width: nn.MultiheadAttention(width, 12),
    }
    model = nn.ModuleList(kinds[kind](*sizes) for kind, *sizes in layers)

    def own():
        for layer in model.modules():
            getattr(layer, "reset_parameters", getattr(layer, "_reset_parameters", int))()

    return lambda: initium.initialize(model, "torch", seed=0), own


def in_keras(layers):
    def built(layer, *shape, inputs=1):
        layer.build(*[(1, *shape)] * inputs)
        return layer

    make = keras.layers
    kinds = {
        "conv": lambda i, o, k: built(make.Conv2D(o, k, use_bias=False), k, k, i),
        "batch_norm": lambda width: built(make.BatchNormalization(), width),
        "layer_norm": lambda width: built(make.LayerNormalization(), width),
        "dense": lambda i, o: built(make.Dense(o), i),
        "embedding": lambda *sizes: built(make.Embedding(*sizes)),
        "attention": lambda w: built(make.MultiHeadAttention(12, w // 12), 1, w, inputs=2),
    }
    model = keras.Layer()
    model.parts = [kinds[kind](*sizes) for kind, *sizes in layers]
    model.build(None)
    pairs = [
        (variable, getattr(layer, f"{variable.name}_initializer"))
        for layer in model._flatten_layers()
        for variable in layer._trainable_variables + layer._non_trainable_variables
    ]

    def own():
        for variable, initializer in pairs:
            variable.assign(initializer(variable.shape, variable.dtype))

    return lambda: initium.initialize(model, "keras", seed=0), own


def in_nnx(layers):
    kinds = {
        "conv": lambda i, o, k, rngs: nnx.Conv(i, o, (k, k), use_bias=False, rngs=rngs),
        "batch_norm": nnx.BatchNorm,
        "layer_norm": nnx.LayerNorm,
        "dense": nnx.Linear,
        "embedding": nnx.Embed,
        "attention": lambda width, rngs: nnx.MultiHeadAttention(12, width, rngs=rngs),
    }

    def build():
        rngs = nnx.Rngs(0)
        return nnx.List(kinds[kind](*sizes, rngs=rngs) for kind, *sizes in layers)

    model = build()
    return done(lambda: initium.initialize(model, "flax", seed=0)), done(build)


def in_equinox(layers):
    make = equinox.nn
    kinds = {
        "conv": lambda *sizes, key: make.Conv2d(*sizes, use_bias=False, key=key),
        "batch_norm": lambda width, key: make.BatchNorm(width, "batch", mode="batch"),
        "layer_norm": lambda width, key: make.LayerNorm(width),
        "dense": make.Linear,
        "embedding": make.Embedding,
        "attention": lambda width, key: make.MultiheadAttention(12, width, key=key),
    }

    def build():
        pairs = zip(layers, jax.random.split(jax.random.key(0), len(layers)), strict=True)
        return make.Sequential([kinds[kind](*sizes, key=key) for (kind, *sizes), key in pairs])

    model = build()
    return done(lambda: initium.initialized(model, "torch", seed=0)), done(build)


def in_linen(layers):
    ones = jax.numpy.ones
    kinds = {
        "conv": lambda i, o, k: linen.Conv(o, (k, k), use_bias=False)(ones((1, 1, 1, i))),
        "batch_norm": lambda width: linen.BatchNorm(True)(ones((1, width))),
        "layer_norm": lambda width: linen.LayerNorm()(ones(width)),
        "dense": lambda i, o: linen.Dense(o)(ones(i)),
        "embedding": lambda *sizes: linen.Embed(*sizes)(ones(1, int)),
        "attention": lambda width: linen.MultiHeadAttention(12)(ones((1, width))),
    }

    class Model(linen.Module):
        @linen.compact
        def __call__(self):
            return [kinds[kind](*sizes) for kind, *sizes in layers]

    return (
        done(lambda: initium.initialized(Model(), "flax", inputs=(), seed=0)),
        done(lambda: Model().init(jax.random.key(0))),
    )


def done(function):
    return lambda: jax.block_until_ready(function())


MODELS = {"ResNet-50": resnet50, "transformer": transformer}
FRAMEWORKS = {
    "PyTorch": (in_torch, "`reset_parameters`"),
    "Keras": (in_keras, "its initializers"),
    "NNX": (in_nnx, "the constructor"),
    "Equinox": (in_equinox, "the constructor"),
    "linen": (in_linen, "`init`"),
}


def compare(label, layers, framework, budget=0.6):
    build, peer = FRAMEWORKS[framework]
    ours, theirs = (timing.best(call, budget) for call in build(list(layers)))
    timing.row(f"{label}, {framework}", ours, {peer: theirs})


def main() -> None:
    timing.heading("Whole models, warm")
    for label, layers in MODELS.items():
        for framework in FRAMEWORKS:
            compare(label, layers(), framework)
    timing.heading("Many dense layers of 16 × 16")
    for framework in ("PyTorch", "Keras", "NNX"):
        compare(f"{FEW:,} layers", [SMALL] * FEW, framework, budget=0)
        many = timing.best(FRAMEWORKS[framework][0]([SMALL] * 10 * FEW)[0], budget=0)
        print(f"| {10 * FEW:,} layers, {framework} | {timing.duration(many)} | | | |")

    timing.heading("Whole models, cold: the first call in a new process")
    for label, layers in MODELS.items():
        for framework in ("PyTorch", "linen"):
            build, peer = FRAMEWORKS[framework]
            setup = f"import models as m; calls = m.{build.__name__}(list(m.{layers.__name__}()))"
            ours, theirs = (timing.cold(setup, f"calls[{which}]()", runs=1) for which in (0, 1))
            timing.row(f"{label}, {framework}", ours, {peer: theirs})


if __name__ == "__main__":
    main()
