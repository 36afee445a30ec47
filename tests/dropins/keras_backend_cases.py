"""What must hold on every backend of Keras. `test_keras_backends.py` runs this once for each."""

import os

import keras
import numpy as np
import pytest
from keras import layers
from keras.random import SeedGenerator

import initium
from initium import keras as initializers

BACKEND = keras.backend.backend()


def host(tensor):
    return keras.ops.convert_to_numpy(tensor)


def glorot(shape, *words, layout="in out"):
    """What the core draws in NumPy for a key of these two words."""
    key = np.array(words, np.uint32)
    return initium.sample(initium.glorot_uniform(), shape, layout=layout, seed=key)


class Pair(keras.Model):
    """It has no `build`, so Keras traces the initializer before the real calls."""

    def __init__(self, init):
        super().__init__()
        self.a = layers.Dense(6, kernel_initializer=init)
        self.b = layers.Dense(6, kernel_initializer=init)

    def call(self, x):
        return self.b(self.a(x))


def test_the_backend_is_the_one_asked_for():
    assert os.environ["KERAS_BACKEND"] == BACKEND


@pytest.mark.parametrize("dtype", [None, "float16", "bfloat16"])
def test_a_named_draw_is_the_cores_as_a_backend_tensor(dtype):
    got = initializers.HeNormal(seed=4, name="w")((3, 5, 7), dtype)
    init, dtype = initium.he_normal(truncated=True), dtype or "float32"
    want = initium.sample(init, (7, 5, 3), layout="out in ...", seed=4, name="w", dtype=dtype)
    assert keras.ops.is_tensor(got)
    assert keras.backend.standardize_dtype(got.dtype) == dtype
    np.testing.assert_array_equal(host(keras.ops.cast(got, "float32")), want.T.astype("float32"))


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
@pytest.mark.parametrize("dtype", ["float64", "int64", "uint32", "int8", "bool"])
def test_fills_have_the_dtype_of_the_builtins(dtype):
    for name in ("Zeros", "Ones", "Constant"):
        got, want = (getattr(m, name)()((2, 3), dtype) for m in (initializers, keras.initializers))
        assert got.dtype == want.dtype
        np.testing.assert_array_equal(host(got), host(want))


def test_an_integer_seed_repeats():
    init = initializers.GlorotUniform(seed=2**32 * 3 + 7)
    for _ in range(2):
        np.testing.assert_array_equal(host(init((4, 5))), glorot((4, 5), 7, 3))


def test_a_seed_generator_advances():
    init = initializers.GlorotUniform(seed=SeedGenerator(7))
    for count in range(3):
        np.testing.assert_array_equal(host(init((4, 5))), glorot((4, 5), 7, count))


@pytest.mark.parametrize("generator", [False, True])
def test_traced_calls_do_not_count(generator):
    init = initializers.GlorotUniform(seed=SeedGenerator(7) if generator else None)
    model = Pair(init)
    model(keras.Input((6,)))
    seed = 7 if generator else init.seed
    np.testing.assert_array_equal(host(model.a.kernel), glorot((6, 6), seed, 0))
    np.testing.assert_array_equal(host(model.b.kernel), glorot((6, 6), seed, 1))


def test_a_stateless_scope_sees_the_value_that_the_variable_gets():
    with keras.StatelessScope():
        variable = keras.Variable(initializers.GlorotUniform(), shape=(4, 5))
        early = host(variable.value)
    np.testing.assert_array_equal(host(variable), early)


def test_attention_has_the_fans_of_its_projections_and_distinct_kernels():
    keras.utils.set_random_seed(0)
    layer = layers.MultiHeadAttention(4, 8, kernel_initializer=initializers.HeUniform())
    layer.build((None, 3, 96), (None, 3, 96))
    q, k, v, out = (host(w) for w in layer.weights if w.name == "kernel")
    for kernel, fan_in in ((q, 96), (k, 96), (v, 96), (out, 32)):
        assert 0.98 < abs(kernel).max() / np.sqrt(6 / fan_in) <= 1
    assert (q != k).mean() > 0.99
    assert (k != v).mean() > 0.99


def test_a_network_trains_and_survives_saving_and_cloning(tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((4,)),
            layers.Dense(16, "relu", kernel_initializer=initializers.HeNormal(seed=1, name="w")),
            layers.Dense(
                1,
                kernel_initializer=initializers.Bridge(initium.orthogonal(), SeedGenerator(2)),
                bias_initializer=initializers.Zeros(),
            ),
        ]
    )
    start = model.get_weights()
    x = np.random.default_rng(0).normal(size=(32, 4)).astype("float32")
    model.compile(keras.optimizers.SGD(0.02), "mse")
    losses = [float(model.train_on_batch(x, x[:, :1])) for _ in range(5)]
    assert losses[-1] < losses[0]

    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras", compile=False)
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())
    np.testing.assert_equal(keras.models.clone_model(loaded).get_weights(), start)


def test_a_model_saved_by_another_process_loads():
    model = keras.models.load_model(os.environ["SAVED_MODEL"])
    assert type(model.layers[1].kernel_initializer) is initializers.Bridge
    np.testing.assert_equal(keras.models.clone_model(model).get_weights(), model.get_weights())


if BACKEND == "torch":

    def test_the_device_scope_is_followed():
        with keras.device("meta"):
            assert initializers.Orthogonal()((4, 5)).is_meta


if BACKEND == "jax":

    @pytest.mark.parametrize(
        ("size", "seed"),
        [(8, None), (8, SeedGenerator(7)), (4096, None)],
    )
    def test_distributed_variables_are_sharded_and_have_the_same_bits(size, seed):
        distribution, init = keras.distribution, initializers.GlorotUniform(seed)
        mesh = distribution.DeviceMesh((1, 4), ["batch", "model"], distribution.list_devices())
        layouts = distribution.LayoutMap(mesh)
        layouts[".*kernel"] = (None, "model")
        with distribution.ModelParallel(layout_map=layouts).scope():
            pair = [layers.Dense(size, kernel_initializer=init) for _ in range(2)]
            for layer in pair:
                layer.build((None, size))
        for count, layer in enumerate(pair):
            assert layer.kernel.value.addressable_shards[0].data.shape == (size, size // 4)
            want = glorot((size, size), init.seed if seed is None else 7, count)
            assert (host(layer.kernel) == want).all()

    @pytest.mark.parametrize(
        "make",
        [
            lambda: initializers.Orthogonal(seed=1),
            lambda: initializers.HeNormal(seed=1, name="w"),
            lambda: initializers.Constant(np.arange(8.0)),  # Keras computes this one
            initializers.Identity,
        ],
        ids=["orthogonal", "named", "array", "identity"],
    )
    def test_a_layout_is_honoured_in_a_call_and_in_a_deferred_build(make):
        class Model(keras.Model):
            def __init__(self):
                super().__init__()
                self.dense = layers.Dense(8, kernel_initializer=make())

            def call(self, x):
                return self.dense(x)

        distribution = keras.distribution
        mesh = distribution.DeviceMesh((1, 4), ["batch", "model"], distribution.list_devices())
        layouts = distribution.LayoutMap(mesh)
        layouts[".*kernel"] = (None, "model")
        with distribution.ModelParallel(layout_map=layouts).scope():
            model = Model()
            model.compute_output_spec(keras.KerasTensor((2, 4)))
            model(np.ones((2, 4), np.float32))
        called = make()((4, 8), layout=distribution.TensorLayout((None, "model"), mesh))
        for array in model.dense.kernel.value, called:
            assert array.addressable_shards[0].data.shape == (4, 2)
            assert (host(array) == host(make()((4, 8)))).all()
