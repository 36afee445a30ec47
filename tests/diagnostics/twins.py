"""One small model in PyTorch, which the other frameworks' tests rebuild and compare with.

All layers are equally wide, since JAX compiles each operation once for each shape.
"""

import numpy as np
import torch
from torch import nn

import initium
from initium.diagnostics import calibrate, signal

IMAGES = np.random.default_rng(0).normal(size=(16, 5, 5, 3)).astype("float32")
TOKENS = np.random.default_rng(0).integers(20, size=(7, 6)).astype("int32")
RECIPE = initium.Recipe(initium.he_normal(gain=2), bias=initium.normal(std=0.3))


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.drop = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(0.5)
        self.up, self.mid, self.head = (nn.Linear(8, 8) for _ in range(3))

    def forward(self, x):
        x = self.drop(torch.relu(self.norm(self.conv(x.permute(0, 3, 1, 2))))).mean((2, 3))
        return self.head(torch.tanh(self.mid(torch.relu(self.up(x)))))


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(20, 8), nn.Linear(8, 8)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.5, batch_first=True)
        self.memory = nn.LSTM(8, 8, batch_first=True)

    def forward(self, tokens):
        x = self.embed(tokens)
        return self.head(self.memory(x + self.attention(x, x, x)[0])[0])


KINDS = {"images": (Images, IMAGES), "tokens": (Tokens, TOKENS)}


def assert_same_rows(found, wanted):
    assert [row.name for row in found] == [row.name for row in wanted], found
    for mine, theirs in zip(found, wanted, strict=True):
        figures = [np.array(row[1:], float) for row in (mine, theirs)]  # None becomes NaN
        np.testing.assert_allclose(*figures, rtol=1e-3, atol=1e-6, err_msg=mine.name)


def assert_like_torch(kind, model, variables=None):
    """Both reports; and with a batch norm, the signal by its statistics after calibration."""
    build, batch = KINDS[kind]
    twin = initium.initialize(build(), RECIPE, seed=0, prefix="")
    assert_same_rows(signal(model, batch, variables=variables), signal(twin, batch))
    report = calibrate(model, batch, variables=variables)
    assert report.ok
    assert_same_rows(report, calibrate(twin, batch))
    if kind == "images":
        after = signal(model, batch, variables=report.variables, running_statistics=True)
        assert_same_rows(after, signal(twin, batch, running_statistics=True))
