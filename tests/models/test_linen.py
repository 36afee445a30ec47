"""Flax linen: layers, names and collections."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import initium
from initium import layers
from models.jax_layers import (
    CASES,
    KEY,
    RECIPE,
    assert_alike,
    assert_equal_trees,
    cases,
    data,
    fans,
    names,
)

X = data(2, 4)


class Compact(nn.Module):
    body: Callable

    @nn.compact
    def __call__(self, *args, **kwargs):
        return self.body(self, *args, **kwargs)


def made(module, inputs=X, recipe=RECIPE, **options):
    return initium.initialized(module, recipe, inputs=inputs, seed=3, **options)


def weights(module, inputs=X, **options):
    return [name for name in names(module, inputs=inputs, **options) if name.endswith("weight")]


@pytest.mark.parametrize("name", cases("linen"))
def test_a_layer_computes_what_pytorchs_does(name):
    case = CASES[name]
    layer = case.linen()
    ours = case.by_flax(lambda x: jax.jit(layer.apply)(made(layer, x, prefix="a"), x))
    np.testing.assert_allclose(ours, case.expected(), atol=1e-5)


def test_the_arrays_are_those_of_a_parameter_set():
    def body(self, tokens):
        x = nn.Embed(5, 4, name="table")(tokens).reshape(-1, 2, 2)
        return nn.DenseGeneral((3, 2), axis=(-2, -1), name="fc")(x)

    ours = made(Compact(body), np.zeros(3, int))["params"]
    declared = {"table": layers.Embedding(5, 4), "fc": layers.Dense(4, 6)}
    theirs = initium.parameters(declared, RECIPE, seed=3)
    assert_equal_trees(ours["table"]["embedding"], theirs["table"]["weight"])
    assert_equal_trees(ours["fc"]["kernel"].reshape(4, 6), theirs["fc"]["weight"])


FANS = {
    "depthwise": (nn.Conv(256, (3, 3), feature_group_count=256), (1, 4, 4, 256), (9, 9)),
    "transposed": (nn.ConvTranspose(256, (3, 3)), (1, 4, 4, 16), (144, 2304)),
    "strided": (nn.ConvTranspose(8, (4, 4), (2, 2)), (1, 4, 4, 16), (64, 128)),
    "local": (nn.ConvLocal(8, (3, 3)), (1, 5, 5, 4), (36, 8)),
    "heads": (nn.Einsum((256, 8, 32), "bi,ihd->bhd"), (1, 256), (256, 256)),
    "experts": (nn.DenseGeneral(256, batch_dims=(0,)), (8, 1, 128), (128, 256)),
}


@pytest.mark.parametrize(("layer", "shape", "expected"), FANS.values(), ids=FANS)
def test_fans_count_connections(layer, shape, expected):
    x = jax.ShapeDtypeStruct(shape, jnp.float32)
    assert fans(layer, inputs=x) == {"weight": expected}
    kernel = np.asarray(made(layer, x, initium.lecun_normal(), prefix="")["params"]["kernel"])
    assert kernel.std() == pytest.approx(expected[0] ** -0.5, rel=0.05)


def test_an_einsum_may_get_its_equation_in_the_call():
    assert fans(nn.Einsum((6, 4)), inputs=(X, "bi,oi->bo")) == {"weight": (4, 6)}


def test_the_other_cells():
    gates = weights(nn.RNN(nn.MGUCell(3)), data(2, 3, 4))
    assert set(gates) == {f"{side}.{x}.weight" for side in ("input", "recurrent") for x in "fn"}
    cell = made(nn.RNN(nn.ConvLSTMCell(2, (3,))), data(1, 2, 5, 4), "keras")["params"]["cell"]
    assert (cell["ih"]["bias"] + cell["hh"]["bias"]).tolist() == [0, 0, 0, 0, 1, 1, 0, 0]


def test_the_flax_preset_is_flaxs_own():
    def body(self, tokens):
        x = nn.Conv(48, (1,))(nn.Embed(48, 48)(tokens))
        x = nn.ConvTranspose(48, (2,), (2,))(nn.PReLU()(nn.BatchNorm(True)(x)))
        x = nn.MultiHeadAttention(4, normalize_qk=True)(x)
        return nn.GRUCell(48)(x, x), nn.LSTMCell(48)((x, x), x)

    module, tokens = Compact(body), np.zeros((1, 2), int)
    ours, theirs = made(module, tokens, "flax"), jax.jit(module.init)(KEY, tokens)
    assert jax.tree.map(jax.typeof, ours) == jax.tree.map(jax.typeof, theirs)
    assert_alike(ours, theirs)


@pytest.mark.parametrize("lift", [lambda x: x, nn.remat, nn.jit], ids=["plain", "remat", "jit"])
def test_automatic_names_follow_execution(lift):
    dense = lift(nn.Dense)
    module = Compact(lambda self, x: dense(3)(nn.relu(nn.Dense(7)(x))))
    before = jax.eval_shape(module.init, KEY, X)
    variables = made(module, prefix="a")
    assert jax.tree.structure(variables) == jax.tree.structure(before)
    assert jax.tree.structure(jax.eval_shape(module.init, KEY, X)) == jax.tree.structure(before)
    np.testing.assert_allclose(
        module.apply(variables, X), CASES["sequential"].expected(), atol=1e-5
    )


def test_attributes_name_what_setup_builds():
    class Model(nn.Module):
        given: nn.Module

        def setup(self):
            self.blocks = [nn.remat(nn.Dense)(4), nn.Dense(4)]
            self.heads = {"a_b": [nn.Dense(4)]}
            self.fc_1, self.other = nn.Dense(4), nn.Dense(4, name="named")
            self.mlp = nn.Sequential([nn.relu, nn.Sequential([nn.Dense(4)])])

        def __call__(self, x):
            for layer in (*self.blocks, *self.heads["a_b"], self.fc_1, self.other, self.mlp):
                x = layer(x)
            return self.given(self.fc_1(x))

    expected = ["blocks.0", "blocks.1", "heads.a_b.0", "fc_1", "named", "mlp.1.dense_0", "given"]
    assert weights(Model(nn.Dense(2))) == [f"{name}.weight" for name in expected]


def test_wrappers_adopt_the_layers_built_for_them():
    def body(self, x):
        x = nn.Sequential([nn.Dense(4), nn.relu, nn.LayerNorm()], name="mlp")(x)
        x = nn.RNN(nn.SimpleCell(4))(x)
        x = nn.Bidirectional(*(nn.RNN(nn.SimpleCell(2)) for _ in "fb"), name="both")(x)
        return nn.WeightNorm(nn.Dense(2), name="head")(x)

    found = [name for name in weights(Compact(body), data(2, 3, 4)) if "recurrent" not in name]
    cells = ["rnn_0.input", "both.forward.input", "both.backward.input"]
    assert found == [f"{name}.weight" for name in ("mlp.dense_0", "mlp.norm_0", *cells, "head")]


def test_a_model_that_is_applied_within_another_is_not_part_of_it():
    def body(self, x):
        inner = Compact(lambda self, x: nn.Dense(4, use_bias=False, name="table")(x))
        nn.Sequential([inner]).apply({"params": {"layers_0": {"table": {"kernel": x.T @ x}}}}, x)
        return nn.LayerNorm(name="layers_0")(x)

    rows = initium.plan(Compact(body), "flax", inputs=X)
    assert {row.parameter.role for row in rows} == {"scale", "offset"}


@pytest.mark.parametrize("recipe", [RECIPE, initium.zeros()], ids=["random", "zeros"])
@pytest.mark.parametrize("features", [-1, None], ids=str)
def test_weight_norm_has_the_effective_weight(recipe, features):
    normed, plain = nn.WeightNorm(nn.Dense(6), feature_axes=features), nn.Dense(6)
    ours, theirs = (
        module.apply(made(module, recipe=recipe, prefix=""), X) for module in (normed, plain)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_spectral_norm_is_refused_unless_kept():
    module = Compact(lambda self, x: nn.SpectralNorm(nn.Dense(6), name="fc")(x, update_stats=False))
    with pytest.raises(ValueError, match=r'"fc\.weight" is rescaled by SpectralNorm'):
        made(module)
    variables = jax.tree.map(
        lambda x: np.full(x.shape, 0.5, x.dtype), jax.eval_shape(module.init, KEY, X)
    )
    result = made(module, variables=variables, rules={"fc.weight": initium.keep})
    assert_equal_trees(result["batch_stats"], variables["batch_stats"])
    assert np.all(result["params"]["Dense_0"]["bias"])


def test_inputs_may_be_arguments_or_keywords_with_static_values():
    def body(self, x, train):
        assert isinstance(x, jax.core.Tracer)
        return nn.Dense(2)(nn.Dropout(0.5, deterministic=False)(x) if train else x)

    module = Compact(body)
    first, *others = (made(module, x) for x in [(X, False), [X, True], {"x": X, "train": False}])
    for other in others:
        assert_equal_trees(other, first)
    with pytest.raises(TypeError, match="needs inputs="):
        made(module, None)
    with pytest.raises(TypeError, match=r"Call initium\.initialized"):
        initium.initialize(module, "flax")


def test_only_keeps_the_given_variables():
    def model(classes):
        return Compact(lambda self, x: nn.Dense(classes, name="head")(nn.BatchNorm(True)(x)))

    old = jax.tree.map(lambda x: np.asarray(x) + 1, made(model(5)))
    new = made(model(2), variables=old, only="head")
    assert_equal_trees(new["batch_stats"], old["batch_stats"])
    assert_equal_trees(new["params"]["BatchNorm_0"], old["params"]["BatchNorm_0"])
    assert_equal_trees(new["params"]["head"], made(model(2))["params"]["head"])
    with pytest.raises(ValueError, match=r'"head\.weight" has no values to keep'):
        made(model(2), variables=old, rules={"head.weight": initium.keep})
    with pytest.raises(ValueError, match="Pass all collections"):
        made(model(5), variables=old["params"], only="head")


def test_what_only_passes_over_needs_values():
    module = nn.Sequential([nn.Dense(3), nn.BatchNorm(True), nn.Dense(2)])
    old = made(module)
    with pytest.raises(ValueError, match=r'"params/layers_0/kernel" .* has it in shape \(4, 3\)'):
        made(module, data(2, 7), variables=made(module, data(2, 4)), only="dense_1")
    with pytest.raises(ValueError, match=r'"batch_stats/layers_1/mean" .* variables lacks it'):
        made(module, variables={"params": old["params"]}, only="dense_1")
    with pytest.raises(ValueError, match="variables lacks it"):
        made(module, only="dense_1")
    with pytest.raises(TypeError, match="variables must map collections"):
        made(module, variables=[old])

    partial = made(module, variables=jax.eval_shape(module.init, KEY, X), only="dense_1")
    assert isinstance(partial["params"]["layers_0"]["kernel"], jax.ShapeDtypeStruct)
    assert_equal_trees(partial["params"]["layers_2"], old["params"]["layers_2"])


def test_variables_that_the_module_lacks_are_not_dropped_in_silence():
    module = nn.Dense(2)
    old = made(module)
    with pytest.warns(UserWarning, match='lacks 1 of the arrays .* "ema/kernel"') as caught:
        new = made(module, variables={**old, "ema": {"kernel": X}}, only="bias")
    assert caught[0].filename == __file__
    assert_equal_trees(new, old)


def test_constant_collections_get_the_values_of_init():
    def body(self, x):
        self.variable("tables", "steps", lambda: {"up": jnp.arange(3), "low": jnp.array(-jnp.inf)})
        self.variable("tables", "key", lambda: self.make_rng("params"))
        return nn.MultiHeadAttention(2, decode=True)(x)

    module, x = Compact(body), data(1, 3, 4)
    ours, theirs = made(module, x), jax.jit(module.init)(KEY, x)
    assert_equal_trees(ours["cache"], theirs["cache"])
    assert_equal_trees(ours["tables"]["steps"], theirs["tables"]["steps"])
    assert jax.random.bits(ours["tables"]["key"]).shape == ()


def test_state_that_depends_on_a_key_or_the_inputs_needs_a_rule():
    def body(self, x):
        self.variable("state", "first", lambda: x.mean(0))
        self.variable("state", "noise", lambda: jax.random.normal(self.make_rng("params"), (2,)))
        self.variable("state", "step", lambda: 7)

    with pytest.raises(ValueError, match=r'(?s)"first" has no values.*"noise" has no values'):
        made(Compact(body))
    state = made(Compact(body), rules={"first": initium.ones(), "noise": initium.zeros()})["state"]
    assert jax.tree.map(lambda x: x.tolist(), state) == {
        "first": [1] * 4,
        "noise": [0] * 2,
        "step": 7,
    }
