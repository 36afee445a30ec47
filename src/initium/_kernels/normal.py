"""The inverse of the normal distribution function, without logarithm, root or division.

For tail masses p and r = 1 - p, the quantile is (p - r) times a smooth function of log₂(p·r), the
form of Giles (2010). `tools/fit_normal.py` fitted the polynomials; they are part of the stream.
"""

from functools import partial

from initium._kernels.ops import Array, Namespace, frexp, polynomial, rounded, where_rarely

# fmt: off
_LOG2 = (1.4359618, -6.665051, 13.049251, -14.203225, 10.183444, -3.8003678)
_CENTRE = (-3.1718184e-08, -1.5539308e-07, 3.47735e-06, 5.3587144e-05,
           0.00023750661, -0.0045332047, -0.23116249, 2.45332)
# Each tail serves s below its threshold, and is a polynomial in s + its shift.
_TAILS = (
    (-4.5, 16.0, (5.8551965e-12, -8.095775e-10, -3.489007e-08, -1.0055629e-06,
                  -3.4795314e-05, -0.0015213403, -0.12961583, 5.1665773)),
    (-27.0, 52.0, (-1.00183906e-13, -6.7732465e-12, -3.86561e-10, -3.2503713e-08,
                   -3.0450808e-06, -0.00034742203, -0.07870291, 8.694964)),
)
# fmt: on
_OFFSET = 7  # s = log₂(p·r) + 7


def quantile(xp: Namespace, below: Array, above: Array, tails: int) -> Array:
    """The point with these float32 masses on either side, to within 1e-5."""
    mantissa, exponent = frexp(xp, below * above)
    fraction = rounded(xp, polynomial(xp, mantissa, _LOG2))
    s = fraction + xp.astype(exponent + _OFFSET, xp.float32)

    def tail(shift: float, coefficients: tuple[float, ...]) -> Array:
        return polynomial(xp, s + shift, coefficients)

    ratio = polynomial(xp, s, _CENTRE)
    for threshold, shift, coefficients in _TAILS[:tails]:
        ratio = where_rarely(xp, s < threshold, partial(tail, shift, coefficients), ratio)
    return rounded(xp, (below - above) * ratio)


def tails_reached(least_mass: float) -> int:
    """How many tails `quantile` needs when no mass is below `least_mass`."""
    return sum(least_mass < 2.0 ** (threshold - _OFFSET + 0.5) for threshold, _, _ in _TAILS)
