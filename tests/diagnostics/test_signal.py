"""`signal` in PyTorch: its figures, its verdicts, and that it leaves no trace."""

import collections
import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import initium
from diagnostics.twins import IMAGES, TOKENS, Images, assert_same_rows
from initium.diagnostics import signal

X = torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
HE, ZEROS = initium.he_normal(), initium.zeros()


def chain(depth, *between):
    parts = [lambda: nn.Linear(64, 64), *between]
    return nn.Sequential(*(part() for _ in range(depth) for part in parts))


class Lambda(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, *args):
        return self.function(self, *args)


def residual(scale=1.0):
    def block():
        parts = {"norm": nn.LayerNorm(64), "up": nn.Linear(64, 64), "down": nn.Linear(64, 64)}
        return Lambda(lambda m, x: x + scale * m.down(m.up(m.norm(x)).relu()), **parts)

    return nn.Sequential(*(block() for _ in range(30)))


def transformer(norm_first):
    options = {"batch_first": True, "norm_first": norm_first}
    layers = (nn.TransformerEncoderLayer(64, 4, 128, **options) for _ in range(12))
    return nn.Sequential(nn.Embedding(20, 64), *layers, nn.LayerNorm(64), nn.Linear(64, 20))


def unrolled(m, x):
    state = None
    for step in x.T:
        state = m.cell(m.embed(step), state)
    return m.head(state[0])


def headed(body):
    return Lambda(lambda m, x: m.head(m.body(x)), body=body, head=nn.Linear(64, 4))


def ending(function, depth=3):
    return lambda: Lambda(lambda m, x: function(m.body(x)), body=chain(depth))


def report(build, recipe, batch=X, rules=None):
    return signal(initium.initialize(build(), recipe, rules=rules, seed=0, prefix=""), batch)


def rms(x):
    return x.square().mean().sqrt().item()


def test_figures_against_autograd():
    model = Lambda(lambda m, x: m.a(m.b(x).relu_()).tanh(), a=nn.Linear(64, 8), b=nn.Linear(64, 64))
    initium.initialize(model, HE, seed=0)
    model.b.bias.data[:16] = -100
    hidden = model.b(X)
    last = model.a(hidden.relu())
    gradients = torch.autograd.grad(last.tanh().sum(), [hidden, last])
    wanted = [
        ("b", rms(X), rms(hidden), rms(hidden - hidden.mean(0)), rms(gradients[0]), 0, 0),
        ("a", rms(hidden.relu()), rms(last), rms(last - last.mean(0)), rms(gradients[1]), 0.25, 0),
    ]
    for row, figures in zip(signal(model, X, loss=torch.sum), wanted, strict=True):
        assert (row.name, row[1:]) == (figures[0], pytest.approx(figures[1:], rel=1e-5))


