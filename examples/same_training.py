"""One seed, three frameworks, one loss curve: 20 steps of SGD on an MLP."""

import jax
import keras
import numpy as np
import torch
from flax import nnx
from torch import nn

import initium
from initium.testing import assert_same_weights

STEPS, RATE = 20, 0.1
x = np.random.default_rng(0).normal(size=(64, 8)).astype("float32")
y = np.sin(x[:, :1] * x[:, 1:2]) + x[:, 2:3]

rngs = nnx.Rngs(0)
in_torch = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1))
in_keras = keras.Sequential(
    [keras.Input((8,)), keras.layers.Dense(32, "tanh"), keras.layers.Dense(1)]
)
in_flax = nnx.Sequential(nnx.Linear(8, 32, rngs=rngs), nnx.tanh, nnx.Linear(32, 1, rngs=rngs))

for model in (in_torch, in_keras, in_flax):
    initium.initialize(model, "torch", seed=0)
    assert_same_weights(in_torch, model)


def train_torch():
    optimizer = torch.optim.SGD(in_torch.parameters(), RATE)
    for _ in range(STEPS):
        loss = nn.functional.mse_loss(in_torch(torch.from_numpy(x)), torch.from_numpy(y))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def train_keras():
    in_keras.compile(keras.optimizers.SGD(RATE), "mse")
    fitted = in_keras.fit(x, y, batch_size=len(x), epochs=STEPS, shuffle=False, verbose=0)
    return fitted.history["loss"]


def train_flax():
    gradient = nnx.jit(nnx.value_and_grad(lambda model: ((model(x) - y) ** 2).mean()))
    for _ in range(STEPS):
        loss, slopes = gradient(in_flax)
        nnx.update(in_flax, jax.tree.map(lambda w, g: w - RATE * g, nnx.state(in_flax), slopes))
        yield loss.item()


losses = np.array([list(train()) for train in (train_torch, train_keras, train_flax)]).T
print("step   PyTorch     Keras      Flax")
for step, row in enumerate(losses):
    print(f"{step:4}", *(f"{loss:9.6f}" for loss in row))
assert np.ptp(losses, axis=1).max() < 1e-5
assert_same_weights(in_torch, in_keras, atol=1e-5)
