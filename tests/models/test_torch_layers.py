"""Each layer of `torch.nn`: its names, its layouts and its defaults."""

import collections

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import (
    checkpoint_wrapper,
    offload_wrapper,
)

import initium
from initium import layers, testing
from initium._adapters.torch import layers as table

AFFINE = ["weight", "bias"]
STATISTICS = [*AFFINE, "running_mean", "running_var", "num_batches_tracked"]
ATTENTION = [f"{part}.{end}" for part in ("query", "key", "value", "out") for end in AFFINE]


def cell(gates, path=""):
    middles = [f"{gate}." for gate in gates] or [""]
    sides = "input", "recurrent"
    return [f"{path}{side}.{gate}{end}" for side in sides for gate in middles for end in AFFINE]


def inside(path, names):
    return [f"{path}.{name}" for name in names]


def block(attentions, norms):
    affine = ["linear1", "linear2", *(f"norm{number + 1}" for number in range(norms))]
    pairs = [(x, ATTENTION) for x in attentions] + [(x, AFFINE) for x in affine]
    return [name for pair in pairs for name in inside(*pair)]


LAYERS = {
    "Linear": (lambda: nn.Linear(20, 30), AFFINE),
    "Bilinear": (lambda: nn.Bilinear(5, 9, 30), AFFINE),
    "Conv1d": (lambda: nn.Conv1d(6, 30, 3, stride=2), AFFINE),
    "Conv2d": (lambda: nn.Conv2d(6, 30, (3, 2), groups=3), AFFINE),
    "depthwise": (lambda: nn.Conv2d(15, 30, 3, groups=15, bias=False), ["weight"]),
    "Conv3d": (lambda: nn.Conv3d(4, 30, 2), AFFINE),
    "ConvTranspose1d": (lambda: nn.ConvTranspose1d(6, 30, 4, stride=2), AFFINE),
    "ConvTranspose2d": (lambda: nn.ConvTranspose2d(6, 30, 3, (2, 1), groups=3), AFFINE),
    "ConvTranspose3d": (lambda: nn.ConvTranspose3d(4, 30, 2, groups=2), AFFINE),
    "Embedding": (lambda: nn.Embedding(10, 30, padding_idx=-2), ["weight"]),
    "EmbeddingBag": (lambda: nn.EmbeddingBag(10, 30, padding_idx=1), ["weight"]),
    "BatchNorm1d": (lambda: nn.BatchNorm1d(4), STATISTICS),
    "BatchNorm2d": (lambda: nn.BatchNorm2d(4, affine=False), STATISTICS[2:]),
    "BatchNorm3d": (lambda: nn.BatchNorm3d(4, track_running_stats=False), AFFINE),
    "SyncBatchNorm": (lambda: nn.SyncBatchNorm(4), STATISTICS),
    "InstanceNorm2d": (lambda: nn.InstanceNorm2d(4, 1e-5, 0.1, True, True), STATISTICS),
    "LayerNorm": (lambda: nn.LayerNorm((3, 4)), AFFINE),
    "GroupNorm": (lambda: nn.GroupNorm(2, 4), AFFINE),
    "RMSNorm": (lambda: nn.RMSNorm(4), ["weight"]),
    "PReLU": (lambda: nn.PReLU(4), ["weight"]),
    "RNNCell": (lambda: nn.RNNCell(5, 20), cell("")),
    "LSTMCell": (lambda: nn.LSTMCell(5, 20), cell("ifgo")),
    "GRUCell": (lambda: nn.GRUCell(5, 20), cell("rzn")),
    "RNN": (lambda: nn.RNN(5, 20, 2, "relu"), cell("", "0.") + cell("", "1.")),
    "GRU": (
        lambda: nn.GRU(5, 20, bidirectional=True),
        cell("rzn", "forward.") + cell("rzn", "backward."),
    ),
    "LSTM": (
        lambda: nn.LSTM(5, 20, 2, bidirectional=True, proj_size=7),
        [
            name
            for path in ("0.forward.", "0.backward.", "1.forward.", "1.backward.")
            for name in [*cell("ifgo", path), f"{path}projection.weight"]
        ],
    ),
    "fused attention": (lambda: nn.MultiheadAttention(20, 2), ATTENTION),
    "separate attention": (lambda: nn.MultiheadAttention(20, 2, kdim=5, vdim=60), ATTENTION),
    "bias_k": (
        lambda: nn.MultiheadAttention(20, 2, add_bias_kv=True),
        [*ATTENTION, "bias_k", "bias_v"],
    ),
    "encoder": (lambda: nn.TransformerEncoderLayer(20, 2, 50), block(["self_attn"], 2)),
    "decoder": (
        lambda: nn.TransformerDecoderLayer(20, 2, 50),
        block(["self_attn", "multihead_attn"], 3),
    ),
}
each_layer = pytest.mark.parametrize(("build", "names"), LAYERS.values(), ids=LAYERS)


