"""A small Flax network, trained for a few steps. Only the import of `initializers` is initium's.

Run it with `python examples/flax_dropin.py`.
"""

import flax.linen as nn
import jax
import numpy as np
import optax

from initium import jax as initializers  # was: from jax.nn import initializers


class Network(nn.Module):
    @nn.compact
    def __call__(self, images):
        x = nn.relu(nn.Conv(8, (3, 3), kernel_init=initializers.he_normal())(images))
        x = x.reshape(len(x), -1)
        x = nn.tanh(nn.Dense(32, kernel_init=initializers.orthogonal())(x))
        head = nn.Dense(2, kernel_init=initializers.glorot_uniform(), bias_init=initializers.zeros)
        return head(x)


def train(steps=30):
    """Learn whether the top half of an image is the brighter one. Returns each step's loss."""
    images = np.random.default_rng(0).standard_normal((128, 6, 6, 1), np.float32)
    labels = (images[:, :3] - images[:, 3:]).sum(axis=(1, 2, 3)) > 0
    model, optimizer = Network(), optax.adam(1e-2)
    parameters = model.init(jax.random.key(0), images)

    def loss_of(parameters):
        logits = model.apply(parameters, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels.astype(int)).mean()

    @jax.jit
    def step(parameters, state):
        loss, gradients = jax.value_and_grad(loss_of)(parameters)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(parameters, updates), state, loss

    state, losses = optimizer.init(parameters), []
    for _ in range(steps):
        parameters, state, loss = step(parameters, state)
        losses.append(float(loss))
    return losses


if __name__ == "__main__":
    first, *_, last = train()
    print(f"loss: {first:.3f} at the first step, {last:.3f} at the last")
