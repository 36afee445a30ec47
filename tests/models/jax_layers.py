"""Each kind of layer in PyTorch and in the JAX libraries, and the checks that all must pass."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import nnx
from scipy import stats

import initium
from initium import layers

KEY = jax.random.key(0)
# Nothing is zero or one, so that a misplaced bias or statistic shows.
NOISE = initium.uniform(low=0.3, high=0.9)
RECIPE = initium.Recipe(
    "torch",
    bias=NOISE,
    scale=NOISE,
    offset=NOISE,
    running_mean=NOISE,
    running_var=NOISE,
    slope=NOISE,
)


def rngs():
    return nnx.Rngs(0)


def data(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


class Case(NamedTuple):
    """`shape` is that of PyTorch's input. Flax has the channels of an `image` last."""

    torch: Callable
    shape: tuple[int, ...]
    declared: layers.Layer | None
    nnx: Callable | None = None
    linen: Callable | None = None
    equinox: Callable | None = None
    image: bool = False

    def expected(self):
        layer = initium.initialize(self.torch().eval(), RECIPE, seed=3, prefix="a")
        x = torch.from_numpy(data(*self.shape))
        if isinstance(layer, torch.nn.MultiheadAttention):
            return layer(x, x, x)[0].detach().numpy()
        y = layer(x)
        return (y[0] if isinstance(y, tuple) else y).detach().numpy()

    def by_flax(self, function):
        x = data(*self.shape)
        return np.moveaxis(function(np.moveaxis(x, 1, -1)), -1, 1) if self.image else function(x)


def _transposed(flag):
    options = {"padding": "VALID", "transpose_kernel": flag}
    return Case(
        lambda: torch.nn.ConvTranspose2d(4, 6, (3, 2), (2, 1)),
        (2, 4, 5, 5),
        layers.ConvTranspose(4, 6, (3, 2), stride=(2, 1)),
        lambda: nnx.ConvTranspose(4, 6, (3, 2), (2, 1), **options, rngs=rngs()),
        lambda: nn.ConvTranspose(6, (3, 2), (2, 1), **options),
        lambda: eqx.nn.ConvTranspose2d(4, 6, (3, 2), (2, 1), key=KEY),
        image=True,
    )


def _lstm(nnx_cell, linen_cell):
    return Case(
        lambda: torch.nn.LSTM(4, 6, batch_first=True),
        (2, 3, 4),
        layers.LSTM(4, 6),
        lambda: nnx.RNN(nnx_cell(4, 6, rngs=rngs())),
        lambda: nn.RNN(linen_cell(6)),
        lambda: eqx.nn.LSTMCell(4, 6, key=KEY),
    )


