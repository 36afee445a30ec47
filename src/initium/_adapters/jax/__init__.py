"""The drop-in for `jax.nn.initializers`."""
