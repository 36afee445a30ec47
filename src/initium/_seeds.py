"""`seed=` and `name=`: where the key of each part of a weight comes from."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from _initium_backends import Backend, key_of
from initium._kernels import threefry
from initium._spec import keys
from initium._spec.geometry import Geometry, Part
from initium._spec.layout import Layout


class Keys(NamedTuple):
    """Part i has the key `bits[i]`, combined by exclusive or with that of `words`, if any."""

    bits: list[int]
    words: Any = None  # a framework's key whose value a trace does not know yet

    def known(self, words: Any) -> list[int]:
        """The keys, once `words` has this value."""
        key: Any
        words = np.asarray(words)
        if len(words) <= 2:  # nothing is rotated, so Python's integers serve, and are quicker
            key = threefry.fold(None, words.tolist())
        else:
            key = np.ravel(threefry.fold(np, list(np.array(words).view(np.int32)[:, None])))
        base = threefry.bits(key)
        return [base ^ bits for bits in self.bits]


def derive(seed: Any, name: str | None, parts: Sequence[Part], backend: Backend) -> Keys:
    if type(seed) is int:
        source = None
    elif seed is not None:
        source = key_of(seed, backend)
    elif (source := backend.default_key()) is None:
        source = _from_system(backend)

    if source is None:
        if isinstance(seed, bool) or not hasattr(seed, "__index__") or np.ndim(seed):
            raise TypeError(
                "seed must be an integer, a generator of NumPy, PyTorch or TensorFlow, or a JAX "
                f"key; got {seed!r}."
            )
        seed = keys.check_seed(seed)
        if name is None:
            raise ValueError(
                f"seed={seed} needs a name, or every layer of this shape would get the same "
                'weights. Add one such as name="fc.weight", or pass a generator as the seed.'
            )
        return Keys([keys.seeded(seed, keys.part_name(name, part) or name) for part in parts])
    base = source if isinstance(source, int) else 0
    bits = [base ^ keys.salt(keys.part_name(name, part)) for part in parts]
    if isinstance(source, int):
        return Keys(bits)
    salted = Keys(bits, source)
    return Keys(salted.known(source)) if isinstance(source, np.ndarray) else salted


def is_value(seed: Any) -> bool:
    """Whether it is an integer or a key, and not a generator."""
    return type(seed) is int or hasattr(seed, "shape")


def settle(seed: Any, backend: Backend) -> Any:
    """One seed for many weights. A generator moves on once, so their order does not matter."""
    if is_value(seed):
        return seed
    found = _one_key(seed, backend)
    return seed if found.words is not None else found.bits[0]


def identity(seed: Any, backend: Backend) -> int | None:
    """Check a settled seed, and give a number that tells it from others; None while traced."""
    found = _one_key(seed, backend)
    return found.bits[0] if found.words is None else None


def _one_key(seed: Any, backend: Backend) -> Keys:
    return derive(seed, "model", Geometry(Layout(""), ()).parts, backend)


def _from_system(backend: Backend) -> int:
    if backend.tracing():
        raise ValueError(
            "seed is required inside a trace, which would freeze one key from the operating "
            "system into the program. Pass a key, or an integer and a name."
        )
    return int.from_bytes(os.urandom(8))
