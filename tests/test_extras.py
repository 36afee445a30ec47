"""One framework never needs another, and a missing one names its extra."""

import pytest

from processes import run

FRAMEWORKS = ("torch", "jax", "tensorflow", "keras")

# The imports fail as they do where the packages are not installed, and each attempt is noted.
WITHOUT = """
import sys
from importlib.machinery import PathFinder

attempts = []

class Absent(PathFinder):
    def find_spec(name, *rest):
        if name in {absent}:
            attempts.append(name)
            return None
        return PathFinder.find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = Absent
import initium
"""


def without(absent, script):
    return run(WITHOUT.format(absent=absent) + script)


@pytest.mark.parametrize(
    ("extra", "use"),
    [
        *((name, f"from initium import {name}") for name in ("torch", "jax", "keras")),
        *(
            (name, f"initium.sample(initium.ones(), 2, backend={name!r})")
            for name in FRAMEWORKS[:3]
        ),
    ],
)
def test_a_missing_framework_names_its_extra(extra, use):
    words = without(FRAMEWORKS, f"try: {use}\nexcept ModuleNotFoundError as error: print(error)")
    assert words[-1] == f'"initium[{extra}]".'


@pytest.mark.parametrize(
    ("framework", "use"),
    [
        ("numpy", "initium.parameters({'fc': initium.layers.LSTM(2, 3)}, seed=0)"),
        ("jax", "from initium import jax as j; j.he_normal()(j.key(0, 'w'), (2, 3))"),
        (
            "torch",
            "import torch; from initium import torch as init; layer = torch.nn.Linear(2, 3); "
            "init.normal_(initium.initialize(layer, 'keras', seed=0).weight)",
        ),
    ],
    ids=["numpy", "jax", "torch"],
)
def test_one_framework_asks_for_no_other(framework, use):
    others = tuple(name for name in FRAMEWORKS if name != framework)
    assert without(others, f"{use}\nprint(*attempts, 'none')") == ["none"]
