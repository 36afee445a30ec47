"""`initium.keras` inside layers and TensorFlow variables: seeds, names, axes and partitions."""

import functools
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.random import SeedGenerator
from numpy.testing import assert_array_equal

import initium
from initium import keras as initializers
from initium._adapters.keras.seeds import is_rehearsal


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


def kernels(layer, *input_shapes):
    layer.build(*input_shapes)
    return [weight.numpy() for weight in layer.weights if weight.name == "kernel"]


def dense(init):
    return kernels(layers.Dense(6, kernel_initializer=init), (None, 6))[0]


def einsum(init):
    layer = layers.EinsumDense("ab,bcd->acd", (2, 3), kernel_initializer=init)
    return kernels(layer, (None, 6))[0]


def differ(a, b):
    return (np.array(a) != np.array(b)).mean() > 0.9


def test_set_random_seed_decides():
    def run(seed):
        keras.utils.set_random_seed(seed)
        return dense(initializers.HeNormal())

    assert_array_equal(run(1), run(1))
    assert differ(run(1), run(2))


@pytest.mark.parametrize("make", [dense, einsum])
@pytest.mark.parametrize("name", [None, "w"])
def test_one_instance_on_two_layers(make, name):
    for seed, distinct in ((None, True), (SeedGenerator(1), True), (1, False), (np.int8(1), False)):
        init = initializers.HeNormal(seed=seed, name=name)
        assert differ(make(init), make(init)) == distinct


def test_any_integer_is_a_seed():
    seeds = (0, 1, -1, 2**32, 2**32 + 1, 2**70 + 2)
    assert len({float(initializers.RandomNormal(seed=seed)(())) for seed in seeds}) == len(seeds)


def test_a_picked_seed_passed_by_hand_repeats():
    first = initializers.HeNormal()
    second = initializers.HeNormal(seed=first.seed)
    want = dense(first)
    assert_array_equal([dense(second), dense(second)], [want, want])


@pytest.mark.parametrize("name", [None, "w"])
def test_clones_within_a_layer_differ_unless_seeded_as_with_the_builtin(name):
    for seed in (None, 1):
        init = initializers.GlorotUniform(seed=seed, name=name)
        attention = layers.MultiHeadAttention(2, 3, kernel_initializer=init)
        q, k, _, _ = kernels(attention, (None, 4, 6), (None, 4, 6))
        both_ways = layers.Bidirectional(layers.LSTM(2, kernel_initializer=init))
        assert differ(q, k) == differ(*kernels(both_ways, (None, 4, 6))) == (seed is None)


def test_keras_still_tells_us_of_a_stateless_scope():
    assert not is_rehearsal()
    with keras.StatelessScope():
        assert is_rehearsal()


@pytest.mark.parametrize("jit_compile", [False, True])
def test_layers_built_in_a_tf_function_get_the_eager_weights(jit_compile):
    init = initializers.GlorotUniform()
    a, b = (layers.Dense(6, kernel_initializer=init) for _ in range(2))
    tf.function(lambda x: b(a(x)), jit_compile=jit_compile, autograph=False)(tf.ones((1, 6)))
    eager = initializers.GlorotUniform(seed=SeedGenerator(int(init.seed)))
    assert_array_equal([a.kernel.numpy(), b.kernel.numpy()], [dense(eager), dense(eager)])


@pytest.mark.parametrize(
    "make", [initializers.HeUniform, functools.partial(initializers.Bridge, initium.he_uniform())]
)
@pytest.mark.parametrize(
    ("equation", "outputs", "inputs", "flat"),
    [("ab,bcd->acd", (4, 5), (None, 6), (6, 20)), ("abc,bcd->ad", 5, (None, 2, 3), (6, 5))],
)
def test_an_einsum_kernel_is_the_reshaped_matrix(make, equation, outputs, inputs, flat):
    layer = layers.EinsumDense(equation, outputs, kernel_initializer=make(seed=4, name="w"))
    want = initium.sample(initium.he_uniform(), flat, layout="in out", seed=4, name="w")
    assert_array_equal(kernels(layer, inputs)[0].reshape(flat), want)


