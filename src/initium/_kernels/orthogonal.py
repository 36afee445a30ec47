"""Haar-distributed matrices with orthonormal rows, with the same bits from any matrix product.

The Householder reflectors of a Gaussian matrix's QR factorization are independent Gaussian
directions, so they are drawn directly (Stewart, 1980). With the reflectors as the rows of U, their
product is I - Uᵀ S⁻¹ U, where S is the upper triangle of U Uᵀ with its diagonal halved. What is
left is to solve S W = U[:, :n] by blocks, and to form I - Wᵀ U.

Each operand lies on a binary grid, chosen so that every sum of products is exact in float64. Then
no BLAS, thread count or tiling can change a bit. All arrays have a leading batch axis.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from initium._kernels import reflectors
from initium._kernels.grids import add_at_start, concat, eye, snap
from initium._kernels.ops import Array, Namespace, is_traced
from initium._kernels.triangular import Triangle


class Tile(NamedTuple):
    rows: slice
    columns: slice
    values: Array  # [real], or [real, imaginary]


def block_size(rows: int) -> int:
    """How many reflectors are applied at once: enough for fast products, but few blocks in all."""
    power = 1 << (rows - 1).bit_length()
    return min(power, max(64, min(power // 4, 256), power // 8))


def tiles(
    xp: Namespace,
    noise: reflectors.Noise,
    rows: int,
    columns: int,
    *,
    gain: float,
    unitary: bool,
    precise: bool,
    width: int,
    product: Callable[[Array, Array], Array],
) -> Iterator[Tile]:
    """The tiles of a matrix of `rows` ≤ `columns`, times `gain`, in float64.

    `precise` refines the orthogonality from 1e-7 to that of float64. `width` bounds the columns of
    a tile past the leading square, and `product(a, b)` is aᵀ b in any memory order. Neither
    changes a value.
    """
    reals = 2 if unitary else 1  # a complex reflector is two real ones, on twice the dimensions
    n, m, size = rows * reals, columns * reals, block_size(rows * reals)
    starts = range(0, n, size)
    drawn = [
        reflectors.block(xp, noise, start // reals, min(start + size, n) // reals, columns, unitary)
        for start in starts
    ]
    blocks, phases = [block for block, _ in drawn], [phase for _, phase in drawn]
    del drawn
    panels = _solve(xp, blocks, size, precise, reals)

    edges = [*starts, *range(n, m, max(width // reals, 1) * reals), m]
    for left, right in itertools.pairwise(edges):
        alive = zip(starts[: math.ceil(right / size)], blocks, strict=False)
        strip = concat(xp, [u[..., left - start : right - start] for start, u in alive], -2)
        for start, terms, phase in zip(starts, panels, phases, strict=True):
            depth = min(strip.shape[-2], terms[0].shape[-2])
            values, *finer = (product(w[:, :depth, :], strip[:, :depth, :]) for w in terms)
            for correction in finer:
                values += snap(xp, correction, 50)
            if start == left:
                values = add_at_start(xp, values, -eye(xp, right - left, values)[::reals, :])
            place = slice(start // reals, start // reals + values.shape[-2])
            values = [_scaled(xp, x, gain) for x in reflectors.turn(xp, values, phase)]
            yield Tile(place, slice(left // reals, right // reals), values)


def _solve(
    xp: Namespace, blocks: list[Array], size: int, precise: bool, reals: int
) -> list[list[Array]]:
    """For each block's columns of W, the rows down to the diagonal: [W] or [W, its correction]."""
    triangle = Triangle(xp, blocks, size, precise)
    panels = []
    for j in reversed(range(len(blocks))):
        last = blocks[j].shape[-2]
        right_side = [
            u[..., (j - i) * size : (j - i) * size + last : reals]
            for i, u in enumerate(blocks[: j + 1])
        ]
        panels.append(triangle.solve_and_shrink(right_side))
    return panels[::-1]


def _scaled(xp: Namespace, x: Array, gain: float) -> Array:
    if gain != 1:
        x *= gain
    if is_traced(xp):  # the sign of a zero depends on the order of a sum, and XLA drops `+ 0.0`
        return xp.where(xp.equal(x, 0.0), 0.0, x)
    x += 0.0
    return x
