"""Read a Keras layer or model, on any backend."""

import random
from typing import Any

import keras

import _initium_backends as backends
from initium._adapters.keras import arrays, seeds
from initium._adapters.keras.tree import Tree
from initium._models.readers import Node, Reader, Request, reader_for


class KerasReader(Reader):
    framework, layer_type = "Keras", keras.Layer
    takes = ()  # no variable is abstract, and each keeps its device and dtype

    def __init__(self, model: Any, request: Request) -> None:
        self.model, self.backend = model, backends.find(keras.backend.backend())
        tree = Tree(model, self.backend)
        self.root, self._variables = tree.root, tree.variables.values()
        self._inner = _read_torch_modules(tree.foreign) if tree.foreign else None
        if seeds.is_rehearsal():
            for variable in self._variables:
                variable.obstacle = arrays.STATELESS

    def seed(self, seed: Any) -> Any:
        """Without one, draw from Python's generator, as the initializers of Keras do."""
        if isinstance(seed, keras.random.SeedGenerator):
            words = keras.ops.convert_to_numpy(seed.next())
            key = int.from_bytes(words.astype(">u4").tobytes())
        else:
            key = super().seed(random.getrandbits(64) if seed is None else seed)
        if hasattr(seed, "__index__") or not isinstance(
            key, int
        ):  # a value, given to every process
            return key
        agree = next(filter(None, map(arrays.Variable.agreement, self._variables)), None)
        return agree(key) if agree else key

    def finish(self) -> Any:
        if self._inner:
            self._inner.finish()
        return self.model


def _read_torch_modules(wrappers: list[Node]) -> Reader:
    """Give each wrapper its module as a child. One reader for all sees the ties between them."""
    import torch

    modules = torch.nn.ModuleList(wrapper.layer.module for wrapper in wrappers)
    reader = reader_for(modules)(modules, Request())
    for wrapper, child in zip(wrappers, reader.root.children, strict=True):
        child.key, child.name = "module", ""
        wrapper.children.append(child)
    return reader


READER = KerasReader
