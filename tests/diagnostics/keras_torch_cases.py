"""What only Keras on PyTorch can do. `test_keras_backends.py` runs this."""

import keras
import torch

from diagnostics.twins import IMAGES, Images, assert_same_rows
from initium.diagnostics import signal


def test_a_wrapped_module_keeps_its_modes_and_statistics():
    module = Images()
    wrapper = keras.layers.TorchModuleWrapper(module.eval(), name="inner")
    model = keras.Sequential([wrapper])
    model(IMAGES, training=False)
    wanted = [row._replace(name=f"inner.{row.name}") for row in signal(module, IMAGES)]
    assert_same_rows(signal(model, IMAGES), wanted)
    assert not any(layer.training for layer in wrapper.modules())
    assert torch.equal(module.norm.running_var, torch.ones(8))
