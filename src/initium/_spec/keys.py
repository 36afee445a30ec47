"""From a seed and a name to the 64-bit key of each part of a weight."""

from hashlib import blake2b
from typing import Any

from initium._spec import arguments
from initium._spec.geometry import Part

STREAM = 1  # the version of the values that a seed gives
BATCH, BLOCK = "{batch}", "{block}"


def check_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f'name must be a string such as "fc.weight", got {name!r}.')
    if not name:
        raise ValueError('name must not be empty; use one such as "fc.weight".')
    name.encode()  # a lone surrogate raises here, before anything is written
    return name


def check_seed(seed: Any) -> int:
    value = arguments.integer("seed", seed, least=0)
    if value >= 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, got {seed!r}.")
    return value


def seeded(seed: int, name: str) -> int:
    """The key of the weight called `name`."""
    return _digest(seed.to_bytes(8, "little") + name.encode(), b"initium.seed")


def salt(name: str | None) -> int:
    """What a name adds, by exclusive or, to a key that did not come from an integer seed."""
    return 0 if name is None else _digest(name.encode(), b"initium.name")


def part_name(name: str | None, part: Part) -> str | None:
    """The name of a block or slice of the stored weight called `name`."""
    label = part.weight.label
    if name is None:
        return label
    for index in part.slices:
        name = name.replace(BATCH, str(index), 1)
    if BLOCK in name:
        if label is None:
            raise ValueError(f'name "{name}" holds "{BLOCK}", but the layout labels no blocks.')
        return name.replace(BLOCK, label)
    if label is None:
        return name
    *path, leaf = name.split(".")
    return ".".join([*path, label, leaf])


def _digest(data: bytes, person: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8, person=person).digest(), "little")
