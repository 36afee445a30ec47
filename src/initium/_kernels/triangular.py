"""Exact back substitution with S, the upper triangle of U Uᵀ with its diagonal halved."""

import operator

from initium._kernels.grids import concat, eye, snap
from initium._kernels.ops import Array, Namespace, device_of

# The sum of two operands' bits is at most 50, so sums of products are exact up to 8.
_S_BITS, _W_BITS, _T_BITS = 26, 24, 25
_REFINEMENTS = 2


class Triangle:
    """S for the row blocks of U, each given without its leading zeros."""

    def __init__(self, xp: Namespace, blocks: list[Array], size: int, precise: bool) -> None:
        self.xp, self.size = xp, size
        self.inverses = _block_inverses(xp, blocks, size)
        self.right: list[Array] = []  # each block row of S, past its diagonal block
        self.split: list[tuple[Array, Array]] = []  # whole rows on the grid, and what it drops
        for i, u in enumerate(blocks):
            later = enumerate(blocks[i + 1 :], 1)
            row = [u[..., k * size :] @ xp.matrix_transpose(v) for k, v in later]
            self.right.append(snap(xp, xp.concat(row, axis=-1), _S_BITS) if row else None)
            if precise:
                exact = xp.concat([_diagonal_block(xp, u), *row], axis=-1)
                coarse = snap(xp, exact * 1.0, _S_BITS)
                self.split.append((coarse, exact - coarse))

    def solve_and_shrink(self, right_side: list[Array]) -> list[Array]:
        """W with S W = `right_side`, as a sum of terms. Then S loses its last block."""
        terms = [self._substitute(right_side)]
        if self.split:
            terms.append(self._correction(right_side, terms[0]))
        del self.inverses[-1]
        return terms

    def _correction(self, residual: list[Array], latest: Array) -> Array:
        # A residual's entries are below 2⁻²², so this keeps the length of its columns near 1.
        factor = 2.0 ** (22 - (latest.shape[-2].bit_length() + 1) // 2)
        correction = 0.0
        for step in range(1, _REFINEMENTS + 1):
            residual = [(r - self._times(i, latest)) * factor for i, r in enumerate(residual)]
            latest = self._substitute(residual)
            correction = correction + latest * factor**-step
        return snap(self.xp, correction, 46)

    def _substitute(self, right_side: list[Array]) -> Array:
        xp, solved = self.xp, None
        for i in reversed(range(len(right_side))):
            if solved is None:
                rest = right_side[i] * 1.0  # a copy, for `snap` to consume
            else:
                rest = right_side[i] - self.right[i][..., : solved.shape[-2]] @ solved
            w = snap(xp, self.inverses[i] @ snap(xp, rest, _T_BITS), _W_BITS)
            solved = w if solved is None else xp.concat([w, solved], axis=-2)
        return solved

    def _times(self, i: int, w: Array) -> Array:
        """Block row `i` of S W, to within 2⁻⁵⁰."""
        w = w[:, i * self.size :, :]
        coarse, fine = (s[..., : w.shape[-2]] @ w for s in self.split[i])
        return coarse + snap(self.xp, fine, 50)


def _diagonal_block(xp: Namespace, u: Array) -> Array:
    square = u @ xp.matrix_transpose(u)
    index = xp.arange(u.shape[-2], dtype=xp.float64, device=device_of(xp, u))
    square *= xp.sign(index - index[:, None]) + 1.0  # 2 above the diagonal, 0 below
    square *= 0.5
    return square


def _block_inverses(xp: Namespace, blocks: list[Array], size: int) -> list[Array]:
    """All at once, since the recursion costs the same for any number of them."""
    squares = (_pad(xp, snap(xp, _diagonal_block(xp, u), _T_BITS), size) for u in blocks)
    inverses, batch = _invert(xp, concat(xp, list(squares), 0)), blocks[0].shape[0]
    views = [
        inverses[i * batch : (i + 1) * batch, : u.shape[-2], : u.shape[-2]]
        for i, u in enumerate(blocks)
    ]
    return views if len(views) == 1 else [view * 1.0 for view in views]  # each can then be freed


def _invert(xp: Namespace, s: Array) -> Array:
    """The inverses of upper triangles whose size is a power of two, by halving."""
    batch, half = s.shape[0], s.shape[-1] // 2
    if half == 0:
        return snap(xp, 1.0 / s, _T_BITS)
    both = _invert(xp, xp.concat([s[:, :half, :half], s[:, half:, half:]], axis=0))
    first, second = both[:batch, ...], both[batch:, ...]
    times = operator.matmul if half > 1 else operator.mul  # the same, without a loop of BLAS calls
    corner = snap(xp, times(snap(xp, times(first, s[:, :half, half:]), _T_BITS), second), _T_BITS)
    left = xp.concat([first, s[:, half:, :half]], axis=1)  # the zeros of s serve here too
    return xp.concat([left, xp.concat([-corner, second], axis=1)], axis=2)


def _pad(xp: Namespace, s: Array, size: int) -> Array:
    """Extend a triangle with the identity."""
    batch, missing = s.shape[0], size - s.shape[-1]
    if missing == 0:
        return s
    identity = xp.broadcast_to(eye(xp, size, s), (batch, size, size))
    top = xp.concat([s, identity[:, :-missing, -missing:]], axis=2)
    return xp.concat([top, identity[:, -missing:, :]], axis=1)
