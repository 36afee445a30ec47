"""The page's "Keys" and "Random words". A key is a pair of words."""

import hashlib

WORD = 2**32
ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)


def threefry(key, counter, rounds=13):
    s = (key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA)
    x0, x1 = (counter[0] + s[0]) % WORD, (counter[1] + s[1]) % WORD
    for r in range(1, rounds + 1):
        turn = ROTATIONS[(r - 1) % 8]
        x0 = (x0 + x1) % WORD
        x1 = ((x1 << turn | x1 >> (32 - turn)) % WORD) ^ x0
        if r % 4 == 0:
            x0 = (x0 + s[r // 4 % 3]) % WORD
            x1 = (x1 + s[(r // 4 + 1) % 3] + r // 4) % WORD
    return x0, x1


def word(key, counter):
    return threefry(key, counter)[1]


def substream(key, n):
    return (key[0] + n * 0xC2B2AE35) % WORD, (key[1] + n * 0x27D4EB2F) % WORD


def key_from_bits(bits):
    """The key for the 64 bits that a NumPy or PyTorch generator gave."""
    return bits % WORD, bits // WORD % WORD


def key_from_words(words):
    """The key for the words of a JAX key or a TensorFlow seed."""
    w = [word % WORD for word in words] + [0] * (len(words) % 2)
    key = w[0] * 0x9E3779B9 % WORD, w[1] * 0x85EBCA6B % WORD
    for counter in zip(w[2::2], w[3::2], strict=True):
        key = threefry(key, counter)
    return key


def named_key(seed, name):
    """The key of one logical weight. `seed` is an integer, or the key that a generator gave."""
    if isinstance(seed, int):
        return _hash("initium.seed", seed.to_bytes(8, "little") + name.encode())
    if name is None:
        return seed
    mask = _hash("initium.name", name.encode())
    return seed[0] ^ mask[0], seed[1] ^ mask[1]


def _hash(person, data):
    digest = hashlib.blake2b(data, digest_size=8, person=person.encode()).digest()
    return key_from_bits(int.from_bytes(digest, "little"))