CASES = {
    "dense": Case(
        lambda: torch.nn.Linear(4, 6),
        (2, 4),
        layers.Dense(4, 6),
        lambda: nnx.Linear(4, 6, rngs=rngs()),
        lambda: nn.Dense(6),
        lambda: eqx.nn.Linear(4, 6, key=KEY),
    ),
    "einsum": Case(
        lambda: torch.nn.Linear(4, 6),
        (2, 4),
        layers.Dense(4, 6),
        lambda: nnx.Einsum("...i,oi->...o", (6, 4), (6,), rngs=rngs()),
        lambda: nn.Einsum((6, 4), "...i, oi -> ...o"),
    ),
    "sequential": Case(
        lambda: torch.nn.Sequential(torch.nn.Linear(4, 7), torch.nn.ReLU(), torch.nn.Linear(7, 3)),
        (2, 4),
        None,
        lambda: nnx.Sequential(
            nnx.Linear(4, 7, rngs=rngs()), nnx.relu, nnx.Linear(7, 3, rngs=rngs())
        ),
        lambda: nn.Sequential([nn.Dense(7), nn.relu, nn.Dense(3)]),
        lambda: eqx.nn.MLP(4, 3, 7, 1, key=KEY),
    ),
    "grouped conv": Case(
        lambda: torch.nn.Conv2d(4, 6, (3, 2), groups=2),
        (2, 4, 5, 5),
        layers.Conv(4, 6, (3, 2), groups=2),
        lambda: nnx.Conv(4, 6, (3, 2), padding="VALID", feature_group_count=2, rngs=rngs()),
        lambda: nn.Conv(6, (3, 2), padding="VALID", feature_group_count=2),
        lambda: eqx.nn.Conv2d(4, 6, (3, 2), groups=2, key=KEY),
        image=True,
    ),
    "conv 1d": Case(
        lambda: torch.nn.Conv1d(4, 6, 3),
        (2, 4, 5),
        layers.Conv(4, 6, (3,)),
        lambda: nnx.Conv(4, 6, 3, padding="VALID", rngs=rngs()),
        lambda: nn.Conv(6, 3, padding="VALID"),
        lambda: eqx.nn.Conv1d(4, 6, 3, key=KEY),
        image=True,
    ),
    "transposed": _transposed(False),
    "transposed kernel": _transposed(True)._replace(equinox=None),
    "grouped transposed": Case(
        lambda: torch.nn.ConvTranspose1d(4, 6, 3, 2, groups=2),
        (2, 4, 5),
        layers.ConvTranspose(4, 6, (3,), stride=2, groups=2),
        equinox=lambda: eqx.nn.ConvTranspose1d(4, 6, 3, 2, groups=2, key=KEY),
    ),
    "batch norm": Case(
        lambda: torch.nn.BatchNorm1d(4),
        (2, 4),
        layers.BatchNorm(4, statistics=True),
        lambda: nnx.BatchNorm(4, use_running_average=True, rngs=rngs()),
        lambda: nn.BatchNorm(use_running_average=True),
    ),
    "layer norm": Case(
        lambda: torch.nn.LayerNorm(4),
        (2, 4),
        layers.LayerNorm(4),
        lambda: nnx.LayerNorm(4, epsilon=1e-5, rngs=rngs()),
        lambda: nn.LayerNorm(1e-5),
        lambda: eqx.nn.LayerNorm(4),
    ),
    "rms norm": Case(
        lambda: torch.nn.RMSNorm(4, 1e-6),
        (2, 4),
        layers.LayerNorm(4, bias=False),
        lambda: nnx.RMSNorm(4, rngs=rngs()),
        nn.RMSNorm,
        lambda: eqx.nn.RMSNorm(4, 1e-6, use_bias=False),
    ),
    "group norm": Case(
        lambda: torch.nn.GroupNorm(2, 4),
        (2, 4, 5),
        layers.GroupNorm(4, groups=2),
        lambda: nnx.GroupNorm(4, 2, epsilon=1e-5, rngs=rngs()),
        lambda: nn.GroupNorm(2, epsilon=1e-5),
        lambda: eqx.nn.GroupNorm(2, 4),
        image=True,
    ),
    "instance norm": Case(
        lambda: torch.nn.InstanceNorm1d(4, affine=True),
        (2, 4, 5),
        layers.GroupNorm(4, groups=4),
        lambda: nnx.InstanceNorm(4, epsilon=1e-5, rngs=rngs()),
        lambda: nn.InstanceNorm(1e-5),
        image=True,
    ),
    "prelu": Case(torch.nn.PReLU, (2, 4), layers.PReLU(), nnx.PReLU, nn.PReLU, eqx.nn.PReLU),
    "attention": Case(
        lambda: torch.nn.MultiheadAttention(6, 2, batch_first=True),
        (2, 3, 6),
        layers.Attention(6, 2),
        lambda: nnx.MultiHeadAttention(2, 6, decode=False, rngs=rngs()),
        lambda: nn.MultiHeadAttention(2),
        lambda: eqx.nn.MultiheadAttention(2, 6, *[None] * 5, *[True] * 4, key=KEY),
    ),
    "rnn": Case(
        lambda: torch.nn.RNN(4, 6, batch_first=True),
        (2, 3, 4),
        None,
        lambda: nnx.RNN(nnx.SimpleCell(4, 6, rngs=rngs())),
        lambda: nn.RNN(nn.SimpleCell(6)),
    ),
    "lstm": _lstm(nnx.LSTMCell, nn.LSTMCell),
    "optimized lstm": _lstm(nnx.OptimizedLSTMCell, nn.OptimizedLSTMCell)._replace(equinox=None),
    "gru": Case(
        lambda: torch.nn.GRU(4, 6, batch_first=True),
        (2, 3, 4),
        None,
        linen=lambda: nn.RNN(nn.GRUCell(6)),
        equinox=lambda: eqx.nn.GRUCell(4, 6, key=KEY),
    ),
    "bidirectional": Case(
        lambda: torch.nn.LSTM(4, 6, batch_first=True, bidirectional=True),
        (2, 3, 4),
        None,
        lambda: nnx.Bidirectional(*(nnx.RNN(nnx.LSTMCell(4, 6, rngs=rngs())) for _ in "fb")),
        lambda: nn.Bidirectional(nn.RNN(nn.LSTMCell(6)), nn.RNN(nn.LSTMCell(6))),
    ),
}


def cases(library):
    return [name for name, case in CASES.items() if getattr(case, library)]


def fans(model, **options):
    """The fans of each weight of two or more axes."""
    rows = initium.plan(model, "flax", **options)
    found = (row.parameter for row in rows if len(row.parameter.shape) > 1)
    return {one.name: (one.fan_in, one.fan_out) for one in found if one.role != "bias"}


def names(model, **options):
    return [row.parameter.name for row in initium.plan(model, "flax", **options)]


def assert_equal_trees(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for ours, theirs in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_alike(ours, theirs):
    """Each array of one tree could be a sample of the same distribution as the other's."""
    for (path, one), other in zip(
        jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs), strict=True
    ):
        if np.ptp(np.asarray(other)) == 0:
            np.testing.assert_array_equal(one, other, err_msg=str(path))
        else:
            assert stats.ks_2samp(np.ravel(one), np.ravel(other)).pvalue > 1e-4, path
            assert np.std(one) == pytest.approx(float(np.std(other)), rel=0.08), path


def assert_no_collective(compiled):
    text = compiled.as_text()
    assert not [x for x in ("all-gather", "all-reduce", "all-to-all", "collective-") if x in text]


def mesh(kind="Auto"):
    return jax.make_mesh((2, 2), ("x", "y"), (jax.sharding.AxisType[kind],) * 2)


def shard_shape(array):
    return array.addressable_shards[0].data.shape


def stacked(trees, axis=0):
    return jax.tree.map(lambda *slices: jnp.stack(slices, axis), *trees)
