"""Models that were built without memory."""

import weakref

import pytest
import torch
from accelerate import init_empty_weights
from torch import nn

import initium
from _initium_backends.torch import BACKEND
from initium._adapters.torch import libraries


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 4, padding_idx=2)
        self.rnn = nn.LSTM(4, 4)
        self.norm = nn.BatchNorm1d(4)
        self.head = nn.Linear(4, 9)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        return self.head(self.norm(self.rnn(self.table(tokens))[0]))


def abstract():
    with torch.device("meta"):
        return Net()


def real(dtype=torch.float32):
    return initium.initialize(Net().to(dtype), "torch", seed=0)


def same(model, other):
    torch.testing.assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)
    assert torch.equal(model(torch.arange(9)), other(torch.arange(9)))


def refused(model, message, **options):
    with pytest.raises(ValueError, match=message):
        initium.initialize(model, "torch", seed=0, **options)
    assert all(parameter.is_meta for parameter in model.parameters())


@pytest.mark.parametrize("dtype", [None, "float64", torch.bfloat16], ids=str)
def test_a_meta_model_becomes_the_real_one(dtype):
    model = initium.initialize(abstract(), "torch", seed=0, device="CPU", dtype=dtype)
    assert model.head.weight is model.table.weight
    same(model, real({None: torch.float32, "float64": torch.float64}.get(dtype, dtype)))


def test_parameters_keep_their_identity_class_attributes_and_hooks():
    class Tagged(nn.Parameter): ...

    model, calls = abstract(), []
    model.head.bias = bias = Tagged(model.head.bias.data)
    bias.note, model.norm.bias.requires_grad = "no decay", False
    bias.register_hook(lambda grad: calls.append("gradient"))
    bias.register_post_accumulate_grad_hook(lambda tensor: calls.append("accumulated"))
    before, optimizer = list(model.parameters()), torch.optim.SGD(model.parameters(), lr=1)
    initium.initialize(model, "torch", seed=0)
    assert all(old is new for old, new in zip(before, model.parameters(), strict=True))
    assert (type(bias), bias.note, model.norm.bias.requires_grad) == (Tagged, "no decay", False)
    model(torch.arange(9)).sum().backward()
    optimizer.step()
    assert calls == ["gradient", "accumulated"]
    torch.testing.assert_close(bias.data, real().head.bias.data - 9)


def test_a_buffer_that_is_a_parameter_stays_so():
    model = abstract()
    model.register_buffer("shift", model.head.bias, persistent=False)
    same(initium.initialize(model, "torch", seed=0), real())
    assert model.shift is model.head.bias


def test_a_recurrent_layer_still_notices_exchanged_weights():
    rnn = initium.initialize(nn.GRU(2, 2, device="meta"), "torch", seed=0)
    zeros = {name: torch.zeros_like(weight) for name, weight in rnn.named_parameters()}
    assert not torch.func.functional_call(rnn, zeros, torch.ones(1, 2))[0].any()


def test_the_memory_format_survives():
    conv = nn.Conv2d(3, 4, 2, device="meta").to(memory_format=torch.channels_last)
    initium.initialize(conv, "torch", seed=0)
    assert conv.weight.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(conv.weight, initium.initialize(nn.Conv2d(3, 4, 2), "torch", seed=0).weight)


@pytest.mark.parametrize("hold", [weakref.ref, torch.t, torch.sin], ids=lambda f: f.__name__)
def test_a_parameter_that_cannot_be_swapped_is_found_first(hold):
    model = abstract()
    held = hold(model.head.bias)
    refused(model, r'"head\.bias" is on the meta device, and a view')
    del held
    same(initium.initialize(model, "torch", seed=0), real())


def test_an_unknown_buffer_on_meta_needs_a_rule():
    model = abstract()
    model.register_buffer("positions", torch.empty(3, device="meta"), persistent=False)
    refused(model, '"positions" has no values to keep')
    rules = {"positions": initium.constant([0.1, 1, 2])}
    initium.initialize(model, "torch", seed=0, rules=rules, dtype="bfloat16")
    assert torch.equal(model.positions, torch.tensor([0.1, 1, 2]))
    assert "positions" not in model.state_dict()


def test_meta_is_no_destination():
    refused(abstract(), "device='meta' holds no values", device="meta")
    refused(abstract(), "nowhere", device="nowhere")
    with torch.device("meta"):
        refused(Net(), "default device")
        assert "table.weight" in str(initium.plan(Net(), "torch"))
        model = initium.initialize(Net(), "torch", seed=0, device="cpu")
    same(model, real())


@pytest.fixture
def elsewhere(monkeypatch):
    """The meta device, passed off as an accelerator."""
    monkeypatch.setattr(BACKEND, "holds_values", lambda device: True)
    return "meta"


def test_a_device_may_not_contradict_a_selected_parameter(elsewhere):
    with pytest.raises(ValueError, match=r'"weight" exists on cpu, and device='):
        initium.initialize(nn.Linear(2, 2), "torch", seed=0, device=elsewhere)
    with pytest.raises(ValueError, match=r'"weight" exists in float32'):
        initium.initialize(nn.Linear(2, 2), "torch", seed=0, dtype="float16")


def test_real_buffers_move_to_the_device(elsewhere):
    model = nn.ModuleList([nn.Linear(2, 2), nn.Module(), nn.Module()])
    model[1].mask = model[2].mask = nn.Buffer(torch.ones(2))
    initium.initialize(model, initium.keep, device=elsewhere)
    assert model[1].mask is model[2].mask
    assert (model[1].mask.device.type, model[0].weight.device.type) == (elsewhere, "cpu")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_init_empty_weights_keeps_real_buffers(dtype):
    with init_empty_weights():
        model = Net()
        model.register_buffer("angles", torch.tensor([0.1, 0.2]), persistent=False)
    assert model.head.weight is not model.table.weight
    same(initium.initialize(model, "torch", seed=0, dtype=dtype), real(dtype))
    assert torch.equal(model.angles, torch.tensor([0.1, 0.2]))
    assert model.head.weight.data_ptr() == model.table.weight.data_ptr()


@pytest.mark.parametrize("lacking", ["rnn.", "norm.", ("table.", "head.")], ids=str)
def test_what_a_checkpoint_lacks_gets_the_values_of_the_full_run(lacking):
    saved = {key: x for key, x in real().state_dict().items() if not key.startswith(lacking)}
    model, versions = abstract(), [tensor._version for tensor in saved.values()]
    result = model.load_state_dict(saved, assign=True, strict=False)
    initium.initialize(model, "torch", seed=0, only=result.missing_keys)
    assert [tensor._version for tensor in saved.values()] == versions
    same(model, real())


class Hooks(libraries.Library):
    def ties(self, model):
        return [("head.weight", "table.weight")]

    def rebuilt(self, module, attribute, layers):
        return initium.constant(len(layers))

    def finish(self, model, written):
        self.written = written


def test_a_library_declares_ties_and_rebuilds_buffers(monkeypatch):
    hooks, expected = Hooks(), real()
    monkeypatch.setattr(libraries, "active", lambda *_: [hooks])
    model = abstract()
    model.head.weight = nn.Parameter(torch.empty(9, 4, device="meta"))
    model.rnn.register_buffer("depth", torch.empty((), device="meta"), persistent=False)
    same(initium.initialize(model, "torch", seed=0), expected)
    assert model.head.weight is model.table.weight
    assert model.rnn.depth == 2
    assert set(map(id, hooks.written)) == set(map(id, [*model.parameters(), *model.buffers()]))
