"""`initium.keras` beside `keras.initializers`: names, signatures, distributions and errors."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import initializers as builtin
from scipy import stats

import initium
from initium import keras as initializers

NAMES = [name for name in dir(builtin) if not name.startswith("_")]
PRESETS = [f"{who}{how}" for who in ("Glorot", "He", "Lecun") for how in ("Normal", "Uniform")]
RANDOM = [
    *[(name, {}) for name in PRESETS],
    *[(name, {}) for name in ("RandomNormal", "RandomUniform", "TruncatedNormal")],
    ("RandomNormal", {"mean": 1.5, "stddev": 2}),
    ("RandomUniform", {"minval": 2, "maxval": 5}),
    ("TruncatedNormal", {"mean": -1.0, "stddev": 3.0}),
    ("HeUniform", {"input_axes": [0], "output_axes": [-1]}),
    ("GlorotUniform", {"input_axes": (0,), "output_axes": ()}),
    ("GlorotUniform", {"input_axes": [0]}),
    ("VarianceScaling", {}),
    *[
        ("VarianceScaling", {"scale": 3, "mode": mode, "distribution": distribution})
        for mode in ("fan_in", "fan_out", "fan_avg")
        for distribution in ("uniform", "Normal", "untruncated_normal")
    ],
]


def both(name, *args, **options):
    return (getattr(module, name)(*args, **options) for module in (initializers, builtin))


def assert_one_distribution(ours, theirs):
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-4
    assert ours.std() == pytest.approx(theirs.std(), rel=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_every_name_has_the_builtins_signature(name):
    assert name in initializers.__all__
    ours, theirs = getattr(initializers, name), getattr(builtin, name)
    pairs = [(ours, theirs)]
    if inspect.isclass(theirs):
        assert issubclass(ours, theirs)
        assert ours is getattr(initializers, theirs.__name__)
        pairs.append((ours.__call__, theirs.__call__))
    for pair in pairs:
        got, want = (inspect.signature(function).parameters.values() for function in pair)
        got = [(p.name, p.kind, p.default) for p in got if p.kind != p.KEYWORD_ONLY]
        assert got == [(p.name, p.kind, p.default) for p in want]


@pytest.mark.parametrize("shape", [(40_000,), (100, 400), (3, 5, 32, 96), (50, 8, 100)], ids=str)
@pytest.mark.parametrize(("name", "options"), RANDOM, ids=str)
def test_distribution(name, options, shape):
    ours, theirs = (init(shape) for init in both(name, **options, seed=1))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert_one_distribution(ours, theirs)


@pytest.mark.parametrize("shape", [(64, 200), (200, 64), (3, 3, 8, 96), (3, 40, 50)], ids=str)
@pytest.mark.parametrize("gain", [1.0, -2.0])
def test_orthogonal(shape, gain):
    ours, theirs = (np.array(init(shape)) for init in both("Orthogonal", gain, seed=1))
    assert_one_distribution(ours, theirs)
    singular = np.linalg.svd(ours.reshape(-1, shape[-1]), compute_uv=False)
    np.testing.assert_allclose(singular, abs(gain), rtol=1e-5)


def test_a_scalar_has_fans_of_one():
    values = [float(initializers.LecunUniform(seed=seed)(())) for seed in range(500)]
    assert stats.kstest(values, stats.uniform(-(3**0.5), 2 * 3**0.5).cdf).pvalue > 1e-3


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 3)], ids=str)
def test_empty_shapes(shape):
    assert initializers.GlorotUniform()(shape).shape == shape


@pytest.mark.parametrize(
    ("name", "args", "shape", "dtype"),
    [
        ("Zeros", (), (), None),
        ("Zeros", (), [2], "string"),
        ("Zeros", (), (600, 600), None),
        ("Ones", (), (2, 3), "bfloat16"),
        ("Ones", (), (600, 600), "float16"),
        ("Ones", (), (2, 3), "complex64"),
        ("Constant", (0.1,), (2, 3), "float16"),
        ("Constant", (0.25,), (2, 3), np.float64),
        ("Constant", (True,), (3,), "float32"),
        ("Constant", (2.7,), (3,), "int32"),
        ("Constant", (-np.inf,), (3,), None),
        ("Constant", (np.nan,), (3,), None),
        ("Constant", (np.arange(3),), (2, 3), None),
        ("Identity", (), (3, 5), None),
        ("Identity", (-0.5,), (5, 3), "float16"),
        ("Identity", (2,), (3, 3), "int32"),
        ("RandomUniform", (0.5, 0.5), (2, 3), None),
        ("RandomNormal", (0.5, 0.0), (2, 3), None),
        ("TruncatedNormal", (0.5, 0.0), (2, 3), None),
    ],
    ids=str,
)
def test_fixed_values(name, args, shape, dtype):
    ours, theirs = (init(shape, dtype) for init in both(name, *args))
    assert ours.dtype == theirs.dtype
    np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


@pytest.mark.parametrize(
    ("name", "options", "shape", "error"),
    [
        ("VarianceScaling", {"scale": 0}, (2, 2), ValueError),
        ("VarianceScaling", {"mode": "fan"}, (2, 2), ValueError),
        ("VarianceScaling", {"distribution": "beta"}, (2, 2), ValueError),
        ("HeNormal", {"seed": "1"}, (2, 2), ValueError),
        ("HeNormal", {"input_axes": [0], "output_axes": [2]}, (2, 2), IndexError),
        ("Orthogonal", {}, (2,), ValueError),
        ("Identity", {}, (2, 2, 2), ValueError),
    ],
)
def test_errors_have_the_builtins_type(name, options, shape, error):
    for module in (initializers, builtin):
        with pytest.raises(error):
            getattr(module, name)(**options)(shape)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: initializers.RandomNormal(stddev=-1), "stddev must not be negative"),
        (lambda: initializers.RandomUniform(1, 0), "minval=1 must not be above maxval=0"),
        (lambda: initializers.HeNormal(seed=-1, name="w"), "seed must be at least 0"),
        (lambda: initializers.HeNormal(name=""), "name must not be empty"),
        (lambda: initializers.HeNormal(layout="io"), "each word of layout"),
        (lambda: initializers.HeNormal()((2, 2), "int32"), "dtype int32"),
        (lambda: initializers.HeNormal()((None, 2)), "shape must be an integer"),
        (lambda: initializers.Bridge(initium.he_normal), r"Call the factory: he_normal\(\)"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises((TypeError, ValueError), match=message):
        action()


def test_a_bare_name_means_our_class():
    assert type(initializers.get("he_normal")) is initializers.HeNormal
    assert type(initializers.get("zero")) is initializers.Zeros
    assert type(initializers.deserialize("HeNormal")) is initializers.HeNormal
    found = initializers.get({"class_name": "RandomNormal", "config": {"stddev": 2, "seed": 3}})
    assert (type(found), found.stddev, found.seed) == (initializers.RandomNormal, 2, 3)
    assert initializers.get(initium.orthogonal()).init == initium.orthogonal()


def test_anything_else_stays_what_it_is():
    init = builtin.HeNormal()
    assert initializers.get(init) is init
    assert initializers.get(None) is None
    assert type(initializers.get("stft")) is builtin.STFT
    assert type(initializers.deserialize(initializers.serialize(init))) is builtin.HeNormal


def test_other_initializers_keep_their_seeds_when_the_import_changes():
    def next_seed(module):
        keras.utils.set_random_seed(0)
        module.get("he_normal"), module.Orthogonal()((2, 2)), module.Zeros()
        keras.layers.EinsumDense("ab,bc->ac", 2, kernel_initializer=module.HeNormal()).build((1, 2))
        return builtin.HeNormal().seed

    assert next_seed(initializers) == next_seed(builtin)


@pytest.mark.parametrize("name", ["RandomNormal", "TruncatedNormal", "RandomUniform"])
def test_arrays_as_arguments_are_left_to_keras(name):
    args = np.float32([0, 10]), np.float32([1, 20])
    np.testing.assert_array_equal(*(init((50, 2)) for init in both(name, *args, seed=1)))
    unseeded = getattr(initializers, name)(*args)
    assert np.any(unseeded((50, 2)) != unseeded((50, 2)))
    with pytest.raises(TypeError, match="must be a real number"):
        getattr(initializers, name)(*args, seed=1, name="w")


def on_any_length(init):
    signature = [tf.TensorSpec([None, 2])]
    return tf.function(lambda x: init(keras.ops.shape(x)), input_signature=signature)


@pytest.mark.parametrize(("name", "args"), [("Ones", ()), ("RandomNormal", (0.0, 1.0, 7))])
def test_a_shape_known_only_at_run_time_is_left_to_keras(name, args):
    ours, theirs = (on_any_length(init)(tf.ones((3, 2))) for init in both(name, *args))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "init", [initializers.RandomNormal(seed=1, name="w"), initializers.Bridge(initium.ones())]
)
def test_a_portable_draw_needs_a_known_shape(init):
    with pytest.raises(TypeError, match="shape must be known"):
        on_any_length(init)(tf.ones((3, 2)))


def test_autograph_leaves_the_draw_alone(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")
    init = initializers.HeNormal(seed=1)
    np.testing.assert_array_equal(tf.function(lambda: init((3, 2)))(), init((3, 2)))


def test_a_subclass_may_store_its_seed():
    class Own(initializers.HeNormal):
        def __init__(self, seed=None):
            super().__init__(seed)
            self.seed = seed

    init = Own()
    assert np.any(init((3, 2)) != init((3, 2)))
