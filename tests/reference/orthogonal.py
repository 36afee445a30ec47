"""The page's "Orthogonal", on lists of rows. A complex row has its parts in alternate columns."""

import functools
import math
from operator import mul

from reference.draws import standard_normal
from reference.formats import f32
from reference.keys import substream, word


@functools.lru_cache(maxsize=64)
def orthonormal_rows(key, first_row, n, m, parts, refine):
    """`P` before the gain: `n` rows of `m` entries, each a tuple of its `parts` parts."""
    w = 1 << (parts * n - 1).bit_length()
    size = min(w, max(64, min(w // 4, 256), w // 8))
    keys = [substream(key, part) for part in range(parts)]

    U, phases = [], []
    for j in range(n):
        start = j - j % (size // parts)
        u = _noise(keys, first_row, j, m, start, min(start + size // parts, n))
        phases.append(_set_head(u, j, parts))
        U.append(u)
        if parts == 2:
            U.append([x for re, im in zip(u[::2], u[1::2], strict=True) for x in (-im, re)])
    S = [
        [0.0] * i + [_dot(u, u) / 2] + [_dot(u, later) for later in U[i + 1 :]]
        for i, u in enumerate(U)
    ]
    system, columns = _System(S, size), _transpose(U)

    P = []
    for j, phase in enumerate(phases):  # column j of Y gives row j of P
        y = columns[parts * j]
        x = system.solve(y)
        row = _apply(columns, x)
        if refine:
            depth = min((parts * j // size + 1) * size, len(U))
            extra = _apply(columns, system.correction(y, x, depth))
            row = [a + _grid(b, 50) for a, b in zip(row, extra, strict=True)]
        row[parts * j] -= 1
        P.append([_turn(row[t : t + parts], phase) for t in range(0, parts * m, parts)])
    return P


def _noise(keys, first_row, j, m, start, stop):
    scale = f32(1 / math.sqrt((m - start) * len(keys)))
    normals = [standard_normal(word(key, (first_row + j, t))) for t in range(j, m) for key in keys]
    u = [0.0] * (j * len(keys)) + [_grid(f32(x * scale), 23) for x in normals]
    if m - stop >= max(2 * (stop - start), 64):
        return u
    factor = 1 / math.sqrt(_dot(u, u) + 2**-46)
    return [_grid(x * factor, 23) for x in u]


def _set_head(u, j, parts):
    """Replace entry `j` of the row, and return the row's phase."""
    z = u[parts * j : parts * (j + 1)]
    head = _grid(math.sqrt(_dot(z, z)) + math.sqrt(_dot(u, u)), 23) + 2**-23
    u[parts * j : parts * (j + 1)] = [head, 0.0][:parts]
    if parts == 1:
        return (-1.0 if z[0] < 0 else 1.0,)
    a, b = z[0] + 2**-24, z[1]
    return (a * a - b * b) / (a * a + b * b), 2 * a * b / (a * a + b * b)


def _turn(entry, phase):
    if len(entry) == 1:
        return (entry[0] * phase[0],)
    (re, im), (c, d) = entry, phase
    return re * c - im * d, re * d + im * c


class _System:
    """Steps 5 to 7, for one column at a time."""

    def __init__(self, S, size):
        self.size = size
        self.coarse = _on_grid(S, 26)
        self.fine = [[s - _grid(s, 26) for s in row] for row in S]
        self.inverses = {}
        for start in range(0, len(S), size):
            span = range(start, start + size)
            block = [[S[i][k] if max(i, k) < len(S) else i == k for k in span] for i in span]
            self.inverses[start] = _invert(_on_grid(block, 25))

    def solve(self, y):
        x = []  # the entries after the present block
        for start, inverse in reversed(self.inverses.items()):
            stop = min(start + self.size, len(y))
            rest = [_grid(y[i] - _dot(self.coarse[i][stop:], x), 25) for i in range(start, stop)]
            x = [_grid(entry, 24) for entry in _apply(inverse[: len(rest)], rest)] + x
        return x

    def correction(self, y, x, depth):
        factor, steps = 2.0 ** (22 - (depth.bit_length() + 1) // 2), []
        for _ in range(2):
            terms = zip(y, _apply(self.coarse, x), _apply(self.fine, x), strict=True)
            y = [(entry - (coarse + _grid(fine, 50))) * factor for entry, coarse, fine in terms]
            steps.append(x := self.solve(y))
        return [_grid(a / factor + b / factor**2, 46) for a, b in zip(*steps, strict=True)]


def _invert(S):
    if len(S) == 1:
        return [[_grid(1 / S[0][0], 25)]]
    half = len(S) // 2
    first = _invert([row[:half] for row in S[:half]])
    second = _invert([row[half:] for row in S[half:]])
    corner = _on_grid(_product(first, [row[half:] for row in S[:half]]), 25)
    corner = _on_grid(_product(corner, second), 25)
    top = [left + [-x for x in right] for left, right in zip(first, corner, strict=True)]
    return top + [[0.0] * half + row for row in second]


def _grid(x, k):
    return round(x * 2**k) / 2**k


def _on_grid(matrix, k):
    return [[_grid(x, k) for x in row] for row in matrix]


def _dot(a, b):
    return math.fsum(map(mul, a, b))


def _apply(matrix, vector):
    return [_dot(row, vector) for row in matrix]


def _product(a, b):
    columns = _transpose(b)
    return [_apply(columns, row) for row in a]


def _transpose(matrix):
    return list(zip(*matrix, strict=True))
