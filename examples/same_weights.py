"""One seed and one name give the same layer in NumPy, PyTorch, JAX and TensorFlow."""

import jax
import numpy as np
import tensorflow as tf
import torch

import initium

he = initium.he_normal()
named = {"seed": 0, "name": "fc.weight"}

# PyTorch stores a dense layer as (out, in). The others store (in, out).
linear = torch.nn.Linear(128, 256)
initium.fill(linear.weight, he, layout="out in", **named)

variable = tf.Variable(tf.zeros((128, 256)))
initium.fill(variable, he, layout="in out", **named)

jitted = jax.jit(lambda: initium.sample(he, (128, 256), layout="in out", backend="jax", **named))

kernels = {
    "NumPy": initium.sample(he, (128, 256), layout="in out", **named),
    "PyTorch": linear.weight.detach().numpy().T,
    "JAX, under jit": np.asarray(jitted()),
    "TensorFlow": variable.numpy(),
}
for framework, kernel in kernels.items():
    assert kernel.tobytes() == kernels["NumPy"].tobytes()
    print(f"{framework:15} {kernel[0, :4]}")
print("All four are equal, bit for bit.")
