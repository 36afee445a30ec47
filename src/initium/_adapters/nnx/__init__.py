"""The reader of Flax NNX models."""
