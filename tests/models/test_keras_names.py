"""The logical names of a Keras model, and what they do not depend on."""

import keras
import numpy as np
import pytest
from keras import layers

import initium
from initium import testing


def names(model, **options):
    return [row.parameter.name for row in initium.plan(model, "keras", **options)]


def dense(units=4, **options):
    return layers.Dense(units, use_bias=False, **options)


def fingerprint(model):
    return testing.fingerprint(initium.initialize(model, "keras", seed=0, prefix=""))


def branches(swap=False):
    x = keras.Input((3, 4))
    head = dense(2)  # made first, and used last
    parts = [dense()(x), dense()(x), layers.EinsumDense("abc,cd->abd", (3, 4))(x)]
    parts.append(dense(name="skip")(x))
    joined = layers.Add()(parts[::-1] if swap else parts)
    return keras.Model(x, head(layers.LayerNormalization(center=False)(joined))), parts


class Nested(keras.Model):
    def __init__(self):
        super().__init__()
        self.fc = dense(name="ignored")
        self._hidden = dense()
        self.blocks = [dense(), (layers.ReLU(), dense())]
        self.heads = {"a": dense(), 7: [dense()]}
        self.tail = keras.Sequential([dense(), layers.ReLU(), dense(name="last")])
        self.sizes = [1, 2]

    def call(self, x):
        parts = self.fc, self._hidden, self.blocks, self.heads["a"], self.heads[7], self.tail
        for layer in keras.tree.flatten(parts):
            x = layer(x)
        return x


def test_attributes_come_first():
    model = Nested()
    model(np.ones((1, 4)))
    paths = "fc _hidden blocks.0 blocks.1.1 heads.a heads.7.0 tail.dense_0 tail.last"
    assert sorted(names(model)) == sorted(f"{path}.weight" for path in paths.split())


def test_a_sequential_model_numbers_each_kind():
    stack = [layers.Conv1D(4, 1, use_bias=False), layers.ReLU(), dense(), dense(name="fc")]
    stack += [layers.TimeDistributed(dense()), layers.TimeDistributed(dense(name="step"))]
    stack += [layers.RNN([layers.SimpleRNNCell(2), layers.SimpleRNNCell(2)])]
    found = names(keras.Sequential([keras.Input((3, 4)), *stack]))
    paths = "conv_0 dense_0 fc dense_1 step rnn_0.0.input"
    assert found[:6] == [f"{path}.weight" for path in paths.split()]


def test_attention_takes_no_number_from_the_norms():
    x = keras.Input((3, 4))
    y = layers.RMSNormalization()(layers.Attention(use_scale=True)([x, x]))
    assert names(keras.Model(x, y)) == ["attention_0.scale", "norm_0.weight"]


def test_a_name_that_looks_automatic_is_automatic():
    stack = [
        dense(name="dense_7"),
        dense(name="dense"),
        dense(name="conv2d_3"),
        dense(name="Dense"),
    ]
    found = names(keras.Sequential([keras.Input((4,)), *stack]))
    assert found == [f"{path}.weight" for path in ("dense_0", "dense_1", "conv2d_3", "Dense")]


def test_nested_models():
    def block(name=None):
        x = keras.Input((4,))
        return keras.Model(x, dense(name="fc")(x), name=name)

    named = keras.Sequential([keras.Input((4,)), block("a"), block("b")])
    assert names(named) == ["a.fc.weight", "b.fc.weight"]
    x = keras.Input((4,))
    functional = keras.Model(x, block()(block()(x)))
    sequential = keras.Sequential([keras.Input((4,)), block(), block()])
    assert names(functional) == names(sequential) == ["0.fc.weight", "1.fc.weight"]


def test_lora_changes_no_name():
    x, fc = keras.Input((4,)), dense(name="fc")
    model = keras.Sequential([keras.Model(x, fc(x))])
    fc.enable_lora(2)
    assert names(model) == ["0.fc.weight", "0.fc.lora_A.weight", "0.fc.lora_B.weight"]


