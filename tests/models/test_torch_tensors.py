"""Tied, lazy, packed and computed weights: each is right, or an error that comes before a write."""

import copy
import warnings
from operator import attrgetter

import pytest
import torch
from accelerate import cpu_offload
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import initium
from initium import testing

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
HE = initium.he_normal()


def drawn(shape, name="weight"):
    return initium.sample(HE, shape, layout="out in ...", seed=0, name=name, backend="torch")


def refused(layer, message):
    """The error names the layer, nothing is written, and `keep` gets past it."""
    model = nn.ModuleDict({"first": nn.Linear(3, 3), "odd": layer})
    before = model.first.weight.clone()
    with pytest.raises(ValueError, match=rf'"odd\.[\w.]+" .*{message}'):
        initium.initialize(model, HE, seed=0)
    assert torch.equal(model.first.weight, before)
    initium.initialize(model, HE, seed=0, rules={"odd.*": initium.keep})
    assert torch.equal(model.first.weight, drawn((3, 3), "first.weight"))


def test_parameters_stay_themselves():
    layer = nn.Conv2d(2, 3, 2).to(torch.float64, memory_format=torch.channels_last)
    weight, address, strides = layer.weight, layer.weight.data_ptr(), layer.weight.stride()
    weight.note, layer.bias.requires_grad = "no decay", False
    initium.initialize(layer, HE, seed=0)
    assert layer.weight is weight
    assert (weight.data_ptr(), weight.stride(), weight.note) == (address, strides, "no decay")
    assert (weight.dtype, weight.is_leaf) == (torch.float64, True)
    assert (weight.requires_grad, layer.bias.requires_grad) == (True, False)
    torch.testing.assert_close(weight.float(), drawn((3, 2, 2, 2)))


