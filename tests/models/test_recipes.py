"""Rules, selection, ties and plans: what is shared by all frameworks, tried on PyTorch."""

import copy
import cProfile
import gc
import html.parser
import io
import pickle
import pstats
import re

import numpy as np
import pytest
import torch
from torch import nn

import initium
from initium import Layout, Recipe, Slot, constant, initialize, keep, plan, sample
from initium.testing import assert_same_weights, fingerprint, weights

NORMAL = initium.normal(std=1)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(4), nn.Linear(4, 12), nn.Linear(4, 4)
        self.register_buffer("bias", torch.ones(3, 3).tril())


class Net(nn.Module):
    def __init__(self, tied=False):
        super().__init__()
        self.head = nn.Linear(4, 10)
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.embed = nn.Embedding(10, 4)
        if tied:
            self.head.weight = self.embed.weight


def changed(model, *arguments, **options):
    before = copy.deepcopy(model.state_dict())
    initialize(model, *arguments, **options)
    return {key for key, now in model.state_dict().items() if not torch.equal(now, before[key])}


def test_each_weight_is_the_draw_of_its_name():
    model = initialize(Net(), initium.he_normal(), seed=5)
    for name in ("head.weight", "blocks.2.qkv.weight", "embed.weight"):
        values = model.get_parameter(name).detach().numpy()
        alone = sample(initium.he_normal(), values.shape, layout="out in", seed=5, name=name)
        assert np.array_equal(values, alone)
    assert not model.head.bias.any()
    assert (model.blocks[0].norm.weight == 1).all()


def test_precedence():
    base = Recipe(constant(1), rules={"blocks.*.weight": constant(2), "head.weight": constant(3)})
    recipe = Recipe(base, rules={"blocks.[12].*": constant(4)}, dense=constant(9))
    rules = {"*.out.weight": constant(5), "blocks.2.out.*": constant(6)}
    found = weights(initialize(Net(), recipe, rules=rules))
    names = "embed blocks.0.qkv head blocks.1.qkv blocks.1.out blocks.2.out"
    assert [found[f"{name}.weight"].mean() for name in names.split()] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (nn.Linear, r"(head|.*qkv|.*out)\.weight"),
        (Block, r".*(qkv|out)\.weight"),
        (nn.LayerNorm, r".*norm\.weight"),
        ((nn.LayerNorm, nn.Embedding), r"(.*norm|embed)\.weight"),
        ((nn.Linear, "bias"), r"(head|.*qkv|.*out)\.bias"),
        ((Block, "out.*"), r".*out\..*"),
        ("*.bias", r"(head|.*qkv|.*out|.*norm)\.bias"),  # and not the masks of that name
        ("blocks.?.bias", r"blocks\.\d\.bias"),
    ],
    ids=str,
)
def test_what_a_key_stands_for(key, expected):
    model = Net()
    wanted = {name for name in model.state_dict() if re.fullmatch(expected, name)}
    assert wanted
    assert changed(model, keep, rules={key: constant(7)}) == wanted


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"*": constant(7)}, [7, 1]),
        ({"*.running_var": constant(7)}, [1, 7]),
        ({"*": keep}, [3, 3]),
        ({"*": lambda _: keep}, [3, 3]),
    ],
    ids=range(4),
)
def test_a_broad_pattern_keeps_statistics_but_does_not_draw_them(rules, expected):
    norm = nn.BatchNorm1d(1)
    norm.weight.data[0] = norm.running_var[0] = 3
    initialize(norm, "torch", rules=rules)
    assert [norm.weight.item(), norm.running_var.item()] == expected


def test_keep_spares_a_whole_layer():
    written = changed(Net(), NORMAL, rules={Block: keep}, seed=0)
    assert written == {"head.weight", "head.bias", "embed.weight"}


def test_a_function_sees_each_block_with_its_fans_and_depth():
    seen = {}

    def rule(one):
        seen[one.name] = one.shape, one.fan_in, one.fan_out, one.depth, type(one.layers[-1])
        return keep

    fused = {"*.qkv.weight": Layout("out in", blocks={"q": 8, "k": 2, "v": 2})}
    assert not changed(Net(), keep, rules={"blocks.2.qkv.*": rule}, layouts=fused)
    assert seen["blocks.2.qkv.q.weight"] == ((8, 4), 4, 8, 2, nn.Linear)
    assert seen["blocks.2.qkv.v.bias"] == ((2,), 4, 2, 2, nn.Linear)


