"""The reader of Flax linen modules."""
