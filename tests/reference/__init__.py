"""A slow reading of docs/stream.md in plain Python, which shares no code with initium.

It was written from that page, without sight of the kernels. Keep it so: change the page first,
and then make this say what the page says.
"""

import itertools

from reference import schemes
from reference.formats import FORMATS, to_bytes
from reference.keys import key_from_bits, key_from_words, substream, threefry
from reference.positions import locate

__all__ = ["key_from_bits", "key_from_words", "sample", "substream", "threefry", "to_bytes"]


def sample(config, shape, *, layout=None, seed=None, name=None, region=(), dtype="float32"):
    """The elements of a region as a flat list, the last axis fastest.

    `config` and `layout` are the plain data of `to_config()`. `seed` is an integer or a key.
    """
    scheme, parts = getattr(schemes, config["scheme"]), 2 if dtype.startswith("complex") else 1
    entries = itertools.zip_longest(shape, region, fillvalue=slice(None))
    kept = [range(size)[entry] for size, entry in entries]

    values = []
    for index in itertools.product(*([at] if isinstance(at, int) else at for at in kept)):
        place = locate(index, shape, name, **(layout or {}))
        value = [
            scheme(schemes.Element(place, seed, FORMATS[dtype], part, parts), **config["options"])
            for part in range(parts)
        ]
        values.append(complex(*value) if parts == 2 else value[0])
    return values