def test_a_layout_replaces_the_axes_and_fans_of_keras():
    init = initializers.LecunUniform(seed=4, name="w", layout="batch in out")
    layer = layers.EinsumDense("bec,ecd->bed", (3, 5), kernel_initializer=init)
    want = initium.sample(
        initium.lecun_uniform(), (3, 5, 4), layout="batch out in", seed=4, name="w"
    )
    assert_array_equal(kernels(layer, (None, 3, 4))[0], want.transpose(0, 2, 1))


def test_identity_with_a_layout_passes_a_signal_through_a_convolution():
    init = initializers.Identity(layout="... in out")
    x = np.arange(10, dtype="float32").reshape(1, 5, 2)
    assert_array_equal(layers.Conv1D(2, 3, padding="same", kernel_initializer=init)(x), x)


def test_the_bridge_takes_a_users_initializer():
    @initium.initializer
    def signs(xp, draw, fans):
        return xp.sign(draw.uniform(-1, 1)) / fans.fan_in

    layer = layers.MultiHeadAttention(2, 2, kernel_initializer=initializers.bridge(signs()))
    q, k, _, out = kernels(layer, (None, 4, 8), (None, 4, 8))
    assert (set(q.flat), set(out.flat)) == ({-1 / 8, 1 / 8}, {-1 / 4, 1 / 4})
    assert (q != k).any()


def test_a_users_subclass_is_cloned():
    class Small(initializers.VarianceScaling):
        def __init__(self, seed=None, input_axes=None, output_axes=None):
            super().__init__(0.01, "fan_in", "uniform", seed, input_axes, output_axes)

        def get_config(self):
            return {"seed": self.seed}

    assert 0.8 < abs(einsum(Small())).max() / np.sqrt(0.03 / 6) <= 1


def test_tf_keras_and_tf_variables():
    init = initializers.HeUniform(seed=1)
    want = dense(init)
    layer = tf.keras.layers.Dense(6, kernel_initializer=init)
    assert_array_equal(kernels(layer, (None, 6))[0], want)
    assert_array_equal(tf.Variable(functools.partial(init, tf.TensorShape([6, 6]))), want)
    assert_array_equal(tf.Variable(init(tf.constant([6, 6]), tf.float32)), want)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        variable = tf.compat.v1.get_variable("w", (6, 6), initializer=init)
        session.run(variable.initializer)
        assert_array_equal(session.run(variable), want)


@pytest.mark.parametrize(
    "make",
    [
        lambda: initializers.GlorotUniform(seed=1),
        lambda: initializers.TruncatedNormal(seed=1, name="w"),
        lambda: initializers.Orthogonal(),
        lambda: initializers.HeNormal(seed=SeedGenerator(1)),
        lambda: initializers.Identity(),
        lambda: initializers.Ones(),
        lambda: initializers.Constant(np.arange(28.0).reshape(7, 4)),
    ],
)
def test_partitions_add_up_to_the_whole_weight(make):
    keras.utils.set_random_seed(1)
    whole = make()
    keras.utils.set_random_seed(1)
    init = make()
    for _ in range(2):
        top = init((7, 4), partition_shape=tf.TensorShape([3, 4]))
        rest = init((7, 4), tf.float32, partition_shape=[4, 4], partition_offset=(3, 0))
        assert_array_equal(np.vstack([top, rest]), whole((7, 4)))


@pytest.mark.parametrize(
    ("size", "offset"), [((5, 4), (3, 0)), ((3,), None), ((3, 4), (0,)), (None, (0, 0))]
)
def test_a_partition_must_lie_within_the_weight(size, offset):
    with pytest.raises(ValueError, match="partition_"):
        initializers.Ones()((7, 4), partition_shape=size, partition_offset=offset)


def test_the_example_learns():
    losses = runpy.run_path(str(Path(__file__).parents[2] / "examples/keras_dropin.py"))["main"]()
    assert losses[-1] < 0.8 * losses[0]
