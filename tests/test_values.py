"""Initializers and layouts as values: spellings, equality, pickles and configs."""

import doctest
import importlib
import json
import pickle
import pkgutil

import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import torch

import initium
from initium import Layout
from routes import assert_same_bits

# What a release has stored must open in every later one, so these are literal.
STORED = [
    (initium.zeros(), "constant", {"value": 0.0}),
    (initium.constant([1, 2]), "constant", {"value": [1, 2]}),
    (initium.uniform(bound=0.5), "uniform", {"low": -0.5, "high": 0.5}),
    (initium.normal(std=2), "normal", {"std": 2.0, "mean": 0.0}),
    (
        initium.truncated_normal(std=2),
        "truncated_normal",
        {"std": 2.0, "mean": 0.0, "cut": [-2.0, 2.0], "corrected": False},
    ),
    (initium.truncated_normal(std=2, low=1), "truncated_normal", {"std": 2, "mean": 0, "low": 1}),
    (
        initium.he_uniform(fan_in=9),
        "variance_scaling",
        {"scale": 2.0, "mode": "fan_in", "distribution": "uniform", "fan_in": 9.0},
    ),
    (initium.orthogonal(), "orthogonal", {"gain": 1.0}),
    (initium.delta_orthogonal(gain=2), "delta_orthogonal", {"gain": 2.0}),
    (initium.identity(), "identity", {"gain": 1.0}),
    (initium.sparse(sparsity=0.5), "sparse", {"sparsity": 0.5, "std": 0.01}),
    (initium.unit_forget_gate(), "unit_forget_gate", {"gates": "ifgo"}),
]


@pytest.mark.parametrize(("init", "scheme", "options"), STORED)
def test_configs_and_pickles(init, scheme, options):
    config = {"scheme": scheme, "options": options, "stream": 1}
    assert json.loads(json.dumps(init.to_config())) == config
    assert initium.from_config(config) == init == pickle.loads(pickle.dumps(init))
    assert b"_spec" not in pickle.dumps(init)
    assert len({init, initium.from_config(config), *(other for other, *_ in STORED)}) == len(STORED)
    with pytest.raises(AttributeError, match="frozen"):
        init.scheme = "other"


def test_a_config_from_a_later_stream_or_an_unknown_scheme_is_refused():
    config = initium.he_normal().to_config()
    with pytest.raises(ValueError, match="stream version 2"):
        initium.from_config({**config, "stream": 2})
    with pytest.raises(ValueError, match="unknown initializer 'print'"):
        initium.from_config({**config, "scheme": "print"})


def test_a_constant_is_a_copy_of_its_array():
    values = np.arange(40.0)
    before = initium.constant(values)
    values[20] = 0
    assert before != initium.constant(values)
    assert initium.sample(before, 40)[20] == 20


@pytest.mark.parametrize(
    "layout",
    [
        Layout("in out ...", groups=2, transposed=True, stride=[2, 1], flipped=True),
        Layout("in out ...", groups=2, transposed=True, group_axis="out"),
        Layout("batch in out", blocks={"q": 4, "k": 2}, interleave=2),
        Layout("out", blocks=["gate"]),
    ],
    ids=repr,
)
def test_layouts_round_trip(layout):
    assert Layout(**json.loads(json.dumps(layout.to_config()))) == layout
    assert eval(repr(layout)) == layout == pickle.loads(pickle.dumps(layout))
    assert b"_spec" not in pickle.dumps(layout)


def test_synonyms_are_one_object():
    assert initium.xavier_normal is initium.glorot_normal
    assert initium.kaiming_uniform is initium.he_uniform


@pytest.mark.parametrize(
    "spelling",
    [
        {"init": initium.he_normal(mode=" Fan-Out ", gain=np.float32(1))},
        *(
            {"shape": s}
            for s in ([6, 4], np.array([6, 4]), torch.Size([6, 4]), tf.TensorShape([6, 4]))
        ),
        *({"layout": s} for s in ("OUT, In", " out  in...", ["out", "in"], Layout("out in"))),
        *({"dtype": s} for s in ("BF16", " bfloat16", torch.bfloat16, jnp.bfloat16, tf.bfloat16)),
        *({"backend": s} for s in ("NumPy", np)),
        *({"region": s} for s in (..., [slice(None)], np.s_[-6:, :4])),
        {"device": "CPU"},
    ],
    ids=str,
)
def test_ordinary_spellings_agree(spelling):
    plain = {"init": initium.he_normal(mode="fan_out"), "shape": (6, 4), "layout": "out in"}
    plain |= {"seed": 0, "name": "w", "dtype": "bfloat16"}
    assert_same_bits(initium.sample(**plain | spelling), initium.sample(**plain))


@pytest.mark.parametrize(
    ("module", "kind"), [(torch, torch.Tensor), (jnp, jnp.ndarray), (tf, tf.Tensor)]
)
def test_a_module_names_its_backend(module, kind):
    assert isinstance(initium.sample(initium.ones(), 2, backend=module, device="CPU"), kind)


def test_docstring_examples():
    found = pkgutil.walk_packages(initium.__path__, "initium.")
    modules = [importlib.import_module(m.name) for m in found if m.name != "initium.__main__"]
    results = [doctest.testmod(module, optionflags=doctest.ELLIPSIS) for module in modules]
    assert sum(result.attempted for result in results) > 20
    assert not sum(result.failed for result in results)
