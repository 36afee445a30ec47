"""A call keeps no hold on a model, so that `del` frees its memory at once."""

import gc
import weakref

import pytest
from flax import nnx
from torch import nn

import initium
from models.tiny_transformers import build

MODELS = {
    "torch": lambda: nn.Sequential(nn.Linear(2, 2), nn.LSTM(2, 2), nn.MultiheadAttention(2, 1)),
    "transformers": lambda: build("llama", "meta"),
    "nnx": lambda: nnx.Sequential(nnx.Linear(2, 2, rngs=nnx.Rngs(0))),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_freed_without_the_collector(name):
    initium.initialize(MODELS[name](), "torch", seed=0)  # a first call loads modules
    model = MODELS[name]()
    weight = model.layers[0] if name == "nnx" else list(model.modules())[-1]
    references = weakref.ref(model), weakref.ref(weight)
    gc.disable()
    try:
        initium.initialize(model, "torch", seed=0, rules={"*.weight": lambda _: initium.ones()})
        assert not gc.isenabled()
        del model, weight
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_the_collector_runs_again_after_an_error():
    with pytest.raises(ValueError, match="recipe"):
        initium.initialize(nn.Linear(1, 1), "none")
    assert gc.isenabled()
