"""Threefry-2x32 (Salmon et al., 2011) on signed 32-bit words, and keys derived from keys."""

from collections.abc import Sequence

from initium._kernels.ops import Array, Namespace, shift_right, signed

Key = tuple[Array, Array]

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_SPREAD = (0x9E3779B9, 0x85EBCA6B)
_SUBSTREAM = (0xC2B2AE35, 0x27D4EB2F)


def threefry(xp: Namespace, key: Key, x0: Array, x1: Array, rounds: int = 13) -> Key:
    """Both output words for the counter (x0, x1)."""
    schedule = (*key, key[0] ^ key[1] ^ _PARITY)
    x0, x1 = x0 + schedule[0], x1 + schedule[1]
    for done in range(1, rounds + 1):
        count = _ROTATIONS[(done - 1) % 8]
        x0 = x0 + x1
        x1 = (xp.bitwise_left_shift(x1, count) | shift_right(xp, x1, 32 - count)) ^ x0
        if done % 4 == 0:
            turn = done // 4
            x0, x1 = x0 + schedule[turn % 3], x1 + (schedule[(turn + 1) % 3] + turn)
    return x0, x1


def word(xp: Namespace, key: Key, row: Array, column: Array) -> Array:
    """The 32 random bits of one element. The second output word is the better mixed."""
    return threefry(xp, key, row, column)[1]


def substream(key: Key, number: int) -> Key:
    """An independent key for each number, for schemes that take several draws of an element."""
    if number == 0:
        return key
    return key[0] + signed(number * _SUBSTREAM[0]), key[1] + signed(number * _SUBSTREAM[1])


def substream_bits(key: int, number: int) -> int:
    """`substream`, for a key held as one 64-bit integer."""
    return bits(substream((key, key >> 32), number))


def bits(key: Key) -> int:
    """A key of known words, as one 64-bit integer."""
    return int(key[0]) % 2**32 | int(key[1]) % 2**32 << 32


def fold(xp: Namespace, words: Sequence[Array]) -> Key:
    """The key for a framework's key of any number of words.

    Frameworks number their keys 0, 1, 2..., and Threefry adds its key to the counter. The odd
    multipliers move such neighbours far apart.
    """
    each = [*words, words[0] & 0] if len(words) % 2 else words
    key = each[0] * signed(_SPREAD[0]), each[1] * signed(_SPREAD[1])
    for at in range(2, len(each), 2):
        key = threefry(xp, key, each[at], each[at + 1])
    return key


def unfold(key: int) -> tuple[int, int]:
    """The two unsigned words that `fold` turns into the 64-bit `key`."""
    first, second = (pow(multiplier, -1, 2**32) for multiplier in _SPREAD)
    return key * first % 2**32, (key >> 32) * second % 2**32
