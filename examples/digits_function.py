"""Train one small convolutional network, written as a function, in PyTorch and in JAX.

Both start from the same parameter set and see the same batches, so they follow the same loss.
Run it with `python examples/digits_function.py`; it needs scikit-learn for the digits.
"""

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn.datasets import load_digits
from torch.nn import functional

import initium
from initium import layers

NETWORK = {
    "conv1": layers.Conv(1, 8, (3, 3)),
    "conv2": layers.Conv(8, 16, (3, 3)),
    "head": layers.Dense(16 * 4 * 4, 10),
}
RECIPE = initium.Recipe("matlab", conv=initium.he_normal())
STEPS, BATCH, RATE = 200, 64, 0.1


def torch_network(params, images):
    x = images.movedim(-1, 1)
    for name in ("conv1", "conv2"):
        x = functional.silu(functional.conv2d(x, **params[name]))
    # Flatten with the channels last, as JAX does, or the head would see its inputs reordered.
    return functional.linear(x.movedim(1, -1).flatten(1), **params["head"])


def jax_network(params, x):
    for name in ("conv1", "conv2"):
        x = jax.lax.conv_general_dilated(
            x, params[name]["weight"], (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        x = jax.nn.silu(x + params[name]["bias"])
    return x.reshape(len(x), -1) @ params["head"]["weight"] + params["head"]["bias"]


def train_in_torch(batches):
    params = initium.parameters(NETWORK, RECIPE, seed=0, backend="torch")
    tensors = [tensor.requires_grad_() for layer in params.values() for tensor in layer.values()]
    losses = []
    for images, labels in batches:
        logits = torch_network(params, torch.tensor(images))
        loss = functional.cross_entropy(logits, torch.tensor(labels))
        for tensor, gradient in zip(tensors, torch.autograd.grad(loss, tensors), strict=True):
            tensor.detach().sub_(RATE * gradient)
        losses.append(loss.item())
    return params, losses


def train_in_jax(batches):
    def loss_of(params, images, labels):
        log_p = jax.nn.log_softmax(jax_network(params, images))
        return -jnp.take_along_axis(log_p, labels[:, None], axis=1).mean()

    @jax.jit
    def step(params, images, labels):
        loss, gradients = jax.value_and_grad(loss_of)(params, images, labels)
        return jax.tree.map(lambda p, g: p - RATE * g, params, gradients), loss

    params, losses = initium.parameters(NETWORK, RECIPE, seed=0, backend="jax"), []
    for images, labels in batches:
        params, loss = step(params, images, labels)
        losses.append(float(loss))
    return params, losses


def main():
    jax.config.update("jax_default_matmul_precision", "float32")  # accelerators default to less
    digits, rng = load_digits(), np.random.default_rng(0)
    images, labels = digits.images[..., None].astype(np.float32) / 16, digits.target
    test, train = np.split(rng.permutation(len(labels)), [300])
    batches = [(images[rows], labels[rows]) for rows in rng.choice(train, (STEPS, BATCH))]

    torch_params, torch_losses = train_in_torch(batches)
    jax_params, jax_losses = train_in_jax(batches)
    print("step  PyTorch      JAX")
    for step in (*range(0, STEPS, 40), STEPS - 1):
        print(f"{step:4}  {torch_losses[step]:7.5f}  {jax_losses[step]:7.5f}")
    np.testing.assert_allclose(torch_losses, jax_losses, atol=1e-3)

    moved = initium.convert(torch_params, NETWORK, backend="jax")
    for origin, params in (("JAX", jax_params), ("PyTorch, run in JAX", moved)):
        accuracy = (jax_network(params, images[test]).argmax(-1) == labels[test]).mean()
        print(f"Trained in {origin}: {accuracy:.1%} of the held-out digits")
        assert accuracy > 0.9


if __name__ == "__main__":
    main()
