"""What `initialize` refuses in a Keras model, what it leaves alone, and where its seed is from."""

import keras
import numpy as np
import pytest
from keras import layers

import initium
from initium import testing

numpy = keras.ops.convert_to_numpy


def mlp(**options):
    stack = [layers.Dense(8, name="fc", **options), layers.Dense(4, name="head", **options)]
    return keras.Sequential([keras.Input((4,)), *stack])


def values(variables):
    return [numpy(variable).tobytes() for variable in variables]


def refused(model, message, **options):
    before = values(model.weights)
    with pytest.raises(ValueError, match=message):
        initium.initialize(model, "torch", seed=0, **options)
    assert values(model.weights) == before


class Lazy(keras.Layer):
    def build(self, shape):
        self.w = self.add_weight(shape[1:])


UNBUILT = {
    "dense": lambda: layers.Dense(2),
    "einsum": lambda: layers.EinsumDense("ab,bc->ac", 2, bias_axes="c"),
    "separable": lambda: layers.SeparableConv1D(2, 2),
    "bidirectional": lambda: layers.Bidirectional(layers.GRU(2)),
    "stack": lambda: layers.RNN([layers.GRUCell(2), layers.GRUCell(2)]),
    "conv-lstm": lambda: layers.ConvLSTM1D(2, 2),
    "attention": lambda: layers.MultiHeadAttention(2, 2),
    "additive": lambda: layers.AdditiveAttention(),
    "spectral-norm": lambda: layers.SpectralNormalization(layers.Dense(2)),
    "own": Lazy,
}


@pytest.mark.parametrize("case", UNBUILT)
def test_an_unbuilt_layer_is_an_error_unless_it_is_kept(case):
    model = keras.Layer()
    model.body, model.spare = mlp(), UNBUILT[case]()
    model.weightless = [layers.Flatten(), layers.Add(), layers.Attention(), keras.Layer()]
    refused(model, r'^("spare\.[\w.]+" belongs to a layer that is not built.*\n?)+$')
    before = values(model.weights)
    initium.initialize(model, "torch", seed=0, rules={"spare.*": initium.keep})
    assert not set(before) & set(values(model.weights))


def test_an_unbuilt_model_is_an_error():
    class MakesLayersLate(keras.Model):
        def call(self, x):
            return x

    refused(keras.Sequential([layers.Flatten(), layers.Dense(2)]), r'"dense_0\.weight".* not built')
    refused(MakesLayersLate(), "not built")


@pytest.mark.parametrize("mode", ["int8", "int4", "float8"])
def test_a_quantized_layer_is_an_error_unless_it_is_left_out(mode):
    model = mlp()
    model.layers[0].quantize(mode)
    refused(model, r'^"fc\.weight" belongs to a quantized layer[^\n]*$')
    refused(keras.Sequential.from_config(model.get_config()), "quantized")
    before = values(model.layers[0].weights)
    initium.initialize(model, "torch", seed=0, only="head")
    assert values(model.layers[0].weights) == before
    whole = initium.initialize(mlp(), "torch", seed=0)
    assert values(model.layers[1].weights) == values(whole.layers[1].weights)


def test_a_quantized_table_and_projection_are_named():
    x = keras.Input((3,), dtype="int32")
    y = layers.Embedding(9, 4)(x)
    model = keras.Model(x, layers.MultiHeadAttention(2, 2)(y, y))
    for layer in (model.layers[1], model.layers[2].output_dense):
        layer.quantize("int8")
    refused(model, r'(?s)"embedding_0\.weight" belongs to a quantized.*"attention_0\.out\.weight"')


def test_a_stateless_scope_is_an_error():
    model = mlp()
    with keras.StatelessScope():
        refused(model, r'"fc\.weight" cannot change inside a keras\.StatelessScope')


def test_a_variable_without_a_value_is_an_error():
    layer = layers.Dense(2)
    with keras.StatelessScope(initialize_variables=False):
        layer.build((None, 3))
    with pytest.raises(ValueError, match='"weight" has no value yet'):
        initium.initialize(layer, "keras")
    with keras.StatelessScope():  # Keras initializes what is pending when a scope ends
        pass
    assert initium.initialize(layer, initium.ones()).get_weights()[0].all()


def test_a_late_fault_leaves_the_model_untouched():
    refused(mlp(dtype="float16"), r"head\.bias", rules={"head.bias": initium.normal(std=1e6)})


@pytest.mark.parametrize("option", [{"device": "cpu"}, {"dtype": "float16"}], ids=repr)
def test_options_for_abstract_models_are_refused(option):
    with pytest.raises(TypeError, match="does not apply to a model of Keras"):
        initium.initialize(mlp(), "keras", **option)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_state_that_is_no_parameter_is_untouched():
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
    adapted, rnn = layers.Normalization(), layers.SimpleRNN(2, stateful=True)
    adapted.adapt(x)
    model = keras.Sequential([keras.Input((3, 4), batch_size=2), adapted, layers.Dropout(0.5), rnn])
    model.compile("adam", "mse", metrics=["mae"], run_eagerly=True)
    model.train_on_batch(x, x[:, 0, :2])
    others = [*model.non_trainable_variables, *model.optimizer.variables, *rnn.states]
    others += model.metrics_variables
    before = values(others)
    initium.initialize(model, "keras", rules={"*": initium.constant(7)})
    assert values(others) == before
    assert all((weight == 7).all() for weight in rnn.get_weights())


def test_a_fixed_transform_is_kept():
    layer = layers.STFTSpectrogram(frame_length=8, fft_length=8)
    layer.build((None, 32, 1))
    before = values(layer.weights)
    assert values(initium.initialize(layer, "keras").weights) == before != []


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "bfloat16", "float16"])
def test_precision(policy):
    model, exact = mlp(dtype=policy), initium.initialize(mlp(), "torch", seed=0)
    model.layers[0].trainable = False
    before = [(id(weight), weight.dtype, weight.trainable) for weight in model.weights]
    initium.initialize(model, "torch", seed=0)
    assert [(id(weight), weight.dtype, weight.trainable) for weight in model.weights] == before
    for weight, expected in zip(model.weights, exact.get_weights(), strict=True):
        assert keras.backend.standardize_dtype(weight.value.dtype) == weight.dtype
        error = 0 if "mixed" in policy else 2**-7
        np.testing.assert_allclose(numpy(weight).astype("float32"), expected, rtol=error)


def test_one_gate_alone():
    layer = layers.GRU(2)
    layer.build((None, 3, 4))
    before = layer.get_weights()
    seven = initium.constant(7)
    initium.initialize(layer, initium.Recipe(seven, bias=seven, recurrent_bias=seven), only="*.r.*")
    for old, new in zip(before, layer.get_weights(), strict=True):
        old[:, 2:4] = 7
        np.testing.assert_array_equal(new, old)


def test_an_unseeded_call_follows_set_random_seed():
    def draws(seed):
        models = mlp(), mlp()
        keras.utils.set_random_seed(seed)
        return [testing.fingerprint(initium.initialize(model, "keras")) for model in models]

    assert draws(1) == draws(1)
    assert len({*draws(1), *draws(2)}) == 4


def test_a_seed_generator_moves_on():
    def draws():
        seed = keras.random.SeedGenerator(5)
        return [testing.fingerprint(initium.initialize(mlp(), "keras", seed=seed)) for _ in "ab"]

    first = draws()
    assert draws() == first
    assert first[0] != first[1]
