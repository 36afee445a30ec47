"""Bad input gets an error that names its cause, before anything is written."""

import importlib.util
import math

import jax
import numpy as np
import pytest
import tensorflow as tf
import torch
from flax import nnx

import _initium_backends as backends
import initium
from initium import Layout

NAN, INF = math.nan, math.inf
GOOD = {"init": initium.he_normal(), "layout": "out in", "seed": 0, "name": "w"}
ERRORS = (ValueError, TypeError)


@pytest.mark.parametrize("bad", [-1, NAN, INF, "1", None, 1j])
@pytest.mark.parametrize(
    ("factory", "option"),
    [
        (initium.normal, "std"),
        (initium.truncated_normal, "std"),
        (initium.uniform, "bound"),
        (initium.variance_scaling, "scale"),
        (initium.he_normal, "gain"),
        (initium.sparse, "sparsity"),
    ],
)
def test_bad_scales(factory, option, bad):
    with pytest.raises(ERRORS, match=option):
        factory(**{option: bad})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: initium.uniform(low=1, high=1), "low must be below high"),
        (lambda: initium.uniform(bound=1, low=0), "either bound="),
        (lambda: initium.uniform(low=0, high=INF), "high must be finite"),
        (lambda: initium.truncated_normal(std=1, low=2, high=-2), "low must be below high"),
        (lambda: initium.truncated_normal(std=1, cut=0), "cut must be positive"),
        (lambda: initium.truncated_normal(std=1, cut=(2, 2)), "rising pair"),
        (lambda: initium.truncated_normal(std=1, cut=3, low=0), "absolute bounds"),
        (lambda: initium.truncated_normal(std=1, low=9), "within 8 standard deviations"),
        (lambda: initium.he_normal(mode="fan"), "mode must be one of fan_in, fan_out"),
        (lambda: initium.he_normal(truncated="no"), "truncated must be True or False"),
        (lambda: initium.he_normal(fan_in=0), "fan_in must be positive"),
        (lambda: initium.sparse(sparsity=1.01), "sparsity must be from 0 to 1"),
        (lambda: initium.orthogonal(gain=NAN), "gain"),
        (lambda: initium.constant(NAN), "value must not be NaN"),
        (lambda: initium.constant("1"), "value must be a number"),
        (lambda: initium.constant([[1], [1, 2]]), "rectangular"),
        (lambda: initium.unit_forget_gate(gates="rzn"), "gates must be distinct letters"),
        (lambda: Layout("out input"), "each word of layout .* got 'input'"),
        (lambda: Layout("... out ..."), "once"),
        (lambda: Layout("out in", blocks="q q"), "must differ"),
        (lambda: Layout("out in", blocks={"q", "k"}), "stored order"),
        (lambda: Layout("out in", blocks="q_proj"), "list of labels"),
        (lambda: Layout("out in", interleave=2), "needs blocks"),
        (lambda: Layout("out in", groups=0), "groups must be at least 1"),
    ],
)
def test_bad_options_fail_when_built(build, message):
    with pytest.raises(ERRORS, match=message):
        build()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"init": initium.he_normal}, r"Call the factory: he_normal\(\)"),
        ({"layout": None}, "layout is required"),
        ({"layout": None, "init": initium.normal(std=1)}, "layout is required for a named draw"),
        ({"layout": "out"}, r"names 1 axes, but shape \(6, 4\) has 2"),
        ({"layout": "out out"}, "does not tell fan_in"),
        ({"layout": Layout("out in", groups=4)}, "groups=4 does not divide"),
        ({"layout": Layout("out in", blocks=4)}, "4 equal blocks do not divide"),
        ({"layout": Layout("out in", blocks=(4, 1))}, "do not add up"),
        ({"layout": Layout("out in", blocks=2, interleave=2)}, "interleave=2 does not divide"),
        ({"layout": Layout("out kernel", stride=(2, 2))}, "stride"),
        ({"name": None}, "seed=0 needs a name"),
        ({"name": 3}, "name must be a string"),
        ({"name": "l.{batch}.w"}, "0 batch axes"),
        ({"name": "{block}.w"}, "labels no blocks"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"seed": 2**64}, "seed must be from 0"),
        ({"seed": 1.0}, "seed must be an integer"),
        ({"seed": True}, "seed must be an integer"),
        ({"region": np.s_[:7]}, "region .* outside shape"),
        ({"region": np.s_[:, -5:]}, "region .* outside shape"),
        ({"region": np.s_[6]}, "region .* outside shape"),
        ({"region": np.s_[::-1]}, "step of a region"),
        ({"region": np.s_[0, 0, 0]}, "region has 3 axes"),
        ({"region": np.array([1, 2])}, "entry of region must be an integer"),
        ({"region": [0, 1]}, "could mean"),
        ({"shape": (12, 4), "region": np.s_[:5]}, r"array has shape \(6, 4\)"),
        ({"init": initium.normal(std=1e5)}, "cannot be drawn in float16: its values reach"),
        ({"init": initium.normal(std=1e-9)}, "underflow"),
        ({"init": initium.uniform(low=1.0001, high=1.0002)}, "has no value"),
        ({"init": initium.identity(gain=1e6)}, "is outside"),
        ({"init": initium.orthogonal(gain=1e6)}, "cannot be drawn in float16"),
        ({"init": initium.constant(1e6)}, "does not fit"),
        ({"init": initium.constant(1e-9)}, "does not fit"),
        ({"init": initium.constant(1j)}, "complex"),
        ({"init": initium.constant([1, 2])}, "does not broadcast"),
        ({"init": initium.delta_orthogonal()}, "needs kernel axes"),
        ({"init": initium.orthogonal(), "layout": "batch out"}, "needs a matrix"),
        ({"init": initium.identity(), "layout": "out out"}, "needs a matrix"),
        ({"init": initium.sparse(sparsity=0.5), "layout": "out kernel"}, "no kernel axes"),
        ({"init": initium.unit_forget_gate()}, "needs a bias"),
        ({"init": initium.unit_forget_gate(), "layout": "out batch"}, "multiple of 4"),
    ],
)
def test_a_bad_fill_writes_nothing(change, message):
    array = np.full((6, 4), 7, np.float16)
    with pytest.raises(ERRORS, match=message):
        initium.fill(array, **{**GOOD, **change})
    assert (array == 7).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (6, -4)}, "shape must be at least 0"),
        ({"shape": (6, 4.0)}, "shape must be an integer"),
        ({"shape": (64, 3, 7, 7)}, 'For a convolution use "out in ..."'),
        ({"shape": (2**32 + 1, 1), "region": 0}, r"limit is 2\*\*32"),
        ({"shape": (10**5, 10**5), "init": initium.orthogonal(), "region": 0}, "whole matrices"),
        ({"backend": "mxnet"}, "backend must be one of"),
        ({"backend": math}, "backend must be one of"),
        ({"dtype": "float24"}, "dtype must be one of"),
        ({"dtype": "float"}, "32 bits in PyTorch and 64 in NumPy"),
        ({"dtype": np.dtype("f4").newbyteorder()}, "byte order"),
        ({"dtype": "int32"}, "dtype int32 cannot hold"),
        ({"dtype": "int8", "init": initium.constant(0.5)}, "does not fit"),
        ({"dtype": "int8", "init": initium.constant(300)}, "does not fit"),
        ({"init": initium.normal(std=1e-35)}, "underflow"),
        ({"dtype": "float64", "backend": "jax"}, "jax_enable_x64"),
        *[({"backend": b, "device": "abacus"}, "device 'abacus'") for b in backends.FRAMEWORKS],
        *[({"backend": b, "device": "cuda:99"}, "device 'cuda:99'") for b in backends.FRAMEWORKS],
    ],
)
def test_a_bad_sample(change, message):
    with pytest.raises(ERRORS, match=message):
        initium.sample(**{**GOOD, "shape": (6, 4), **change})