HEALTHY = {
    "he": (lambda: chain(30, nn.ReLU), HE),
    "tanh": (lambda: chain(30, nn.Tanh), initium.orthogonal()),
    "shallow default": (lambda: chain(4, nn.ReLU), "torch"),
    "batch norm": (lambda: chain(20, lambda: nn.BatchNorm1d(64), nn.ReLU), "torch"),
    "raw inputs": (lambda: chain(5, lambda: nn.LayerNorm(64), nn.ReLU), HE, X * 1e5),
    "tiny inputs": (lambda: chain(5, nn.ReLU), HE, X * 1e-5),
    "one example": (lambda: chain(5, nn.ReLU), HE, X[:1]),
    "residual": (residual, HE),
    "layer scale": (lambda: headed(residual(1e-6)), HE),
    "zero branches": (residual, HE, X, {"*.down.weight": ZEROS}),
    "tiny branches": (residual, HE, X, {"*.up.weight": initium.normal(std=1e-6)}),
    "zero head": (lambda: headed(chain(5, nn.ReLU)), HE, X, {"head.weight": ZEROS}),
    "small head": (lambda: headed(residual()), HE, X, {"head.weight": initium.normal(std=1e-6)}),
    "masked logits": (ending(lambda y: y.masked_fill(X > 1, -torch.inf)), HE),
    "one time step": (
        lambda: Lambda(lambda m, t, x: m.a(t) + m.b(x), a=nn.Linear(1, 64), b=chain(2)),
        HE,
        (torch.ones(64, 1), X),
    ),
    "post-norm": (lambda: transformer(False), "torch", TOKENS),
    "pre-norm": (lambda: transformer(True), initium.normal(std=0.02), TOKENS),
    "last state": (
        lambda: Lambda(
            lambda m, x: m.head(m.gru(x)[1][-1]), gru=nn.GRU(8, 16, 3), head=nn.Linear(16, 2)
        ),
        "torch",
        X.reshape(64, 8, 8),
    ),
    "unrolled": (
        lambda: Lambda(
            unrolled, embed=nn.Embedding(20, 8), cell=nn.LSTMCell(8, 8), head=nn.Linear(8, 2)
        ),
        "torch",
        np.tile(TOKENS, 10),
    ),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_no_false_alarm(case):
    found = report(*HEALTHY[case])
    assert found.ok, found
    assert "neither vanishes nor explodes" in repr(found).splitlines()[-1]


def blocked():
    leak = Lambda(lambda m, x: x.detach() + 1e-6 * (x - x.detach()))
    return nn.Sequential(*chain(2), leak, *chain(3))


def amplified():
    boost = Lambda(lambda m, x: x.detach() + 1e7 * (x - x.detach()))
    return nn.Sequential(*chain(2), boost, *chain(3))


FAULTY = {  # an orthogonal layer multiplies the scale by its gain: 0.3⁶ and 3.3⁶ are the first past
    "shrinks": ("vanishes", "dense_5", lambda: chain(12), initium.orthogonal(gain=0.3)),
    "grows": ("explodes", "dense_5", lambda: chain(12), initium.orthogonal(gain=3.3)),
    "overflows": ("explodes", "dense_0", lambda: chain(12), initium.orthogonal(gain=1e10)),
    "zeros": ("vanishes", "dense_0", lambda: chain(3, nn.ReLU), ZEROS),
    "hidden by biases": (
        *("vanishes", "dense_5", lambda: chain(10)),
        initium.Recipe(initium.orthogonal(gain=0.3), bias=initium.normal(std=1)),
    ),
    "hidden by a norm": (
        *("vanishes", "dense_5", lambda: nn.Sequential(*chain(8), nn.LayerNorm(64), *chain(1))),
        initium.orthogonal(gain=0.3),
    ),
    "hidden by a loss": (
        *("vanishes", "body.dense_5", ending(lambda y: y.logsumexp(1).mean(), 9)),
        initium.orthogonal(gain=0.3),
    ),
    "dead result": ("vanishes", "body.dense_2", ending(lambda y: (y - 100).relu()), HE),
    "nan result": ("explodes", "body.dense_2", ending(torch.log), HE),
    "tanh": ("saturates", "dense_1", lambda: chain(3, nn.Tanh), initium.normal(std=2)),
    "sigmoid": ("saturates", "dense_1", lambda: chain(3, nn.Sigmoid), initium.normal(std=4)),
    "gradient shrinks": ("vanishes", "dense_1", blocked, initium.orthogonal()),
    "gradient grows": ("explodes", "dense_1", amplified, initium.orthogonal()),
}


@pytest.mark.parametrize("case", FAULTY)
def test_the_first_faulty_layer_is_named(case):
    fault, name, *model = FAULTY[case]
    found = report(*model)
    assert (found.fault, found.culprit.name) == (fault, name), found
    assert f'"{name}"' in repr(found).splitlines()[-1]


def test_a_gradient_that_is_not_finite():
    assert signal(chain(2), X, loss=lambda y: y.sqrt().sum()).fault == "explodes"


def test_a_loss_finds_the_arrays_in_any_result():
    model = initium.initialize(ending(lambda y: torch.distributions.Normal(y, 1))(), HE, seed=0)
    found = signal(model, X, loss=lambda result: result.mean.sum())
    assert (found[-1].gradient, found.verdict) == (1, "The signal neither vanishes nor explodes.")


def test_a_batch_like_a_tokenizers_is_copied():
    batch = collections.UserDict(input=X.clone())
    signal(nn.Sequential(nn.ReLU(inplace=True), nn.Linear(64, 2)), batch)
    assert torch.equal(batch["input"], X)


def test_a_model_made_in_inference_mode():
    with torch.inference_mode():
        model = initium.initialize(chain(2), HE, seed=0, prefix="")
    assert_same_rows(signal(model, X), report(lambda: chain(2), HE))


def test_a_layer_that_sets_itself_up_on_its_first_batch_has_yet_to():
    def forward(m, x):
        if not m.seen:
            m.seen.append(len(x))
            m.ready = True
            m.scale.data.copy_(1 / x.std(0))
            m.register_buffer("shift", x.mean(0))
        return m.body((x - m.shift) * m.scale)

    model = Lambda(forward, body=chain(1))
    model.seen, model.scale = [], nn.Parameter(torch.ones(64))
    assert signal(model, X).ok
    assert (model.seen, hasattr(model, "ready"), list(model.buffers())) == ([], False, [])
    assert torch.equal(model.scale, torch.ones(64))


def test_a_reused_layer_has_a_row_for_each_call_and_a_cell_has_one():
    layer = nn.Linear(64, 64)
    assert [row.name for row in signal(nn.Sequential(layer, layer), X)] == ["dense_0"] * 2
    assert [row.name for row in report(*HEALTHY["unrolled"])].count("cell") == 1


def test_checkpointing_freezing_and_inference_mode_change_no_figure():
    body = chain(2, nn.ReLU)
    wanted = signal(Lambda(lambda m, x: m.body(x), body=body), X)
    model = Lambda(lambda m, x: checkpoint(m.body, x, use_reentrant=False), body=body)
    assert_same_rows(signal(model, X), wanted)
    with torch.inference_mode():
        assert_same_rows(signal(model.requires_grad_(False), X.clone()), wanted)


def test_low_precision():
    model = initium.initialize(chain(5, nn.ReLU).bfloat16(), HE, seed=0)
    assert signal(model, X.numpy())[-1].gradient == pytest.approx(0.7, rel=0.2)


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_changes(fails):
    def forward(m, x, tokens):
        random.random(), np.random.rand(), torch.rand(1), m.embed(tokens)
        return m.body(x.add_(1)) * (1 / (not fails))

    model = Lambda(forward, body=Images(), embed=nn.Embedding(20, 8, max_norm=0.1))
    model.body.up.eval()
    model.body.head.bias.grad = torch.ones(8)
    batch = torch.tensor(IMAGES), torch.tensor(TOKENS)

    def state():
        tensors = [*model.state_dict().values(), *batch, torch.get_rng_state()]
        return (
            [x.tolist() for x in tensors],
            [id(x) for x in (*model.parameters(), *model.buffers())],
            [x.grad is None or x.grad.tolist() for x in model.parameters()],
            [(x.training, copy.copy(x._forward_hooks)) for x in model.modules()],
            (random.getstate(), str(np.random.get_state())),
            torch.backends.mha.get_fastpath_enabled(),
        )

    before = state()
    if fails:
        with pytest.raises(ZeroDivisionError):
            signal(model, batch)
    else:
        assert signal(model, batch).ok
    assert state() == before


@pytest.mark.parametrize(
    ("model", "batch", "options", "message"),
    [
        (nn.ReLU(), X, {}, "no layer with parameters"),
        (nn.Linear(64, 2), None, {}, "batch must hold examples"),
        (nn.Linear(64, 2), X[:0], {}, r"got shape \(0, 64\)"),
        (nn.Linear(64, 2), X / 0, {}, "not finite"),
        (nn.Linear(64, 2), X, {"loss": torch.relu}, "one number"),
        (nn.Linear(64, 2), X, {"variables": {}}, "does not apply"),
        (nn.LazyLinear(2), X, {}, '"weight"'),
        (nn.Linear(64, 2), X * 0 + 1, {}, "all alike"),
        (nn.Embedding(2, 2), TOKENS * 0, {}, "all alike"),
        (len, X, {}, "model must be"),
    ],
    ids=[
        "empty",
        "none",
        "no rows",
        "infinite",
        "loss",
        "variables",
        "lazy",
        "ones",
        "tokens",
        "function",
    ],
)
def test_errors(model, batch, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        signal(model, batch, **options)
