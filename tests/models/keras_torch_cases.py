"""What only Keras on PyTorch has. `test_keras_backends.py` runs this file."""

import keras
import pytest
import torch
from keras import layers
from torch import nn

import initium
from initium import testing


def test_wrapped_modules_are_read_as_pytorch_s():
    def modules():
        table, head = nn.Embedding(9, 4, padding_idx=0), nn.Linear(4, 9)
        head.weight = table.weight
        return table, nn.LayerNorm(4), head

    wrapped = keras.Sequential([layers.TorchModuleWrapper(module) for module in modules()])
    plain = nn.Sequential(*modules())
    for model in (wrapped, plain):
        initium.initialize(model, "torch", seed=0)
    testing.assert_same_weights(wrapped, plain)
    assert torch.equal(wrapped.weights[0].value, plain[0].weight)


def test_a_variable_on_the_meta_device_is_an_error_before_any_write():
    model = keras.Sequential([layers.Dense(2), layers.Dense(2)])
    model.layers[0].build((None, 2))
    with keras.device("meta"):
        model.layers[1].build((None, 2))
    with pytest.raises(ValueError, match=r'"dense_1\.weight" is on the meta device'):
        initium.initialize(model, "torch")
    assert not model.layers[0].bias.value.any()


def test_a_write_between_forward_and_backward_is_noticed():
    layer = layers.Dense(2)
    loss = layer(torch.ones(1, 2, requires_grad=True)).sum()
    initium.initialize(layer, "keras")
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
