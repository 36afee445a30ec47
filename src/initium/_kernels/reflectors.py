"""Householder reflectors drawn from Gaussian noise, and the phase that goes with each."""

import math
from collections.abc import Callable

from initium._kernels.elementwise import Coordinates, standard_normal
from initium._kernels.grids import add_at_start, eye, snap
from initium._kernels.ops import Array, Namespace, multiply_add, rounded
from initium._kernels.threefry import Key

BITS = 23  # the grid of the reflectors

# (substream, rows, columns, scale) to the values of `noise` there, for each matrix of the batch
Noise = Callable[[int, range, range, float], Array]


def noise(xp: Namespace, key: Key, at: Coordinates, *, scale: Array, **truncation: Array) -> Array:
    """The kernel for scaled Gaussians on the grid, from the diagonal rightwards."""
    z = xp.astype(standard_normal(xp, key, at, **truncation) * scale, xp.float64)
    return xp.where(at.column < at.out, 0.0, snap(xp, z, BITS))


def block(
    xp: Namespace, draw: Noise, start: int, stop: int, length: int, unitary: bool
) -> tuple[Array, tuple[Array, ...]]:
    """Reflectors `start` to `stop`, without their first `start` zeros, and their phases.

    Reflector j sends axis j to the direction of Gaussian row j, less its first entry's phase.
    """
    count, reals = stop - start, 2 if unitary else 1
    scale = 1 / math.sqrt((length - start) * reals)
    parts = [draw(n, range(start, stop), range(start, length), scale) for n in range(reals)]
    if length - stop < 2 * count or length - stop < 64:
        # Short rows stray far from unit length, which the grids rely on.
        factor = 1.0 / rounded(xp, xp.sqrt(_squared_norms(xp, parts) + 2.0 ** (-2 * BITS)))
        parts = [snap(xp, part * factor, BITS) for part in parts]

    diagonal = eye(xp, count, parts[0])
    first = [xp.vecdot(part[..., :count], diagonal)[..., None] for part in parts]
    modulus = xp.sqrt(_squared_norms(xp, first))
    head = snap(xp, modulus + xp.sqrt(_squared_norms(xp, parts)), BITS) + 2.0**-BITS
    real = add_at_start(xp, parts[0], (head - first[0]) * diagonal)
    if not unitary:
        return real, (1.0 - 2.0 * xp.astype(first[0] < 0.0, xp.float64),)

    imaginary = add_at_start(xp, parts[1], -first[1] * diagonal)
    pairs = [xp.stack([real, imaginary], axis=-1), xp.stack([-imaginary, real], axis=-1)]
    shape = (real.shape[0], 2 * count, 2 * (length - start))
    return xp.reshape(xp.stack(pairs, axis=2), shape), _phase(xp, *first)


def turn(xp: Namespace, values: Array, phase: tuple[Array, ...]) -> tuple[Array, ...]:
    """Multiply each row by its phase. A complex row holds its parts in alternate columns."""
    if len(phase) == 1:
        values *= phase[0]
        return (values,)
    (a, b), (c, d) = (values[..., 0::2], values[..., 1::2]), phase
    return multiply_add(xp, a, c, -rounded(xp, b * d)), multiply_add(xp, a, d, rounded(xp, b * c))


def _squared_norms(xp: Namespace, parts: list[Array]) -> Array:
    first, *others = (xp.vecdot(part, part)[..., None] for part in parts)
    return sum(others, first)


def _phase(xp: Namespace, a: Array, b: Array) -> tuple[Array, Array]:
    """z² / |z|²: a uniform phase whose modulus is 1 to the last bit, as no root is taken."""
    a = a + 2.0 ** -(BITS + 1)  # z is never zero
    norm = a * a + b * b
    return (a * a - b * b) / norm, 2.0 * a * b / norm