def test_autograd_notices_a_write_between_forward_and_backward():
    layer = nn.Linear(3, 3)
    loss = layer(torch.ones(1, 3, requires_grad=True)).sum()
    initium.initialize(layer, HE, seed=0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_autocast_sees_the_new_values():
    layer = nn.Linear(3, 3)
    with torch.autocast("cpu"):
        layer(torch.ones(1, 3))
        initium.initialize(layer, initium.zeros())
        assert not layer(torch.ones(1, 3)).any()


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("built", [False, True])
@pytest.mark.parametrize("called", [False, True])
def test_inference_mode(device, built, called):
    with torch.inference_mode(built):
        layer = nn.Linear(3, 2, device=device)
    with torch.inference_mode(called):
        initium.initialize(layer, HE, seed=0)
    assert (layer.weight.is_inference(), layer.weight.requires_grad) == (built, True)
    assert torch.equal(layer.weight, drawn((2, 3)))


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("share", [lambda w: w, lambda w: nn.Parameter(w.data)], ids=["one", "two"])
def test_a_tie_is_drawn_once_as_the_embedding(device, share):
    with torch.device(device):
        model = nn.ModuleDict({"head": nn.Linear(4, 9), "table": nn.Embedding(9, 4)})
    model.head.weight = head = share(table := model.table.weight)
    with pytest.raises(ValueError, match=r'tied to "table\.weight"'):
        initium.initialize(model, HE, seed=0, rules={"head.weight": initium.zeros()})
    initium.initialize(model, HE, seed=0)
    assert model.head.weight is head
    assert model.table.weight is table
    assert head.data_ptr() == table.data_ptr()
    assert torch.equal(head, drawn((9, 4), "table.weight"))


def test_a_module_that_appears_twice_is_drawn_once():
    shared = parametrizations.weight_norm(nn.Linear(3, 3))
    initium.initialize(nn.ModuleDict({"b": shared, "a": shared}), HE, seed=0)
    torch.testing.assert_close(shared.weight, drawn((3, 3), "a.weight"))


@pytest.mark.parametrize("view", [torch.t, lambda w: w[1:3]], ids=["transpose", "part"])
def test_an_overlap_is_refused_until_the_view_is_kept(view):
    model = nn.ModuleDict({"a": nn.Linear(4, 4), "b": nn.Linear(4, 4, bias=False)})
    model.b.weight = nn.Parameter(view(model.a.weight.data))
    with pytest.raises(ValueError, match=r'"b\.weight" is a transpose or a part'):
        initium.initialize(model, HE, seed=0)
    initium.initialize(model, HE, seed=0, rules={"b.weight": initium.keep})
    assert torch.equal(model.b.weight, view(drawn((4, 4), "a.weight")))


@pytest.mark.parametrize("axis", [0, 1])
def test_disjoint_views_of_one_buffer_are_not_tied(axis):
    model = nn.ModuleDict({"a": nn.Linear(3, 3), "b": nn.Linear(3, 3)})
    flat = torch.cat([torch.zeros(3, 3)] * 2, axis)
    model.a.weight, model.b.weight = map(nn.Parameter, flat.chunk(2, axis))
    initium.initialize(model, HE, seed=0)
    assert torch.equal(flat, torch.cat([drawn((3, 3), f"{x}.weight") for x in "ab"], axis))


LAZY = {
    "Linear": lambda: nn.LazyLinear(3),
    "Conv": lambda: nn.LazyConv1d(3, 1),
    "ConvTranspose": lambda: nn.LazyConvTranspose1d(3, 1),
    "BatchNorm": nn.LazyBatchNorm1d,
    "meta": lambda: nn.LazyLinear(3, device="meta"),
}


@pytest.mark.parametrize("build", LAZY.values(), ids=LAZY)
def test_a_lazy_layer_is_refused(build):
    refused(build(), "Run the module once")


def test_a_lazy_layer_that_was_loaded_has_its_fans():
    layer = nn.LazyLinear(3)
    layer.load_state_dict(nn.Linear(5, 3).state_dict())
    assert torch.equal(initium.initialize(layer, HE, seed=0).weight, drawn((3, 5)))


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("Linear", (4, 4)),
        ("Conv2d", (2, 2, 1)),
        ("Embedding", (4, 4)),
        ("dynamic.Linear", (4, 4)),
        ("dynamic.LSTM", (4, 4)),
        ("dynamic.GRUCell", (4, 4)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_quantized_layer_is_refused(kind, sizes):
    with warnings.catch_warnings(action="ignore"):
        layer = attrgetter(kind)(torch.ao.nn.quantized)(*sizes)
    refused(layer, "is quantized")


def marked(**attributes):
    layer = nn.Linear(3, 3)
    vars(layer.weight).update(attributes)
    return layer


def holding(weight):
    layer = nn.Linear(3, 3)
    layer.weight = nn.Parameter(weight)
    return layer


def tied_and_pruned():
    pair = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    pair[1].weight = pair[0].weight
    prune.identity(pair[1], "weight")
    return pair


def parametrized_by(*methods):
    layer = nn.Linear(3, 3)
    for method in methods:
        method(layer)
    return layer


def tanh(layer):
    parametrize.register_parametrization(layer, "weight", nn.Tanh())


ODD = {
    "bitsandbytes": (lambda: marked(quant_state=object()), "is quantized"),
    "ZeRO-3": (lambda: marked(ds_shape=(30, 3)), "ZeRO-3"),
    "sparse": (lambda: holding(torch.eye(3).to_sparse()), "sparse"),
    "expanded": (lambda: holding(torch.ones(3).expand(3, 3)), "overlap"),
    "script": (lambda: torch.jit.script(nn.Sequential(nn.Linear(3, 3))), "TorchScript"),
    "trace": (lambda: torch.jit.trace(nn.Linear(3, 3), torch.ones(3)), "TorchScript"),
    "frozen": (lambda: torch.jit.freeze(torch.jit.script(nn.Linear(3, 3).eval())), "TorchScript"),
    "orthogonal": (lambda: parametrized_by(parametrizations.orthogonal), "by Orthogonal"),
    "custom": (lambda: parametrized_by(tanh), "by Tanh"),
    "chain": (lambda: parametrized_by(parametrizations.weight_norm, tanh), "by Tanh"),
    "two hooks": (
        lambda: parametrized_by(nn.utils.weight_norm, lambda x: prune.identity(x, "weight_v")),
        "by WeightNorm",
    ),
    "tied source": (tied_and_pruned, "another layer holds"),
}


@pytest.mark.parametrize(("build", "message"), ODD.values(), ids=ODD)
def test_what_cannot_be_written_is_refused(build, message):
    refused(build(), message)


def test_an_offloaded_layer_is_refused():
    with pytest.raises(ValueError, match="offloaded by Accelerate"):
        initium.initialize(cpu_offload(nn.Linear(3, 3), "cpu"), HE, seed=0)


WEIGHT_NORMS = {"new": parametrizations.weight_norm, "old": nn.utils.weight_norm}
SPECTRAL_NORMS = {"new": parametrizations.spectral_norm, "old": nn.utils.spectral_norm}


def effective(layer):
    """The matrix that a forward pass applies."""
    return (layer(torch.eye(layer.in_features)) - layer.bias).T


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("dim", [0, 1, None])
@pytest.mark.parametrize("norm", WEIGHT_NORMS.values(), ids=WEIGHT_NORMS)
def test_a_weight_normed_layer_applies_the_draw(norm, dim, device):
    layer = norm(nn.Linear(5, 4, device=device), dim=dim)
    before = list(layer.parameters())
    initium.initialize(layer, HE, seed=0)
    assert all(old is new for old, new in zip(before, layer.parameters(), strict=True))
    torch.testing.assert_close(layer.weight, drawn((4, 5)))
    torch.testing.assert_close(effective(layer), drawn((4, 5)))
    torch.testing.assert_close(torch.tensor(testing.weights(layer)["weight"]), drawn((4, 5)))
    assert not effective(initium.initialize(layer, initium.zeros())).any()


@pytest.mark.parametrize("norm", WEIGHT_NORMS.values(), ids=WEIGHT_NORMS)
def test_a_gate_that_is_kept_keeps_its_effective_values(norm):
    cell = norm(nn.GRUCell(3, 2), "weight_ih")
    for parameter in cell.parameters():
        parameter.data.fill_(2)
    initium.initialize(cell, HE, seed=0, only="input.r.weight")
    expected = torch.cat([drawn((2, 3), "input.r.weight"), torch.full((4, 3), 2 / 3**0.5)])
    torch.testing.assert_close(cell.weight_ih, expected)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("norm", SPECTRAL_NORMS.values(), ids=SPECTRAL_NORMS)
def test_a_spectral_normed_layer_applies_the_draw_at_unit_norm(norm, device):
    layer, state = norm(nn.Linear(5, 4, device=device)).eval(), torch.get_rng_state()
    initium.initialize(layer, HE, seed=0)
    assert torch.equal(torch.get_rng_state(), state)
    expected = drawn((4, 5)) / torch.linalg.matrix_norm(drawn((4, 5)), 2)
    torch.testing.assert_close(copy.deepcopy(layer).weight, expected)
    torch.testing.assert_close(effective(layer), expected)


def test_a_pruned_layer_keeps_its_mask():
    layer = prune.custom_from_mask(nn.Linear(4, 4), "weight", mask := torch.ones(4, 4).tril())
    initium.initialize(layer, HE, seed=0)
    assert torch.equal(layer.weight, drawn((4, 4)) * mask)
    assert torch.equal(effective(layer), drawn((4, 4)) * mask)
    with pytest.raises(ValueError, match="mask that has no values"):
        initium.initialize(layer.to("meta"), HE, seed=0)


@pytest.mark.parametrize(
    "norm",
    [*WEIGHT_NORMS.values(), *SPECTRAL_NORMS.values()],
    ids=["weight", "old weight", "spectral", "old spectral"],
)
def test_missing_keys_reach_a_computed_weight(norm):
    model, whole = (nn.Sequential(norm(nn.Linear(3, 3))) for _ in range(2))
    initium.initialize(model, HE, seed=0, only=model.load_state_dict({}, strict=False))
    initium.initialize(whole, HE, seed=0)
    torch.testing.assert_close(model.state_dict(), whole.state_dict(), rtol=0, atol=0)
