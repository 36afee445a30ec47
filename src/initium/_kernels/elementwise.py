"""Kernels that compute each element from its key and coordinates alone.

A kernel takes `(xp, key, at)` and keyword parameters. `at` holds the int32 coordinates `row`,
`column` and `out`. Parameters are arrays, so a new value compiles nothing, except for plain `int`s,
which select a variant. The dtype of the float parameters is that of the result.
"""

from typing import NamedTuple

from initium._kernels.normal import quantile
from initium._kernels.ops import Array, Namespace, multiply_add, rounded, shift_right, signed
from initium._kernels.threefry import Key, substream, threefry, word

_SHUFFLE_ROUNDS = 16


class Coordinates(NamedTuple):
    row: Array
    column: Array
    out: Array = None


def uniform(
    xp: Namespace, key: Key, at: Coordinates, *, scale: Array, mean: Array, low: Array, high: Array
) -> Array:
    """One of the 2²⁴ odd integers within ±2²⁴, scaled."""
    odd = xp.bitwise_right_shift(word(xp, key, at.row, at.column), 7) | 1
    return _place(xp, xp.astype(odd, xp.float32), scale, mean, low, high)


def normal(
    xp: Namespace,
    key: Key,
    at: Coordinates,
    *,
    scale: Array,
    mean: Array,
    low: Array,
    high: Array,
    **truncation: Array,
) -> Array:
    """A normal, truncated or not, scaled."""
    return _place(xp, standard_normal(xp, key, at, **truncation), scale, mean, low, high)


def standard_normal(
    xp: Namespace, key: Key, at: Coordinates, *, cell: Array, below: Array, above: Array, tails: int
) -> Array:
    """The quantile at the middle of one of 2³¹ cells of equal mass, in float32.

    `below` and `above` are the masses outside the middles of the first and the last cell. Counting
    cells from both ends keeps both tails precise.
    """
    cells_below = shift_right(xp, word(xp, key, at.row, at.column), 1)
    cells_above = cells_below ^ 0x7FFFFFFF
    below = multiply_add(xp, xp.astype(cells_below, xp.float32), cell, below)
    above = multiply_add(xp, xp.astype(cells_above, xp.float32), cell, above)
    return quantile(xp, below, above, tails)


def band(
    xp: Namespace, key: Key, at: Coordinates, *, value: Array, start: Array, stop: Array
) -> Array:
    return xp.where((at.out >= start) & (at.out < stop), value, 0.0)


def point(xp: Namespace, key: Key, at: Coordinates, *, value: Array) -> Array:
    return value


def diagonal(
    xp: Namespace, key: Key, at: Coordinates, *, value: Array, taps: Array, centre: Array
) -> Array:
    return xp.where(xp.equal(at.out * taps + centre, at.column), value, 0.0)


def sparse(
    xp: Namespace,
    key: Key,
    at: Coordinates,
    *,
    scale: Array,
    tiny: Array,
    outputs: Array,
    zeros: Array,
    part: int,
    **truncation: Array,
) -> Array:
    """A normal that is never zero, but for the first `zeros` outputs of each input's shuffle.

    Both parts of a complex value take the same `key`, so that they share the zeros.
    """
    z = standard_normal(xp, substream(key, part), at, **truncation)
    value = xp.astype(z, scale.dtype) * scale
    value = xp.where(value < 0.0, xp.minimum(value, -tiny), xp.maximum(value, tiny))
    secrets = threefry(xp, substream(key, 2), at.row - at.out, at.column)
    return xp.where(_shuffle(xp, secrets, at.out, outputs) < zeros, 0.0, value)


def _shuffle(xp: Namespace, secrets: Key, position: Array, count: Array) -> Array:
    """Where a permutation of `count` items sends `position`: swap-or-not (Hoang et al., 2012).

    Each round pairs up all positions around a pivot, and swaps each pair or not. It needs no
    rejection, whatever the count, and no other element.
    """
    state, increment = secrets[0], secrets[1] | 1
    spacing = xp.astype(count, xp.float32) * 2.0**-24
    for _ in range(_SHUFFLE_ROUNDS):
        state = state * signed(0x915F77F5) + increment
        pivot = xp.astype(xp.astype(shift_right(xp, state, 8), xp.float32) * spacing, xp.int32)
        partner = xp.minimum(pivot, count - 1) - position
        partner = partner + (xp.bitwise_right_shift(partner, 31) & count)
        coin = (xp.maximum(position, partner) ^ state) * signed(0x85EBCA6B)
        coin = (coin ^ shift_right(xp, coin, 16)) * signed(0xC2B2AE35)
        position = xp.where(coin < 0, partner, position)
    return position


def _place(xp: Namespace, x: Array, scale: Array, mean: Array, low: Array, high: Array) -> Array:
    value = rounded(xp, xp.astype(x, scale.dtype) * scale) + mean
    return xp.minimum(xp.maximum(value, low), high)
