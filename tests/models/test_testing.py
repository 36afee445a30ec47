"""`initium.testing`: what its failures say, and that a copy loses nothing."""

import copy
import hashlib
import struct

import numpy as np
import pytest
import torch
from torch import nn

import initium
from initium import Layout, initialize
from initium.testing import assert_same_weights, copy_weights, fingerprint, weights


def build(seed=0):
    model = nn.ModuleDict({"a": nn.Linear(16, 16), "b": nn.Linear(16, 16), "rnn": nn.GRU(4, 4)})
    return initialize(model, "torch", seed=seed).requires_grad_(False)


def swap_gates(model):
    model.rnn.weight_ih_l0.copy_(model.rnn.weight_ih_l0[[4, 5, 6, 7, 0, 1, 2, 3, 8, 9, 10, 11]])


CHANGES = {
    r'"b\.weight" missing: the second .* "c\.weight"': lambda m: m.update({"c": m.pop("b")}),
    r'"a\.weight" shape: \(16, 16\) in the first': lambda m: m.update({"a": nn.Linear(4, 16)}),
    r'"a\.weight" scale: .* 0\.5 times the first': lambda m: m.a.weight.mul_(0.5),
    r'"a\.weight" scale: .* root mean squares': lambda m: m.a.weight.normal_(),
    r'"a\.weight" values: 1 of 256 differ, first at \[2, 3\]': lambda m: m.a.weight[2, 3].zero_(),
    r"another order": lambda m: m.a.weight.copy_(m.a.weight.T.clone()),
    r'has them as "rnn\.input\.z\.weight"': swap_gates,
    r"dtype: .* in float32 and in bfloat16": lambda m: m.bfloat16(),
    r"only by rounding": lambda m: m.a.weight.mul_(1 + 2e-7),
    r"not finite": lambda m: m.a.weight[0, 0].fill_(torch.nan),
    r"the seed, the name": lambda m: initialize(m, "torch", seed=1, only="a.weight"),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_failure_gives_the_likely_cause(message):
    torch.manual_seed(0)
    first, second = build(), build()
    assert_same_weights(first, second)
    CHANGES[message](second)
    with pytest.raises(AssertionError, match=message):
        assert_same_weights(first, second)
    assert fingerprint(first) != fingerprint(second)


def test_tolerances():
    assert_same_weights(build(), build().bfloat16(), rtol=0.01, atol=0.005)


def test_models_without_weights_do_not_pass():
    with pytest.raises(AssertionError, match="Neither model"):
        assert_same_weights(nn.ReLU(), nn.ReLU())
    with pytest.raises(ValueError, match='"weight" is abstract'):
        weights(nn.Linear(2, 2, device="meta"))


def test_the_fingerprint_is_as_documented():
    layer = initialize(nn.Linear(2, 1), initium.constant([1.0, 2.0]))
    data = b"bias\0float32\0" + b"1\0" + struct.pack("<f", 0)
    data += b"weight\0float32\0" + b"1x2\0" + struct.pack("<2f", 1, 2)
    expected = hashlib.blake2b(data, digest_size=16, person=b"initium.weights").hexdigest()
    assert fingerprint(layer) == expected


def test_logical_axes():
    up = nn.ConvTranspose1d(4, 6, 3, groups=2)
    expected = up.weight.reshape(2, 2, 3, 3).transpose(1, 2).reshape(6, 2, 3)
    assert weights(up)["weight"].tolist() == expected.tolist()
    dense = nn.Linear(6, 2)
    found = weights(dense, layouts={"weight": Layout("out in", channels_last=2)})["weight"]
    assert found.tolist() == dense.weight.reshape(2, 3, 2).transpose(1, 2).reshape(2, 6).tolist()


def test_a_copy_keeps_every_bit_and_the_function():
    source, target = build(0), build(1)
    source.a.weight[0, :4] = torch.tensor([1e-42, torch.inf, torch.nan, -0.0])
    assert copy_weights(source, target) is target
    assert torch.equal(source.a.weight.view(torch.int32), target.a.weight.view(torch.int32))
    x = torch.randn(5, 4, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(target.rnn(x), source.rnn(x))
    assert_same_weights(source, target)


def test_a_copy_rounds_and_materializes():
    source = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    source(torch.randn(4, 3))
    target = copy_weights(source, copy.deepcopy(source).to("meta", torch.bfloat16))
    assert torch.equal(target[1].running_var, source[1].running_var.bfloat16())
    assert target[1].num_batches_tracked == 0


def test_a_copy_that_does_not_fit_writes_nothing():
    target = build(1)
    target.update({"c": nn.Linear(2, 2)})
    before = fingerprint(target)
    with pytest.raises(ValueError, match=r'"c\.weight" missing: the source'):
        copy_weights(build(), target)
    assert fingerprint(target) == before


@pytest.mark.parametrize("bias", [[1, 2], np.array([1, 2], np.int32)], ids=["list", "int32"])
def test_a_copy_takes_edited_weights(bias):
    source = weights(nn.Linear(2, 2))
    source["bias"] = bias
    assert copy_weights(source, nn.Linear(2, 2)).bias.tolist() == [1, 2]


def test_a_copy_keeps_every_bit_of_a_norm_that_adds_one():
    class Norm(nn.Module):
        def __init__(self, value):
            super().__init__()
            self.weight = nn.Parameter(torch.full((2,), value, dtype=torch.bfloat16))

    initium.register_layer(Norm, {"weight": "scale_delta"})
    assert torch.equal(copy_weights(Norm(0.001), Norm(5)).weight, Norm(0.001).weight)
    edited = weights(Norm(0.001))
    edited["weight"][:] = 3
    assert copy_weights(edited, Norm(5)).weight.tolist() == [2, 2]


def test_a_copy_refuses_a_spectral_norm():
    target = nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2))
    with pytest.raises(ValueError, match="Copy first"):
        copy_weights(nn.Linear(2, 2), target)