def _freed():
    tensor = torch.zeros(6, 4)
    tensor.untyped_storage().resize_(0)
    return tensor


def _fake():
    with torch._subclasses.FakeTensorMode():
        return torch.zeros(6, 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: np.broadcast_to(np.float32(0), (6, 4)), "read-only"),
        (lambda: np.lib.stride_tricks.as_strided(np.zeros(9), (6, 4), (8, 8)), "overlap"),
        (lambda: np.zeros((6, 4), int), "cannot hold"),
        (lambda: np.zeros((6, 4), object), "dtype must be one of"),
        (lambda: [[0.0] * 4] * 6, "array must be"),
        (lambda: torch.zeros(4).expand(6, 4), "overlap"),
        (lambda: torch.zeros(6, 4).to_sparse(), "sparse"),
        (lambda: torch.zeros(6, 4, device="meta"), "meta device"),
        (lambda: torch.zeros(6, 4, requires_grad=True) * 2, "computed from other tensors"),
        (lambda: (torch.zeros(4, 6, requires_grad=True) * 2).T, "computed from other tensors"),
        (lambda: torch.nn.LazyLinear(6).weight, "lazy module"),
        (torch.inference_mode()(lambda: torch.zeros(6, 4)), "inference mode"),
        (_freed, "no memory"),
        (_fake, "no memory"),
        (lambda: nnx.eval_shape(lambda: nnx.Linear(6, 4, rngs=nnx.Rngs(0))).kernel, "abstract"),
        (lambda: jax.numpy.zeros((6, 4)), "immutable"),
        (lambda: tf.zeros((6, 4)), "immutable"),
    ],
)
def test_a_target_that_cannot_be_filled(make, message):
    with pytest.raises(ERRORS, match=message):
        initium.fill(make(), **GOOD)


@pytest.mark.parametrize("backend", backends.FRAMEWORKS)
def test_a_shape_beyond_memory(backend):
    with pytest.raises(MemoryError, match=r"shape \(2097152, 2097152\) takes"):
        initium.sample(shape=(2**21, 2**21), backend=backend, **GOOD)


def test_a_missing_framework_names_its_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match=r"initium\[jax\]"):
        backends._named.__wrapped__("jax")
