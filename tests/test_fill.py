"""Writing in place: views, regions, autograd and variables."""

import array_api_strict
import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from flax import nnx
from torch.fx.experimental.proxy_tensor import make_fx

import _initium_backends as backends
import initium
from initium import _routes
from processes import run
from routes import assert_same_bits, eager

INIT = initium.he_normal()
NAMED = {"layout": "out in ...", "seed": 3, "name": "w"}


def expected(shape, init=INIT, **options):
    return initium.sample(init, shape, **NAMED, **options)


@pytest.mark.parametrize("init", [INIT, initium.orthogonal(), initium.constant(0.1)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_torch_views_are_written_and_nothing_else(init, dtype):
    base = torch.zeros(40, 7, 5, 6, dtype=getattr(torch, dtype))
    views = [
        lambda t: t[3:30:2, 1:],
        lambda t: t.permute(3, 0, 2, 1),
        lambda t: t.conj()[..., :3],
    ]
    for tensor in (base, base.to(memory_format=torch.channels_last)):
        for view in views:
            target = view(tensor.zero_())
            assert initium.fill(target, init, **NAMED) is target
            values = backends.find("torch").to_numpy(target)
            assert_same_bits(values, expected(target.shape, init, dtype=dtype))
            target.zero_()
            assert not tensor.any()


def test_a_parameter_keeps_its_identity_and_its_storage_stays_resizable():
    weight = torch.nn.Linear(5, 4).weight
    initium.fill(weight, INIT, **NAMED)
    assert (weight.requires_grad, weight.is_leaf) == (True, True)
    assert weight.untyped_storage().resizable()
    assert_same_bits(weight.detach().numpy(), expected((4, 5)))


@pytest.mark.parametrize("view", [lambda w: w, lambda w: w[:2], lambda w: w.detach().T])
def test_autograd_sees_a_fill_between_forward_and_backward(view):
    weight = torch.ones(4, 4, requires_grad=True)
    loss = (weight * weight).sum()
    initium.fill(view(weight), INIT, **NAMED)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("region", [np.s_[2:9:3, 1:], np.s_[-1], np.s_[..., 2], np.s_[4, 1]])
@pytest.mark.parametrize("make", [np.array, torch.tensor, tf.Variable, array_api_strict.asarray])
def test_a_region_or_a_shard(make, region):
    whole, reference = expected((10, 6)), np.zeros((10, 6), np.float32)
    shard = initium.fill(make(reference[region]), INIT, shape=(10, 6), region=region, **NAMED)
    assert_same_bits(backends.owner(shard).to_numpy(shard), np.asarray(whole[region]))
    partly = initium.fill(make(reference.copy()), INIT, region=region, **NAMED)
    reference[region] = whole[region]
    assert_same_bits(backends.owner(partly).to_numpy(partly), reference)


class Shifted(torch.nn.Module):
    def forward(self, x):
        drawn = initium.sample(INIT, (2, 3), backend="torch", **NAMED)
        return drawn + initium.fill(x.clone(), INIT, **NAMED)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "trace",
    [
        torch.jit.trace,
        lambda module, x: make_fx(module)(x),
        lambda module, x: torch.export.export(module, (x,), strict=False).module(),
    ],
)
def test_torch_tracers_record_the_draw(trace):
    x = torch.zeros(2, 3)
    assert_same_bits(trace(Shifted(), x)(x).numpy(), 2 * expected((2, 3)))


def test_a_draw_inside_a_functional_transform():
    gradient = torch.func.grad(lambda x: (x * expected((2, 3), backend="torch")).sum())
    assert_same_bits(gradient(torch.zeros(2, 3)).numpy(), expected((2, 3)))


def test_a_sample_on_the_meta_device_computes_nothing():
    assert expected((2**30, 2**30), backend="torch", device="meta").is_meta


def test_nnx_variables_that_are_traced_or_hold_numpy_arrays():
    variable = nnx.Param(np.zeros((2, 3), np.float32))
    assert_same_bits(np.asarray(initium.fill(variable, INIT, **NAMED)[...]), expected((2, 3)))
    nnx.jit(lambda v: initium.fill(v, initium.ones(), region=0).ndim)(variable)
    assert variable[...].tolist() == [[1, 1, 1], expected((2, 3))[1].tolist()]


def test_eager_devices_work_in_chunks(monkeypatch):
    monkeypatch.setattr(_routes, "_CHUNK", 100)
    backend, whole = eager("torch"), expected((30, 7, 9))
    assert_same_bits(expected((30, 7, 9), backend=backend).numpy(), whole)
    monkeypatch.setattr(backends, "owner", lambda array: backend)
    weight = torch.zeros(30, 7, 9, requires_grad=True)
    initium.fill(weight, INIT, region=np.s_[1::2, 3], **NAMED)
    assert_same_bits(weight.detach().numpy()[1::2, 3], whole[1::2, 3])
    assert weight.count_nonzero() == 15 * 9


def test_a_variable_is_assigned_so_that_shared_buffers_keep_their_values():
    start = tf.zeros((8, 4))
    first, second = tf.Variable(start), tf.Variable(start)
    initium.fill(first, INIT, **NAMED)
    assert_same_bits(first.numpy(), expected((8, 4)))
    assert not start.numpy().any()
    assert not second.numpy().any()
    tf.function(lambda: initium.fill(second, INIT, **NAMED), autograph=False)()
    assert_same_bits(second.numpy(), expected((8, 4)))


@pytest.mark.parametrize("region", [None, np.s_[1::3, 2]])
def test_the_variables_of_keras_and_nnx_layers(region):
    dense = keras.layers.Dense(4, kernel_initializer="zeros")
    dense.build((None, 8))
    linear = nnx.Linear(8, 4, kernel_init=nnx.initializers.zeros, rngs=nnx.Rngs(0))
    reference = np.zeros((8, 4), np.float32)
    reference[region or ...] = expected((8, 4))[region or ...]
    for layer in (dense, linear):
        initium.fill(layer.kernel, INIT, region=region, **NAMED)
        np.testing.assert_array_equal(layer(np.eye(8, dtype=np.float32)), reference)


def test_mirrored_variables_and_device_scopes():
    script = """
        import tensorflow as tf, initium
        cpu, = tf.config.list_physical_devices("CPU")
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        init, named = initium.he_normal(), dict(layout="out in", seed=0, name="w")
        expected = initium.sample(init, (8, 4), **named)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        with strategy.scope():
            variable = tf.Variable(tf.zeros((8, 4)))
        initium.fill(variable, init, **named)
        replicas = strategy.experimental_local_results(variable)
        print(*[(replica.numpy() == expected).all() for replica in replicas])
        with tf.device("CPU:1"):
            scoped = initium.sample(init, (8, 4), backend="tensorflow", **named)
        told = initium.sample(init, (8, 4), backend="tensorflow", device="cpu:1", **named)
        print(*[x.device[-5:] for x in (scoped, told) if (x.numpy() == expected).all()])
    """
    assert run(script) == ["True", "True", "CPU:1", "CPU:1"]