def test_a_functional_subclass_uses_its_attributes():
    class Backbone(keras.Model):
        def __init__(self):
            x, stem = keras.Input((4,)), dense(name="ignored")
            super().__init__(x, dense()(dense(name="fc")(stem(x))))
            self.stem = stem

    assert names(Backbone()) == ["stem.weight", "fc.weight", "dense_0.weight"]


def test_counters_and_the_order_of_arguments_change_nothing():
    def kernels(swap):
        model, parts = branches(swap)
        initium.initialize(model, "keras", seed=0, prefix="")
        assert initium.plan(model, "keras")["dense_3.weight"].parameter.shape == (4, 2)
        return [part._keras_history.operation.get_weights()[0].tolist() for part in parts]

    keras.utils.clear_session(free_memory=False)
    first = kernels(swap=False)
    assert kernels(swap=True) == first
    keras.utils.clear_session(free_memory=False)
    for _ in range(8):  # the next two are dense_9 and dense_10
        dense()
    assert kernels(swap=True) == first


def test_a_rule_never_sees_a_counter():
    layer = dense(name="dense_41")
    with pytest.raises(ValueError, match="dense_41"):
        names(keras.Sequential([keras.Input((4,)), layer]), rules={"dense_41.*": initium.zeros()})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_saving_and_loading_keep_values_and_names(tmp_path):
    model = keras.Sequential([keras.Input((3, 4)), branches()[0], layers.GRU(2)])
    before = fingerprint(model)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert testing.fingerprint(loaded) == before
    assert fingerprint(loaded) == fingerprint(keras.models.clone_model(model)) == before


def test_a_shared_layer_has_one_name():
    x, shared = keras.Input((4,)), dense()
    assert names(keras.Model(x, dense()(shared(shared(x))))) == ["dense_0.weight", "dense_1.weight"]


def test_a_tied_variable_is_drawn_once_as_the_embedding():
    class Logits(keras.Layer):
        def __init__(self, table):
            super().__init__(name="head")
            self.table = table

    embedding, alone = layers.Embedding(9, 4, name="tokens"), layers.Embedding(9, 4)
    embedding.build(), alone.build()
    model = keras.Sequential([Logits(embedding.embeddings), embedding])
    assert names(model) == ["tokens.weight"]
    initium.initialize(model, "keras", seed=0)
    initium.initialize(alone, "keras", seed=0, prefix="tokens")
    np.testing.assert_array_equal(model.layers[0].table.numpy(), alone.embeddings.numpy())
    with pytest.raises(ValueError, match=r'tied to "tokens\.weight"'):
        names(model, rules={"head.table": initium.zeros()})


def test_a_layer_of_your_own():
    class Own(keras.Layer):
        def build(self):
            self.gain = self.add_weight((2,), name="ignored")
            self.rows = [self.add_weight((2,)), {"a": self.add_weight((2,))}]
            self.add_weight((2,), name="loose")
            self.add_weight((2,))
            self.steps = self.add_weight((), "ones", trainable=False)

    layer = Own(trainable=False)
    layer.build()
    with pytest.raises(ValueError, match=r'"gain" has no initializer.* Own with register_layer'):
        names(layer)
    initium.register_layer(Own, {"gain": initium.Slot("scale", name="weight")})
    rules = dict.fromkeys(["rows.0", "rows.1.a", "loose", "variable_1"], initium.constant(3))
    initium.initialize(layer, "keras", rules=rules)
    assert [weight.max() for weight in layer.get_weights()] == [1, 3, 3, 3, 3, 1]


def test_only_tells_keras_names_from_logical_ones():
    first, second = keras.layers.Dense(5, name="dense_1"), keras.layers.Dense(7, name="dense_9")
    model = keras.Sequential([keras.Input((3,)), first, second])
    with pytest.raises(ValueError, match="Pass the layer itself"):
        initium.initialize(model, initium.ones(), only="dense_1")
    initium.initialize(model, initium.ones(), only="dense_9")
    assert [bool((layer.get_weights()[0] == 1).all()) for layer in (first, second)] == [False, True]
