"""Fit the polynomials of `initium._kernels.normal`, and print them.

The printed coefficients are part of the stream: refitting them changes every normal value.
"""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev
from scipy.stats import norm


def minimax(x, y, weight, degree):
    """Lawson's iteration for the polynomial p that minimizes max |weight * (p(x) - y)|."""
    domain = x.min(), x.max()
    basis = chebyshev.chebvander(np.interp(x, domain, (-1, 1)), degree) * weight[:, None]
    share = np.ones_like(x)
    for _ in range(500):
        root = np.sqrt(share)
        fit = np.linalg.lstsq(basis * root[:, None], y * weight * root)[0]
        error = np.abs(basis @ fit - y * weight)
        share = share * error / (share * error).sum()
    coefficients = Chebyshev(fit, domain).convert(kind=Polynomial).coef[::-1]
    print(f"({', '.join(str(np.float32(c)) for c in coefficients)})  # error {error.max():.1e}")


mantissa = np.linspace(0.5, 1, 4000)
minimax(mantissa, np.log2(mantissa), np.ones_like(mantissa), 5)
for low, high, centre in [(-11.5, -2.000001, -7), (-34, -11.5, -23), (-84, -34, -59)]:
    t = np.linspace(low, high, 4000)
    gap = np.sqrt(1 - 4 * 2**t)  # p - r, where p * r = 2**t
    minimax(t - centre, norm.isf(2 * 2**t / (1 + gap)) / gap, np.maximum(gap, 0.5), 7)
