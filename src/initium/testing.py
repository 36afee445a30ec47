"""Parity tests: compare, fingerprint and copy weights across frameworks."""

from initium._parity.compare import assert_same_weights
from initium._parity.copy import copy_weights
from initium._parity.weights import fingerprint, weights

__all__ = ["assert_same_weights", "copy_weights", "fingerprint", "weights"]
