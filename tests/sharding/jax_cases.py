"""What each process of `jax.distributed` runs. It returns its shards, and the test joins them."""

import os
import random

import jax
import numpy as np
from flax import nnx
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import initium
from initium import jax as initializers

SHAPE = (24, 48)
NAMED = {"layout": "in out", "seed": 3, "name": "w"}
HE = initium.he_normal()


def draws():
    """For each kind of draw, the (index, values) of this process's shards."""
    rank, count = jax.process_index(), jax.process_count()
    grid = np.array(jax.devices()).reshape(count, 2)
    auto, explicit = (Mesh(grid, ("p", "d"), (x, x)) for x in (AxisType.Auto, AxisType.Explicit))
    split, replicas = NamedSharding(auto, P("p", "d")), NamedSharding(auto, P(None, "d"))
    key, he = initializers.key(3, "w"), initializers.bridge(HE)

    def draw(device, init=HE, **options):
        return initium.sample(init, SHAPE, backend="jax", device=device, **NAMED | options)

    found = {
        "replicated": draw(NamedSharding(auto, P())),
        "orthogonal": draw(split, initium.orthogonal()),
        "jit": jax.jit(lambda key: he(key, SHAPE), out_shardings=split)(key),
        "generator": draw(replicas, seed=np.random.default_rng(rank)),
        "unseeded": draw(replicas, seed=None),
    }
    with jax.set_mesh(explicit):
        found["out_sharding"] = he(key, SHAPE, out_sharding=P("d", "p"))
    variable = nnx.Param(draw(replicas, initium.zeros()))
    found["unseeded-variable"] = initium.fill(variable, HE, layout="in out").get_value()
    found["unseeded-keras"] = _keras_kernel(rank, count)
    for size in range(1, count + 1):  # the other processes hold nothing
        last = Mesh(grid[-size:], ("p", "d"))
        found[f"over-{size}"] = draw(NamedSharding(last, P("p", "d")))
        found[f"unseeded-over-{size}"] = draw(NamedSharding(last, P()), seed=None)
    return {
        name: [(shard.index, np.array(shard.data)) for shard in array.addressable_shards]
        for name, array in found.items()
    }


def _keras_kernel(rank, count):
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    from initium.keras import HeNormal

    random.seed(rank)  # where Keras picks a seed
    mesh = keras.distribution.DeviceMesh((count, 2), ["batch", "model"], jax.devices())
    layouts = keras.distribution.LayoutMap(mesh)
    layouts[".*kernel"] = (None, "model")
    with keras.distribution.ModelParallel(layout_map=layouts).scope():
        layer = keras.layers.Dense(SHAPE[1], use_bias=False, kernel_initializer=HeNormal())
        layer.build((None, SHAPE[0]))
    return layer.kernel.value