def spoiled(model):
    for tensor in model.state_dict().values():
        tensor.fill_(7)
    return model


def names_of(model):
    return sorted(row.parameter.name for row in initium.plan(model, "keras"))


@each_layer
def test_names(build, names):
    assert names_of(build()) == sorted(names)


@each_layer
def test_the_torch_preset_matches_fresh_layers(build, names):
    torch.manual_seed(0)
    fresh = [build().state_dict() for _ in range(30)]
    ours = [initium.initialize(spoiled(build()), "torch", seed=n).state_dict() for n in range(30)]
    for key in fresh[0]:
        a, b = (torch.stack([state[key] for state in side]).double() for side in (fresh, ours))
        assert torch.equal((a == 0).all(0), (b == 0).all(0)), key
        assert stats.ks_2samp(a.flatten(), b.flatten(), method="asymp").pvalue > 1e-4, key


@each_layer
def test_a_meta_layer_gets_the_values_of_a_real_one(build, names):
    with torch.device("meta"):
        abstract = build()
    real = initium.initialize(spoiled(build()), "torch", seed=0)
    made = initium.initialize(abstract, "torch", seed=0)
    torch.testing.assert_close(made.state_dict(), real.state_dict(), rtol=0, atol=0)


def test_no_layer_with_parameters_is_unknown():
    kinds = [x for x in vars(nn).values() if isinstance(x, type) and hasattr(x, "reset_parameters")]
    unknown = {kind.__name__ for kind in kinds if not issubclass(kind, tuple(table.LAYERS))}
    assert unknown <= {"AdaptiveLogSoftmaxWithLoss", "LinearCrossEntropyLoss", "RNNCellBase"}


@pytest.mark.parametrize("recipe", ["torch", "flax", initium.he_normal()], ids=str)
def test_equality_with_parameters(recipe):
    pairs = {
        "fc": (nn.Linear(5, 3), layers.Dense(5, 3)),
        "conv": (nn.Conv2d(4, 6, (3, 2), groups=2), layers.Conv(4, 6, (3, 2), groups=2)),
        "up": (
            nn.ConvTranspose2d(4, 6, 4, 2, groups=2),
            layers.ConvTranspose(4, 6, (4, 4), groups=2, stride=2),
        ),
        "table": (nn.Embedding(7, 4), layers.Embedding(7, 4)),
        "norm": (nn.BatchNorm1d(4), layers.BatchNorm(4, statistics=True)),
        "act": (nn.PReLU(4), layers.PReLU(4)),
        "gru": (nn.GRU(3, 4), layers.GRU(3, 4, recurrent_bias=True)),
        "lstm": (nn.LSTMCell(3, 4), layers.LSTM(3, 4)),
        "attn": (nn.MultiheadAttention(4, 2), layers.Attention(4, 2)),
    }
    model = nn.ModuleDict({name: spoiled(pair[0]) for name, pair in pairs.items()})
    initium.initialize(model, recipe, seed=3)
    declared = {name: pair[1] for name, pair in pairs.items()}
    found = initium.parameters(declared, recipe, seed=3, backend="torch")
    for name in "fc", "conv", "up", "table", "norm", "act":
        for key, tensor in found[name].items():
            assert torch.equal(getattr(model[name], key), tensor), (name, key)
    for side, short in ("input", "ih"), ("recurrent", "hh"):
        for end in AFFINE:
            assert torch.equal(getattr(model.gru, f"{end}_{short}_l0"), found["gru"][side][end])
        assert torch.equal(getattr(model.lstm, f"weight_{short}"), found["lstm"][side]["weight"])
    fused = torch.cat([found["attn"][part]["weight"] for part in ("query", "key", "value")])
    assert torch.equal(model.attn.in_proj_weight, fused)
    assert torch.equal(model.attn.out_proj.weight, found["attn"]["out"]["weight"])


