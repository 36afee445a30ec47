"""Logical names decide values, so they are frozen."""

from collections import OrderedDict

import pytest
from torch import nn

from initium import Layout, initialize, ones
from initium.testing import assert_same_weights, weights


def layers(model, **options):
    return list(dict.fromkeys(name.rpartition(".")[0] for name in weights(model, **options)))


def block():
    return nn.ModuleDict({"fc": nn.Linear(2, 2)})


def test_a_sequential_model_counts_each_kind_of_layer():
    model = nn.Sequential(
        nn.Embedding(3, 2),
        nn.Conv1d(2, 2, 1),
        nn.BatchNorm1d(2),
        nn.PReLU(),
        nn.ReLU(),
        nn.ConvTranspose1d(2, 2, 1),
        block(),
        nn.RNN(2, 2),
        nn.Linear(2, 2),
        nn.Dropout(),
        nn.Linear(2, 2),
    )
    expected = "embedding_0 conv_0 norm_0 prelu_0 conv_1 block_0.fc rnn_0.input rnn_0.recurrent"
    assert layers(model) == [*expected.split(), "dense_0", "dense_1"]


def test_a_sequence_of_blocks_is_a_list():
    model = nn.Sequential(block(), block(), block())
    assert layers(model) == layers(nn.ModuleList(model)) == ["0.fc", "1.fc", "2.fc"]
    assert layers(model[1:]) == ["1.fc", "2.fc"]


def test_explicit_names_are_kept_and_never_taken_twice():
    model = nn.Sequential(OrderedDict(dense_0=nn.Linear(2, 2)))
    model.append(nn.Linear(2, 2))
    assert layers(model) == ["dense_0", "dense_1"]


def test_a_layer_used_twice_is_counted_once():
    shared = nn.Linear(2, 2)
    assert layers(nn.Sequential(shared, shared, nn.Linear(2, 2))) == ["dense_0", "dense_1"]


def test_a_slice_of_a_sequential_model_cannot_know_its_numbers():
    def build():
        return nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2))

    model, whole = build(), initialize(build(), "torch", seed=0)
    with pytest.raises(ValueError, match="slice of a sequential model"):
        initialize(model[2:], "torch", seed=0)
    initialize(model[2:], "torch", seed=0, names={"2": "dense_1"})
    assert_same_weights(model[2], whole[2])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({"a": "b", "b": "a"}, "b.0.fc b.1.fc a.fc"),
        ({"fc": "up"}, "a.0.up a.1.up b.up"),
        ({"fc": "up", "b.fc": "head"}, "a.0.up a.1.up head"),
        ({"a.*.fc": "layers.*"}, "layers.0 layers.1 b.fc"),
        ({"a": ""}, "0.fc 1.fc b.fc"),
        (str.upper, "A.0.FC A.1.FC B.FC"),
    ],
    ids=range(6),
)
def test_renaming(names, expected):
    model = nn.ModuleDict({"a": nn.ModuleList([block(), block()]), "b": block()})
    assert layers(model, names=names) == expected.split()


def test_each_block_can_be_renamed():
    fused = nn.ModuleDict({"kv": nn.Linear(2, 4)})
    apart = nn.ModuleDict({"k_proj": nn.Linear(2, 2), "v_proj": nn.Linear(2, 2)})
    options = {
        "layouts": {"kv.weight": Layout("out in", blocks="kv")},
        "names": {"kv.k": "k_proj", "kv.v": "v_proj"},
    }
    initialize(fused, "torch", seed=0, **options)
    assert_same_weights(weights(fused, **options), initialize(apart, "torch", seed=0))


def test_renaming_changes_no_scale():
    names = {"out": "o", "query": "q"}
    layer = initialize(nn.MultiheadAttention(64, 4), "torch", seed=0, names=names)
    assert layer.out_proj.weight.abs().max().item() == pytest.approx(64**-0.5, rel=0.01)
    assert layer.in_proj_weight.abs().max().item() == pytest.approx((6 / 256) ** 0.5, rel=0.01)


@pytest.mark.parametrize("names", [{"weight": "kernel"}, str.upper], ids=["leaf", "upper"])
def test_a_renamed_bias_keeps_the_fans_of_its_weight(names):
    layer = initialize(nn.Linear(4, 500), "torch", seed=0, names=names)
    assert layer.bias.abs().max().item() == pytest.approx(0.5, rel=0.02)


def test_a_renamed_cell_is_still_a_cell():
    names = {"recurrent": "hh", "n": "new"}
    cell = initialize(nn.GRUCell(64, 64), "keras", seed=0, names=names, rules={"*.bias": ones()})
    assert (cell.bias_ih + cell.bias_hh).unique().tolist() == [1]
    assert cell.weight_ih[128:].abs().max().item() == pytest.approx((6 / 256) ** 0.5, rel=0.01)
    biases = [name for name in weights(cell, names=names) if name.endswith("bias")]
    assert biases == ["input.r.bias", "input.z.bias", "input.new.bias", "hh.new.bias"]
