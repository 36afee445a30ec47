"""`calibrate` in PyTorch, checked by running the layers by hand."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

import initium
from diagnostics.twins import TOKENS, Tokens
from initium.diagnostics import calibrate

X = 3 + 5 * torch.randn(64, 32, generator=torch.Generator().manual_seed(0))
RECIPE = initium.Recipe(initium.orthogonal(gain=0.2), bias=initium.normal(std=0.5))


def chain(depth):
    layers = (layer for _ in range(depth) for layer in (nn.Linear(32, 32), nn.ReLU()))
    return initium.initialize(nn.Sequential(*layers), RECIPE, seed=0, prefix="")


def variances(model, x=X):
    outputs = [x := layer(x) for layer in model]
    return [output.float().var(correction=0).item() for output in outputs[::2]]


def test_a_deep_model_takes_two_passes_and_keeps_its_biases():
    model, runs = chain(60), []
    before = {key: value.clone() for key, value in model.state_dict().items()}
    model.register_forward_hook(lambda *_: runs.append(1))
    report = calibrate(model, X)
    assert (report.ok, report.variables, len(runs)) == (True, None, 2)
    assert variances(model) == pytest.approx([1] * 60, abs=1e-3)
    for row, at in zip(report, range(0, 120, 2), strict=True):
        assert torch.equal(model[at].bias, before[f"{at}.bias"])
        torch.testing.assert_close(model[at].weight, before[f"{at}.weight"] * row.factor)


def test_low_precision():
    model = chain(8).bfloat16()
    assert calibrate(model, X.bfloat16()).ok
    assert variances(model, X.bfloat16()) == pytest.approx([1] * 8, abs=0.02)


def test_a_tolerance_finer_than_the_dtype_keeps_the_nearest_factors():
    model = chain(8).bfloat16()
    report = calibrate(model, X.bfloat16(), tolerance=1e-6)
    assert "it needs more passes" in {row.problem for row in report}
    assert variances(model, X.bfloat16()) == pytest.approx([1] * 8, abs=0.02)


def test_attention_scales_its_output_and_a_recurrent_layer_is_kept():
    model = initium.initialize(Tokens(), RECIPE, seed=0)
    before = {key: value.clone() for key, value in model.state_dict().items()}
    assert calibrate(model, TOKENS).ok
    changed = {key for key, x in model.state_dict().items() if not torch.equal(x, before[key])}
    assert changed == {"embed.weight", "attention.out_proj.weight", "head.weight"}
    assert model.eval()(torch.tensor(TOKENS)).var(correction=0).item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("share", ["layer", "weight"])
def test_a_shared_weight_is_scaled_for_its_first_use(share):
    model = chain(3)
    if share == "layer":
        model[2] = model[0]
    else:
        model[2].weight = model[0].weight
    report = calibrate(model, X)
    found = variances(model)
    assert found[::2] == pytest.approx([1, 1], abs=1e-3)
    assert report[1].variance == pytest.approx(found[1], rel=1e-4)
    assert report[1].problem == 'its weight is scaled for "dense_0"'


def test_layers_that_cannot_converge_are_reported_and_kept():
    class Standardized(nn.Linear):
        def forward(self, x):
            return nn.functional.linear(x, self.weight / self.weight.std(), self.bias)

    model = chain(6)
    model[0] = initium.initialize(Standardized(32, 32), RECIPE, seed=0, prefix="odd")
    model[4].bias.data *= 10
    model[10].weight.data.zero_()
    before = [model[at].weight.clone() for at in (0, 4, 10)]
    report = calibrate(model, X)
    assert {row.name: row.problem for row in report if row.problem} == {
        "dense_0": "its weight's scale has no effect",
        "dense_2": "its bias alone has a variance of 1 or more",
        "dense_5": "its weight or its input is zero",
    }
    assert report.footer() == 'Did not converge: "dense_0", "dense_2", "dense_5".'
    assert all(map(torch.equal, before, (model[at].weight for at in (0, 4, 10))))
    assert [variances(model)[at] for at in (1, 3, 4)] == pytest.approx([1] * 3, abs=0.02)


def test_weight_norm():
    model = chain(2)
    parametrizations.weight_norm(model[0])
    assert calibrate(model, X).ok
    assert variances(model) == pytest.approx([1, 1], abs=1e-3)


def test_spectral_norm_is_not_touched():
    model = chain(2)
    before = copy.deepcopy(parametrizations.spectral_norm(model[0]).state_dict())
    assert calibrate(model, X).unconverged == ["dense_0"]
    torch.testing.assert_close(model[0].state_dict(), before, rtol=0, atol=0)


def test_only():
    model = chain(3)
    before = model[0].weight.clone()
    assert [row.name for row in calibrate(model, X, only="dense_[12]")] == ["dense_1", "dense_2"]
    assert torch.equal(model[0].weight, before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": "dense_9"}, "nearest names"),
        ({"only": 3}, "only must be patterns"),
        ({"tolerance": 0}, "tolerance must be positive"),
        ({"passes": 0}, "passes must be at least 1"),
    ],
    ids=["unknown", "number", "tolerance", "passes"],
)
def test_errors(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        calibrate(chain(1), X, **options)


@pytest.mark.parametrize("good_passes", [0, 1])
def test_an_error_in_the_model_leaves_it_as_it_was(good_passes):
    model, runs = chain(2), iter(range(good_passes))
    before = copy.deepcopy(model.state_dict())

    def fail(*_):
        if next(runs, None) is None:
            raise KeyboardInterrupt

    model[2].register_forward_hook(fail)
    with pytest.raises(KeyboardInterrupt):
        calibrate(model, X)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
