"""`initium.keras` beside `keras.initializers`: python benchmarks/dropin_keras.py

Keras fixes its backend on import, so each backend is timed in a process of its own.
"""

import os
import subprocess
import sys
import timeit
from typing import Any

import timing

SIZES = (64, 512, 4096)
CLASSES = (
    "Zeros",
    "Ones",
    "Constant",
    "Identity",
    "RandomUniform",
    "RandomNormal",
    "TruncatedNormal",
    "VarianceScaling",
    "GlorotUniform",
    "GlorotNormal",
    "HeUniform",
    "HeNormal",
    "LecunUniform",
    "LecunNormal",
    "Orthogonal",
)
COLD = (("GlorotUniform", 64), ("HeNormal", 4096))


def seconds(init: Any, size: int, *, once: bool) -> float:
    def call() -> None:
        values = init((size, size))
        if hasattr(values, "block_until_ready"):
            values.block_until_ready()

    return timeit.timeit(call, number=1) if once else timing.best(call, budget=0.05)


def warm(*names: str) -> None:
    import keras

    from initium import keras as initializers

    for name in names:
        for size in SIZES:
            ours, theirs = (
                seconds(getattr(module, name)(), size, once=name == "Orthogonal" and size > 512)
                for module in (initializers, keras.initializers)
            )
            timing.row(f"{name}, {size}²", ours, {f"Keras on {keras.backend.backend()}": theirs})


def cold(name: str, size: int) -> None:
    """The import of the initializers and the first call, once Keras and TensorFlow have started."""
    setup = "import os; os.environ['KERAS_BACKEND'] = 'tensorflow'; import keras; keras.ops.ones(1)"
    ours, theirs = (
        timing.cold(setup, f"{line}; initializers.{name}()(({size}, {size}))", runs=1)
        for line in ("from initium import keras as initializers", "from keras import initializers")
    )
    timing.row(f"{name}, {size}²", ours, {"Keras on tensorflow": theirs})


def main() -> None:
    timing.heading("Keras drop-in, warm")
    for backend, names in (("tensorflow", CLASSES), ("jax", ["HeNormal"]), ("torch", ["HeNormal"])):
        environment = {**os.environ, "KERAS_BACKEND": backend}
        subprocess.run([sys.executable, __file__, *names], env=environment, check=True)
    timing.heading("Keras drop-in, first call in a new process")
    for name, size in COLD:
        cold(name, size)


if __name__ == "__main__":
    if names := sys.argv[1:]:
        warm(*names)
    else:
        main()
