"""Parity tests: compare, fingerprint and copy weights across frameworks."""
