"""Configs are a stored format. Every release must open `keras_configs.jsonl`: only add to it."""

import json
import math
import pickle
from pathlib import Path

import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import initium
from initium import keras as initializers

STORED = [
    json.loads(line)
    for line in Path(__file__).with_name("keras_configs.jsonl").read_text().splitlines()
]
CLASSES = sorted(
    {
        cls.__name__
        for cls in vars(initializers).values()
        if isinstance(cls, type) and cls not in (initializers.Initializer, initializers.STFT)
    }
)


def through_json(init):
    return json.loads(json.dumps(initializers.serialize(init), allow_nan=False))


@pytest.mark.parametrize("stored", STORED, ids=lambda stored: stored["saved"]["class_name"])
def test_a_stored_config_gives_its_values_and_is_written_again(stored):
    init = keras.initializers.deserialize(stored["saved"])
    assert through_json(init) == stored["saved"]
    assert_array_equal(np.ravel(init((2, 2))), np.float32(stored["values"]))


@pytest.mark.parametrize("name", CLASSES)
def test_every_class_keeps_its_options(name):
    cls = getattr(initializers, name)
    args = [initium.he_normal()] if cls is initializers.Bridge else []
    seed = {"seed": 2**64 - 1} if hasattr(cls(*args), "seed") else {}
    layout = initium.Layout("... in out", groups=2, transposed=True, stride=(2, 1))
    init = cls(*args, **seed, name="w", layout=layout)
    saved = through_json(init)
    assert (saved["module"], saved["registered_name"]) == ("initium.keras", f"initium>{name}")
    assert saved["config"]["stream"] == initium.STREAM
    for copy in (keras.initializers.get(saved), init.clone(), pickle.loads(pickle.dumps(init))):
        assert (type(copy), copy.name, copy.layout) == (cls, "w", layout)
        assert_array_equal(copy((3, 3, 4, 4)), init((3, 3, 4, 4)))


@initium.initializer
def steps(xp, draw, *, levels=(1.0, math.inf)):
    return xp.sign(draw.normal()) * levels[0]


@pytest.mark.parametrize(
    "init",
    [
        initium.constant([[1 + 2j, complex(0, -math.inf)]]),
        initium.constant(-math.inf),
        initium.truncated_normal(std=1, low=0, high=math.inf),
        initium.unit_forget_gate(gates="fi"),
        steps(levels=(2.0, -math.inf)),
    ],
    ids=str,
)
def test_a_bridge_is_strict_json(init):
    assert initializers.deserialize(through_json(initializers.Bridge(init))).init == init


def test_an_unseeded_config_stays_unseeded():
    layer = keras.layers.EinsumDense("ab,bc->ac", 2, kernel_initializer=initializers.HeNormal())
    layer.build((None, 2))
    assert layer.get_config()["kernel_initializer"]["config"]["seed"] is None


def test_a_builtins_config_opens():
    config = keras.initializers.RandomUniform(1, 2, seed=3).get_config()
    assert initializers.RandomUniform.from_config(config).get_config() == {**config, "stream": 1}


@pytest.mark.parametrize("init", [initializers.HeNormal(), initializers.Bridge(initium.ones())])
def test_a_later_stream_is_refused(init):
    with pytest.raises(ValueError, match="stream version 99"):
        type(init).from_config({**init.get_config(), "stream": 99})


@pytest.mark.parametrize("name", sorted(set(CLASSES) - {"Bridge"}))
def test_a_config_is_the_constructors_keywords(name):
    cls = getattr(initializers, name)
    config = cls(name="w", layout=initium.Layout("in out", blocks=2)).get_config()
    assert cls(**config).get_config() == config
    with pytest.raises(ValueError, match="stream version 99"):
        cls(**{**config, "stream": 99})


def test_a_subclass_with_its_own_from_config_sees_only_the_builtins_entries():
    class Own(initializers.RandomNormal):
        def __init__(self, mean=0.0, stddev=1.0, seed=None):
            super().__init__(mean, stddev, seed)

        @classmethod
        def from_config(cls, config):
            return cls(**config)

    assert Own(2.0).clone().get_config() == keras.initializers.RandomNormal(2.0, 1.0).get_config()


@pytest.mark.parametrize("value", [2.0, [2.0, 3.0]], ids=["scalar", "array"])
@pytest.mark.parametrize("wrap", [np.array, keras.ops.array], ids=["numpy", "tensor"])
@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("RandomNormal", "stddev"),
        ("TruncatedNormal", "mean"),
        ("RandomUniform", "maxval"),
        ("Orthogonal", "gain"),
        ("Identity", "gain"),
        ("Constant", "value"),
    ],
)
def test_tensors_as_arguments_are_read_back(name, argument, wrap, value):
    seed = {} if name in ("Identity", "Constant") else {"seed": 1}
    init = getattr(initializers, name)(**{argument: wrap(np.float32(value))}, **seed)
    assert_array_equal(initializers.deserialize(through_json(init))((3, 2)), init((3, 2)))
