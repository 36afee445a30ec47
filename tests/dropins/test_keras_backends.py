"""Keras fixes its backend on import, so each one gets a process."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import pytest

import initium
from initium import keras as initializers

CASES = Path(__file__).with_name("keras_backend_cases.py")


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    inits = (
        initializers.LecunNormal(seed=5),
        initializers.Bridge(initium.sparse(sparsity=0.5), seed=2**63 + 1, name="w"),
        initializers.Orthogonal(seed=keras.random.SeedGenerator(3), layout="in out"),
    )
    dense = [keras.layers.Dense(4, kernel_initializer=init) for init in inits]
    path = tmp_path_factory.mktemp("keras") / "model.keras"
    keras.Sequential([keras.Input((3,)), *dense]).save(path)
    return path


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_backend(backend, saved_model):
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", CASES],
        env={**os.environ, "KERAS_BACKEND": backend, "SAVED_MODEL": str(saved_model)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