@pytest.mark.parametrize("interleave", [1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_blocks_of_one_array_get_their_own_initializers(interleave, dtype):
    layer = nn.Linear(6, 16, bias=False, dtype=dtype)
    layouts = {"weight": Layout("out in", blocks="abcd", interleave=interleave)}
    before = weights(layer, layouts=layouts)
    inits = {"a.weight": initium.orthogonal(), "b.weight": constant(2), "d.weight": NORMAL}
    initialize(layer, keep, rules=inits, layouts=layouts, seed=1)
    blocks = layer.weight.float().reshape(interleave, 4, -1, 6).transpose(0, 1).reshape(4, 4, 6)
    for label, block in zip("abcd", blocks.detach().numpy(), strict=True):
        name = f"{label}.weight"
        options = {"layout": "out in", "seed": 1, "name": name, "dtype": dtype}
        expected = sample(inits[name], (4, 6), **options) if name in inits else before[name]
        assert np.array_equal(block, expected)


@pytest.mark.parametrize(
    ("recipe", "rules"),
    [
        ("keras", None),
        (Recipe("torch", lstm_bias=initium.unit_forget_gate()), None),
        ("torch", {"*.bias": initium.unit_forget_gate()}),
        ("torch", {"input.bias": initium.unit_forget_gate()}),
        ("flax", {"*.f.bias": initium.ones()}),
    ],
    ids=range(5),
)
def test_what_is_set_for_a_cells_bias_is_the_sum(recipe, rules):
    cell = initialize(nn.LSTMCell(2, 3), recipe, rules=rules, seed=0)
    assert (cell.bias_ih + cell.bias_hh).tolist() == [0] * 3 + [1] * 3 + [0] * 6


def test_keeping_a_cells_bias_keeps_both():
    assert changed(nn.GRUCell(2, 3), "torch", rules={"*.bias": keep}) == {"weight_ih", "weight_hh"}


@pytest.mark.parametrize(
    "select",
    [
        lambda model: "blocks.1",
        lambda model: ["blocks.1.*"],
        lambda model: model.blocks[1],
        lambda model: model.blocks[1:2],
        lambda model: {key for key in model.state_dict() if key.startswith("blocks.1.")},
    ],
)
def test_only_writes_the_values_of_the_whole_run(select):
    model, whole = Net(), initialize(Net(), "torch", seed=2)
    written = changed(model, "torch", seed=2, only=select(model))
    assert written == {f"blocks.1.{x}.{y}" for x in ("qkv", "out") for y in ("weight", "bias")}
    assert_same_weights(model.blocks[1], whole.blocks[1])


def test_only_takes_stored_names_and_an_empty_list():
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2), nn.Linear(2, 2))
    assert changed(model, "torch", only=["2.weight"]) == {"2.weight"}
    assert changed(model, "torch", only=model.load_state_dict(model.state_dict())) == set()


def test_only_needs_no_rule_for_the_rest():
    model = Net()
    model.table = nn.Parameter(torch.zeros(2, 3))
    assert changed(model, "torch", only=nn.Embedding) == {"embed.weight"}


def test_a_prefix_gives_a_part_its_values_in_the_whole():
    model, whole = Net(), initialize(Net(), "torch", seed=0)
    for depth, block in enumerate(model.blocks):
        initialize(block, "torch", seed=0, prefix=f"blocks.{depth}")
    assert_same_weights(model.blocks, whole.blocks)


@pytest.mark.parametrize("part", [lambda block: block, lambda block: block.out])
def test_a_loop_over_blocks_is_stopped(part):
    model = Net()
    initialize(part(model.blocks[0]), "torch", seed=0)
    before = fingerprint(model)
    with pytest.raises(ValueError, match=r'prefix="blocks\.3"'):
        initialize(part(model.blocks[1]), "torch", seed=0)
    assert fingerprint(model) == before
    initialize(part(model.blocks[1]), "torch", seed=0, prefix="")
    assert_same_weights(part(model.blocks[0]), part(model.blocks[1]))


def test_a_loop_that_builds_equal_blocks_is_noticed():
    with pytest.warns(UserWarning, match="A loop gives the same weights") as caught:
        nn.Sequential(*[initialize(Block(), "torch", seed=0) for _ in range(2)])
    assert caught[0].filename == __file__


def test_equal_models_and_repeated_calls_pass_in_silence():
    a = initialize(Net(), "torch", seed=0)  # the suite turns a warning into an error
    b = initialize(Net(), "torch", seed=0)
    for _ in range(2):
        initialize(a, "torch", seed=0)
        initialize(Net(), "torch", seed=0)
    initialize(nn.DataParallel(a), "torch", seed=0)
    for block in b.blocks:
        initialize(block, "torch")
    assert not torch.equal(b.blocks[0].out.weight, b.blocks[1].out.weight)


