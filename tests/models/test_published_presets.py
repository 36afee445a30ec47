"""The presets of published models, against their sources, and the counting of blocks."""

import math

import pytest
import torch
from flax import nnx
from scipy import stats
from torch import nn

import initium
from initium import presets
from initium._models.parameter import ROLES
from initium.testing import assert_same_weights
from models.tiny_transformers import assert_equal, build, tensors

WIDE = {"hidden_size": 64, "num_hidden_layers": 3}


def block(**layers):
    return nn.ModuleDict({"o_proj": nn.Linear(8, 8), "down_proj": nn.Linear(8, 8)} | layers)


def stack(*blocks):
    return nn.ModuleDict({"layers": nn.ModuleList(blocks), "head": nn.Linear(8, 2)})


def std(model, name, recipe="gpt2", **options):
    return initium.plan(model, recipe, **options)[name].description.std


@pytest.mark.parametrize(
    ("name", "recipe", "options"),
    [
        ("llama", "llama", WIDE),
        ("llama", presets.llama(std=0.05), {"initializer_range": 0.05}),
        ("mixtral", "llama", {}),
        ("gpt2", "gpt2", WIDE),
        ("resnet", "resnet", {}),
    ],
    ids=["llama", "wider", "mixtral", "gpt2", "resnet"],
)
def test_against_the_library(name, recipe, options):
    theirs = tensors(build(name, **options))
    ours = tensors(initium.initialize(build(name, **options), recipe, seed=0))
    for key, value in theirs.items():
        assert stats.ks_2samp(value.flatten(), ours[key].flatten()).pvalue > 1e-4, key
        assert_equal(ours[key] == 0, value == 0)


def test_bert_is_cut_at_two_standard_deviations():
    weight = initium.initialize(nn.Linear(200, 200), "bert", seed=0).weight.detach().flatten()
    assert stats.kstest(weight, stats.truncnorm(-2, 2, scale=0.02).cdf).pvalue > 1e-3


def test_resnet_counts_groups_as_torch_does():
    layer = nn.Conv2d(64, 128, 3, groups=4)
    theirs = nn.init.kaiming_normal_(layer.weight, mode="fan_out", generator=torch.Generator())
    assert std(layer, "weight", "resnet") == pytest.approx(theirs.std().item(), rel=0.02)


@pytest.mark.parametrize("name", ["llama", "gpt2", "bert", "resnet"])
def test_every_role_is_covered(name):
    assert set(initium.Recipe(name).roles) == set(ROLES)


@pytest.mark.parametrize(
    ("name", "scaled"), [("llama", 4), ("phi3", 4), ("mixtral", 8), ("oss", 8), ("gpt2", 4)]
)
def test_the_usual_projections_are_found(name, scaled):
    rows = initium.plan(build(name, "meta"), "gpt2")
    assert sum(row.init == initium.normal(std=0.01) for row in rows) == scaled


def test_torch_transformer_layers():
    model = nn.ModuleList(nn.TransformerEncoderLayer(8, 2, 16) for _ in range(8))
    names = ("self_attn.out", "linear2", "self_attn.query", "linear1")
    assert [std(model, f"7.{name}.weight") for name in names] == [0.005, 0.005, 0.02, 0.02]


def test_blocks_among_other_layers_and_under_a_wrapper():
    mixed = nn.Sequential(block(), block(), nn.LayerNorm(8), nn.Linear(8, 2))
    assert std(mixed, "block_1.o_proj.weight") == 0.01
    compiled = torch.compile(stack(block(), block()), backend="eager")
    assert std(compiled, "layers.1.o_proj.weight") == 0.01


def test_options():
    recipe = presets.gpt2(std=0.1, depth=50, residual="*.o_proj.weight")
    names = ("layers.0.o_proj.weight", "layers.0.down_proj.weight")
    assert [std(stack(block()), name, recipe) for name in names] == pytest.approx([0.01, 0.1])


def test_parts_get_the_values_of_the_whole():
    whole = initium.initialize(build("llama"), "gpt2", seed=0)
    parts = build("llama")
    for path, depth in (("model.layers.1", 2), ("lm_head", None), ("model", None)):
        part = parts.get_submodule(path)
        initium.initialize(part, presets.gpt2(depth=depth), seed=0, prefix=path)
        assert_equal(tensors(part), tensors(whole.get_submodule(path)))


def truncated_llama():
    model = build("llama", "meta")
    del model.model.layers[1]
    return model


@pytest.mark.parametrize(
    ("make", "prefix", "reason"),
    [
        (block, "layers.0", "only one of its blocks"),
        (lambda: stack(block(), nn.Identity()), None, "none in block 1"),
        (lambda: stack(block(), None), None, "none in block 1"),
        (lambda: nn.ModuleDict({"2": block(), "3": block()}), None, "none in block 0"),
        (truncated_llama, None, "1 of at least 2 blocks"),
        (lambda: nn.ModuleDict({"a": stack(block()), "b": stack(block())}), None, "both"),
        (lambda: nn.Sequential(nn.Embedding(4, 8), stack(block(), block())), None, "within"),
        (lambda: nn.ModuleList([stack(block()), stack(block(), block())]), None, "within"),
        (block, "block", "no numbered block"),
    ],
    ids=[
        "prefix",
        "identity",
        "none",
        "later stage",
        "config",
        "two stacks",
        "held",
        "stages",
        "bare",
    ],
)
def test_only_some_of_the_blocks(make, prefix, reason):
    with pytest.raises(ValueError, match=f"{reason}.*depth="):
        initium.plan(make(), "gpt2", prefix=prefix)
    rows = initium.plan(make(), presets.gpt2(depth=8), prefix=prefix)
    assert min(row.description.std for row in rows if row.init and row.init.random) == 0.005


def test_projections_that_are_not_found():
    model = stack(nn.ModuleDict({"o_proj": nn.Linear(8, 8), "back": nn.Linear(8, 8)}))
    with pytest.raises(ValueError, match=r"of the MLP.*residual="):
        initium.plan(model, "gpt2")
    with pytest.raises(ValueError, match=r'"\*.bak.weight" matches no parameter'):
        initium.plan(model, presets.gpt2(residual=["*.o_proj.weight", "*.bak.weight"]))
    with pytest.raises(ValueError, match="no numbered block"):
        initium.plan(model, presets.gpt2(residual="head.weight"))


@pytest.mark.parametrize("options", [{"depth": 0}, {"depth": 1.5}, {"residual": 3}, {"std": -1}])
def test_bad_options(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        presets.gpt2(**options)


def test_a_scanned_stack_equals_its_unrolled_form():
    class Block(nnx.Module):
        def __init__(self, rngs):
            self.o_proj, self.down_proj = (nnx.Linear(8, 8, rngs=rngs) for _ in range(2))

    class Scanned(nnx.Module):
        def __init__(self, rngs):
            self.layers = nnx.vmap(Block)(rngs.split(3))
            self.head = nnx.Linear(8, 2, rngs=rngs)

    scanned, unrolled = Scanned(nnx.Rngs(0)), stack(block(), block(), block())
    assert std(scanned, "layers.2.o_proj.weight") == pytest.approx(0.02 / math.sqrt(6))
    assert_same_weights(*(initium.initialize(x, "gpt2", seed=0) for x in (scanned, unrolled)))