def test_a_transposed_convolution_keeps_the_variance():
    layer = nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1, groups=2)
    initium.initialize(layer, initium.lecun_normal(), seed=0)
    out = layer(torch.randn(4, 64, 16, 16, generator=torch.Generator().manual_seed(0)))
    assert out[..., 2:-2, 2:-2].var().item() == pytest.approx(1, rel=0.05)


def test_only_the_padding_row_is_zero():
    table = initium.initialize(nn.Embedding(10, 8, padding_idx=0), "keras", seed=0).weight
    assert (table == 0).sum(1).tolist() == [8] + [0] * 9


def test_the_two_biases_sum_to_a_unit_forget_gate():
    lstm = initium.initialize(nn.LSTM(3, 2), "keras", seed=0)
    assert (lstm.bias_ih_l0 + lstm.bias_hh_l0).tolist() == [0, 0, 1, 1, 0, 0, 0, 0]


def test_a_registered_norm_that_adds_one_starts_at_zero():
    class OnePlus(nn.LayerNorm): ...

    initium.register_layer(OnePlus, {"weight": "scale_delta", "bias": "offset"})
    assert initium.initialize(OnePlus(3), "torch", seed=0).weight.tolist() == [0, 0, 0]


def test_sparse_patterns_follow_the_seed():
    sparse = initium.sparse(sparsity=0.5)
    layer = nn.Linear(8, 8)
    a, b, c = (initium.initialize(layer, sparse, seed=n).weight == 0 for n in (0, 0, 1))
    assert torch.equal(a, b)
    assert not torch.equal(a, c)


def test_the_layers_of_a_transformer_differ():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 2)
    first, second = initium.initialize(encoder, "torch", seed=0).layers
    assert not torch.equal(first.linear1.weight, second.linear1.weight)


def test_bare_parameters_need_a_rule_and_unknown_buffers_are_kept():
    model = nn.Module()
    model.scales = nn.ParameterList([torch.ones(3), torch.ones(3)])
    model.tokens = nn.ParameterDict({"cls": torch.ones(1, 1, 3)})
    model.register_buffer("mask", torch.ones(2))
    with pytest.raises(ValueError, match=r"(?s)scales\.0.*scales\.1.*tokens\.cls"):
        initium.initialize(model, "torch", seed=0)
    normal = initium.normal(std=1)
    initium.initialize(model, "torch", seed=0, rules={"scales.*": normal, "*.cls": initium.zeros()})
    assert np.array_equal(
        model.scales[1].detach(), initium.sample(normal, 3, seed=0, name="scales.1")
    )
    assert not model.tokens["cls"].any()
    assert model.mask.all()


def test_a_sequential_numbers_its_layers_by_kind_unless_they_are_named():
    plain = nn.Linear(2, 2, bias=False), nn.ReLU(), nn.RMSNorm(2), nn.Linear(2, 2, bias=False)
    assert names_of(nn.Sequential(*plain)) == ["dense_0.weight", "dense_1.weight", "norm_0.weight"]
    named = nn.Sequential(collections.OrderedDict(zip("abcd", plain, strict=True)))
    assert names_of(named) == ["a.weight", "c.weight", "d.weight"]


WRAPPERS = {
    "compile": lambda module: torch.compile(module, backend="eager"),
    "DataParallel": nn.DataParallel,
    "checkpoint": checkpoint_wrapper,
    "offload": offload_wrapper,
}


def nested(wrap):
    inner = nn.Sequential(wrap(nn.Linear(3, 3)), nn.ReLU(), wrap(nn.GRU(3, 3)), nn.BatchNorm1d(3))
    return wrap(nn.ModuleDict({"body": wrap(inner), "attn": wrap(nn.MultiheadAttention(4, 2))}))


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_adds_nothing_to_names(wrap):
    plain = initium.initialize(nested(lambda module: module), "torch", seed=0)
    wrapped = initium.initialize(nested(wrap), "torch", seed=0)
    assert names_of(wrapped) == names_of(plain)
    assert testing.fingerprint(wrapped) == testing.fingerprint(plain)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("source", ["missing_keys", "state_dict"])
def test_stored_keys_select_through_a_wrapper(wrap, source):
    model, whole = spoiled(nested(wrap)), initium.initialize(nested(wrap), "torch", seed=0)
    if source == "missing_keys":
        keys = [*model.load_state_dict({}, strict=False).missing_keys, "*.num_batches_tracked"]
    else:
        keys = list(model.state_dict())
    initium.initialize(model, "torch", seed=0, only=keys)
    torch.testing.assert_close(model.state_dict(), whole.state_dict(), rtol=0, atol=0)
