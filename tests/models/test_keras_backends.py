"""Keras fixes its backend on import, so each other one runs the same tests in a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_backend(backend):
    shared = [f"test_keras_{topic}.py" for topic in ("layers", "names", "state")]
    files = [Path(__file__).with_name(name) for name in (*shared, f"keras_{backend}_cases.py")]
    options = ["-q", "--tb=short", "-p", "no:cacheprovider"]
    options += ["-k", "not (preset_draws or test_scale or keeps_the_variance)"]  # only statistics
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *files],
        env={**os.environ, "KERAS_BACKEND": backend},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
