"""The reader of Equinox models."""
