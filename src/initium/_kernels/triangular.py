"""Exact back substitution with S, the upper triangle of U Uᵀ with its diagonal halved."""

from initium._kernels.grids import snap
from initium._kernels.ops import Array, Namespace
from initium._kernels.reflectors import eye

# The sum of two operands' bits is at most 50, so sums of products are exact up to 8.
_S_BITS, _W_BITS, _T_BITS = 26, 24, 25
_REFINEMENTS = 2


class Triangle:
    """S for the row blocks of U, each given without its leading zeros."""

    def __init__(self, xp: Namespace, blocks: list[Array], size: int, precise: bool) -> None:
        self.xp, self.size, self.precise = xp, size, precise
        self.coarse: list[Array] = []  # each block row of S, from the diagonal rightwards
        self.fine: list[Array] = []  # what the grid drops from it
        squares = []
        for i, u in enumerate(blocks):
            square = xp.triu(u @ xp.matrix_transpose(u))
            square *= 1.0 - 0.5 * eye(xp, square.shape[-1], u)
            later = enumerate(blocks[i + 1 :], 1)
            row = [square, *(u[..., k * size :] @ xp.matrix_transpose(v) for k, v in later)]
            self.coarse.append(snap(xp, xp.concat(row, axis=-1), _S_BITS))
            if precise:
                self.fine.append(xp.concat(row, axis=-1) - self.coarse[-1])
            squares.append(_pad(xp, snap(xp, square, _T_BITS), size))
        inverses, batch = _invert(xp, xp.concat(squares, axis=0)), blocks[0].shape[0]
        self.inverses = [
            inverses[i * batch : (i + 1) * batch, : u.shape[-2], : u.shape[-2]]
            for i, u in enumerate(blocks)
        ]

    def solve(self, right_side: list[Array]) -> list[Array]:
        """W with S W = `right_side`, which is zero past the blocks given, as a sum of terms."""
        xp, terms = self.xp, [self._substitute(right_side)]
        if not self.precise:
            return terms
        residual, latest, magnified = right_side, terms[0], 1.0
        # A residual's entries are below 2⁻²², so this keeps the length of its columns near 1.
        factor = 2.0 ** (22 - (latest.shape[-2].bit_length() + 1) // 2)
        correction = 0.0
        for _ in range(_REFINEMENTS):
            residual = [(r - self._times(i, latest)) * factor for i, r in enumerate(residual)]
            latest, magnified = self._substitute(residual), magnified * factor
            correction = correction + latest * (1 / magnified)
        return [*terms, snap(xp, correction, 46)]

    def _substitute(self, right_side: list[Array]) -> Array:
        xp, solved = self.xp, None
        for i in reversed(range(len(right_side))):
            if solved is None:
                rest = right_side[i] * 1.0
            else:
                known = self.coarse[i][..., self.size : self.size + solved.shape[-2]] @ solved
                rest = right_side[i] - known
            w = snap(xp, self.inverses[i] @ snap(xp, rest, _T_BITS), _W_BITS)
            solved = w if solved is None else xp.concat([w, solved], axis=-2)
        return solved

    def _times(self, i: int, w: Array) -> Array:
        """Block row `i` of S W, to within 2⁻⁵⁰."""
        w = w[:, i * self.size :, :]
        coarse, fine = (s[i][..., : w.shape[-2]] @ w for s in (self.coarse, self.fine))
        return coarse + snap(self.xp, fine, 50)


def _invert(xp: Namespace, s: Array) -> Array:
    """The inverses of upper triangles whose size is a power of two, by halving."""
    batch, half = s.shape[0], s.shape[-1] // 2
    if half == 0:
        return snap(xp, 1.0 / s, _T_BITS)
    both = _invert(xp, xp.concat([s[:, :half, :half], s[:, half:, half:]], axis=0))
    first, second = both[:batch, ...], both[batch:, ...]
    corner = snap(xp, snap(xp, first @ s[:, :half, half:], _T_BITS) @ second, _T_BITS)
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
