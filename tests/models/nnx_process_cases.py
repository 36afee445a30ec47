"""What each process of `jax.distributed` runs."""

import jax
import numpy as np
import pytest
from flax import nnx

import initium


def model(sharding=None):
    rngs = nnx.Rngs(0)
    fc = nnx.Linear(8, 4, kernel_metadata={"out_sharding": sharding}, rngs=rngs)
    return nnx.Sequential(fc, nnx.Dropout(0.5, rngs=rngs))


def shards():
    """This process's shards of the kernel, and its copy of the dropout's key."""
    for seed in (None, np.random.default_rng(0)):
        with pytest.raises(ValueError, match="each of the 2 processes other weights"):
            initium.initialize(nnx.eval_shape(model), "flax", seed=seed)
    with jax.set_mesh(jax.sharding.Mesh(np.array(jax.devices()), "x")):
        abstract = nnx.eval_shape(lambda: model(("x", None)))
        fc, drop = initium.initialize(abstract, "flax", seed=jax.random.key(0)).layers
    key = jax.random.key_data(drop.rngs.key[...].addressable_data(0))
    return [np.asarray(x.data) for x in fc.kernel[...].addressable_shards], key.tolist()