def test_a_tied_weight_is_the_embedding():
    model = initialize(Net(tied=True), "torch", seed=0, rules={"*.weight": NORMAL})
    assert model.head.weight is model.embed.weight
    assert torch.equal(model.head.weight, initialize(Net(), "torch", seed=0).embed.weight)
    assert "embed.weight = head.weight" in str(plan(model, "torch"))
    both = changed(model, "keras", only=["head.weight", "embed.weight"])
    assert both == {"head.weight", "embed.weight"}


def test_seeds():
    def values(**options):
        return fingerprint(initialize(Net(), "torch", **options))

    torch.manual_seed(0)
    first, second = values(), values()
    torch.manual_seed(0)
    assert values() == first != second
    assert values(seed=np.int64(3)) == values(seed=3) != values(seed=4)
    assert values(seed=np.random.default_rng(0)) == values(seed=np.random.default_rng(0))


def test_a_generator_does_not_make_order_matter():
    whole = initialize(Net(), "torch", seed=np.random.default_rng(0))
    part = initialize(Net(), "torch", seed=np.random.default_rng(0), only="embed")
    assert torch.equal(whole.embed.weight, part.embed.weight)


def test_a_registered_layer_and_its_subclass():
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.w, self.g = nn.Parameter(torch.empty(3, 5)), nn.Parameter(torch.empty(5))

    class Derived(Own):
        pass

    with pytest.raises(ValueError, match="describe Derived with register_layer"):
        initialize(Derived(), "torch")
    initium.register_layer(Own, {"w": Slot("dense", "in out", name="weight"), "g": " Scale"})
    layer = initialize(Derived(), "torch", seed=0)
    assert torch.equal(layer.w.T, initialize(nn.Linear(3, 5), "torch", seed=0).weight)
    assert layer.g.tolist() == [1] * 5


def with_table():
    model = Net(tied=True)
    model.table = nn.Parameter(torch.zeros(2, 3))
    return model


TABLE = {"table": NORMAL}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r'"table" has no initializer\. Add rules=\{"table": \.\.\.\}'),
        ({"rules": {"haed.*": NORMAL}}, r'(?s)Rule "haed\.\*" matches no.*"table" has no'),
        ({"rules": {**TABLE, nn.Conv2d: NORMAL}}, "Rule Conv2d matches no parameter"),
        ({"rules": {"table": NORMAL, "*": NORMAL}}, "Later rules override"),
        ({"rules": {**TABLE, "head.*": NORMAL}}, r'"head\.weight", which is tied to "embed'),
        ({"rules": {**TABLE, nn.Linear: NORMAL}}, "Rule Linear reaches"),
        ({"rules": {**TABLE, "head.weight": NORMAL, "embed.*": NORMAL}}, "tied to"),
        ({"only": "head"}, r'only reaches "head\.weight"'),
        ({"only": ["blocks.7"]}, r'In only, "blocks\.7" matches no'),
        ({"only": [nn.Linear(1, 1)]}, "only holds a Linear"),
        ({"rules": {"table": initium.he_normal()}}, r'layouts=\{"table": "out in"\}'),
        ({"rules": {"table": constant(1e60)}}, r'"table": value 1e\+60 does not fit'),
        ({"rules": {"table": lambda _: 3}}, "must return an initializer"),
        ({"rules": {"table": initium.zeros}}, "Call the factory"),
        ({"rules": TABLE, "seed": -1}, "seed"),
        ({"rules": TABLE, "seed": "0"}, "seed must be"),
        ({"rules": TABLE, "prefix": 3}, "prefix must be"),
        ({"rules": TABLE, "dtype": "bfloat16"}, "abstract parameters only"),
        ({"rules": TABLE, "names": {"qvk": "x"}}, 'the key "qvk" matches no'),
        ({"rules": TABLE, "names": {"qkv": "out"}}, r'share the name "blocks\.0\.out\.weight"'),
        ({"rules": TABLE, "layouts": {"x": "out"}}, 'The layout for "x" matches no'),
        ({"rules": TABLE, "layouts": {"table": "out"}}, '"table" does not fit its layout'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_its_cause_and_writes_nothing(options, message):
    model = with_table()
    before = fingerprint(model)
    with pytest.raises((TypeError, ValueError), match=message):
        initialize(model, "torch", **options)
    assert fingerprint(model) == before


def test_each_call_names_the_other():
    import equinox

    with pytest.raises(TypeError, match=r"Call initium\.initialize\."):
        initium.initialized(Net(), "torch")
    with pytest.raises(TypeError, match=r"Call initium\.initialized"):
        initialize(equinox.nn.LayerNorm(3), "torch")
    with pytest.raises(TypeError, match="model must be a module"):
        initialize({"w": np.zeros(3)}, "torch")


def test_a_plan_tells_what_is_then_written():
    model = Net()
    before, found = fingerprint(model), plan(model, "keras", rules={"head.weight": NORMAL})
    assert fingerprint(model) == before
    assert re.search(r'head\.weight +10×4 +4 +10 +normal, std 1 +rule "head\.weight"', str(found))
    assert re.search(r"qkv\.weight +12×4 +4 +12 +uniform, bound ±0\.6124 +keras dense", str(found))
    written = weights(initialize(model, "keras", rules={"head.weight": NORMAL}, seed=0))
    rows = [row for row in found if row.init]
    assert len(rows) == len(written)
    for parameter, init, _, _ in rows:
        shape, layout, name = parameter.shape, parameter.layout, parameter.name
        assert np.array_equal(written[name], sample(init, shape, layout=layout, seed=0, name=name))


def test_names_in_a_plan_stay_text():
    name = "<b>x&amp;\x1b[2J"
    found, texts = plan(nn.ModuleDict({name: nn.Linear(1, 1)}), "torch"), []
    parser = html.parser.HTMLParser()
    parser.handle_data = texts.append
    parser.feed(found._repr_html_())
    assert f"{name}.weight" in texts
    assert "\x1b" not in str(found)


@pytest.mark.parametrize(
    ("terminal", "progress", "patience", "shown"),
    [
        (True, True, 0, True),
        (False, True, 0, False),
        (True, False, 0, False),
        (True, True, 99, False),
    ],
)
def test_the_progress_bar(monkeypatch, terminal, progress, patience, shown):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr("initium._models.initialize._PATIENCE", patience)
    initialize(Net(), "torch", progress=progress)
    assert ("Initializing" in stream.getvalue()) == shown


def test_a_spectral_norm_cannot_be_zero():
    layer = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3))
    with pytest.raises(ValueError, match="cannot be zero"):
        initialize(layer, initium.zeros())


