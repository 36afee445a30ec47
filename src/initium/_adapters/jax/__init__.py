"""The drop-in for `jax.nn.initializers`, and what the readers of JAX models share."""
