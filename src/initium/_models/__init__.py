"""Many weights at once: how a layer's parameters are described, and which initializer each gets."""