def own_layer(slots, shape=(4, 3)):
    layer = type("Own", (nn.Module,), {})()
    layer.a, layer.w = nn.Linear(2, 2), nn.Parameter(torch.full(shape, 9.0))
    initium.register_layer(type(layer), {"w": slots()})
    return layer


def test_the_bias_of_a_tied_head_has_the_fans_of_its_weight():
    tied, apart = (initialize(Net(tied), "torch", seed=0) for tied in (True, False))
    assert torch.equal(tied.head.bias, apart.head.bias)


@pytest.mark.parametrize(("block", "zeroed"), [("a", []), ("b", [2])])
def test_a_padding_row_stays_zero_when_a_part_is_written(block, zeroed):
    table = nn.Embedding.from_pretrained(torch.full((4, 2), 9.0), padding_idx=2)
    layouts = {"weight": Layout("out in", blocks="ab")}
    initialize(table, constant(1), only=f"{block}.weight", layouts=layouts)
    assert [at for at, row in enumerate(table.weight) if not row.any()] == zeroed


@pytest.mark.parametrize(
    ("slots", "message"),
    [
        (lambda: Slot("embedding", padding=4), "has 4 rows"),
        (lambda: Slot("embedding", padding="0"), "padding must be an integer"),
        (lambda: Slot("bias", name=3), "name must be a string"),
        (lambda: Slot("bias", row=0), "a Slot for each row"),
        (lambda: (), "a Slot for each row"),
        (lambda: ("bias", "scale"), "a Slot for each row"),
        (lambda: [Slot("bias", name=f"b{x}", row=x) for x in (0, 1)], "slots for 2 rows"),
    ],
    ids=range(7),
)
def test_slots_that_do_not_fit(slots, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plan(own_layer(slots), "torch")


def test_rows_may_be_listed_in_any_order():
    def rows():
        return [Slot("scale", name="g", row=1), Slot("offset", name="b", row=0)]

    source = initialize(own_layer(rows, (2, 1)), "torch")
    assert initium.testing.copy_weights(source, own_layer(rows, (2, 1))).w.tolist() == [[0], [1]]


def test_both_biases_of_a_sum_follow_a_layout_and_only():
    def build():
        gates = Layout("out", blocks="ifgo")
        return own_layer(lambda: Slot("lstm_bias", gates, name="input.bias", summed=True), (4,))

    rules = {"recurrent.f.bias": constant(1)}
    options = {"rules": rules, "layouts": {"input.bias": Layout("out", blocks="igfo")}}
    assert initialize(build(), "flax", **options).w.tolist() == [0, 0, 1, 0]
    assert initialize(build(), "flax", only="recurrent", **options).w.tolist() == [0, 0, 1, 0]


def test_only_takes_a_slice_with_activations():
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2, bias=False))
    assert changed(model, "torch", only=model[1:]) == {"2.weight"}
    for only in (model[1], [model[2], nn.ReLU()]):
        with pytest.raises(ValueError, match="only holds a ReLU"):
            initialize(model, "torch", only=only)


def test_only_takes_a_submodules_name_literally():
    model = nn.ModuleDict({name: nn.Linear(2, 2, bias=False) for name in ("a[0]", "a0")})
    assert changed(model, "torch", only="a[0]") == {"a[0].weight"}
    assert changed(model, "torch", only=np.array(["a[01]"])) == {"a0.weight"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": torch.ones(2, 2)}, "only holds an array"),
        ({"layouts": {"weight": None}}, "layouts must map"),
        ({"rules": {"weight": nn.init.kaiming_normal_}}, "which is no array"),
    ],
    ids=range(3),
)
def test_habits_from_elsewhere_get_an_explanation(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        initialize(nn.Linear(2, 2), "torch", **options)


@pytest.mark.parametrize(
    ("option", "form", "value"),
    [
        ("only", "x.{}", None),
        ("rules", "*.{}.w*", NORMAL),
        ("layouts", "x.{}.w*", "out in"),
        ("names", "x.{}", None),
    ],
    ids=["only", "rules", "layouts", "names"],
)
def test_an_entry_for_each_layer_takes_linear_work(option, form, value, monkeypatch):
    searched, matching = [], initium._models.patterns.matching

    def counted(pattern, names):  # a regular expression's calls escape the profiler
        searched.append(len(names) if "*" in pattern else 0)
        return matching(pattern, names)

    def work(count):
        model = nn.ModuleDict({"x": nn.ModuleList(nn.Linear(1, 1) for _ in range(count))})
        given = {form.format(at): f"y{at}" if option == "names" else value for at in range(count)}
        plan(model, "torch", **{option: given})  # compiles the patterns
        searched.clear()
        with cProfile.Profile() as profile:
            plan(model, "torch", **{option: given})
        return np.array([pstats.Stats(profile).total_calls, sum(searched)])

    monkeypatch.setattr("initium._models.patterns.matching", counted)
    assert (work(200) <= 4.5 * work(50)).all()


def test_a_plan_knows_its_names_and_a_recipe_pickles():
    recipe = Recipe("keras", rules={(nn.Linear, "bias"): keep}, dense=NORMAL)
    found = plan(Net(), pickle.loads(pickle.dumps(recipe)))
    assert str(found) == str(plan(Net(), recipe))
    assert "head.weight" in found
    assert "head" not in found


def test_a_plan_spells_the_slices_of_nested_stacks():
    layer = own_layer(lambda: Slot("scale", "batch batch out", name="{batch}.{batch}.g"), (2, 3, 1))
    lines = plan(layer, "torch", rules={"1.2.g": keep}).cells()
    assert [line[0] for line in lines[:3]] == ["0.{0..2}.g", "1.{0..1}.g", "1.2.g"]


def test_a_loop_of_equal_models_searches_once(monkeypatch):
    searches, referrers = [], gc.get_referrers
    monkeypatch.setattr(gc, "get_referrers", lambda one: searches.append(1) or referrers(one))
    with pytest.warns(UserWarning, match="A loop gives the same weights"):
        models = [initialize(nn.Linear(1, 1), "torch", seed=77) for _ in range(4)]
    assert (len(models), len(searches)) == (4, 1)


def test_a_loop_that_repeats_its_prefix_is_stopped():
    first, second, _ = (model := Net()).blocks
    initialize(first, "torch", seed=0, prefix="blocks.i")
    with pytest.raises(ValueError, match="same weights as another part"):
        initialize(second, "torch", seed=0, prefix="blocks.i")
    assert not torch.equal(model.blocks[0].out.weight, second.out.weight)


def test_a_tied_table_keeps_the_padding_row_of_either_layer():
    model = nn.ModuleDict({"a": nn.Embedding(4, 2), "b": nn.Embedding(4, 2, padding_idx=0)})
    model.b.weight = model.a.weight
    assert initialize(model, initium.ones()).a.weight[:, 0].tolist() == [0, 1, 1, 1]


def test_only_takes_a_slice_among_other_layers():
    model = Net()
    written = changed(model, "torch", only=[model.blocks[-1:], model.head])
    assert {key.rsplit(".", 2)[0] for key in written} == {"blocks.2", "head"}
