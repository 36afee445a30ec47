"""From a random word to a value: the uniform, the normal and the shuffle of `sparse`."""

import functools
import math
from typing import NamedTuple

import mpmath

from reference.formats import f32
from reference.keys import WORD

POLYNOMIALS = {
    "LOG": "1.4359618 -6.665051 13.049251 -14.203225 10.183444 -3.8003678",
    "CENTRE": """-3.1718184e-08 -1.5539308e-07 3.47735e-06 5.3587144e-05
        0.00023750661 -0.0045332047 -0.23116249 2.45332""",
    "TAIL": """5.8551965e-12 -8.095775e-10 -3.489007e-08 -1.0055629e-06
        -3.4795314e-05 -0.0015213403 -0.12961583 5.1665773""",
    "FAR": """-1.00183906e-13 -6.7732465e-12 -3.86561e-10 -3.2503713e-08
        -3.0450808e-06 -0.00034742203 -0.07870291 8.694964""",
}
LOG, CENTRE, TAIL, FAR = ([f32(float(c)) for c in text.split()] for text in POLYNOMIALS.values())


class Uniform(NamedTuple):
    low: float
    high: float
    closed: bool = False

    def value(self, word, form):
        signed = word - WORD if word >= WORD // 2 else word
        scale, mean = (self.high / 2 - self.low / 2) / 2**24, self.low / 2 + self.high / 2
        hi = form.at_or_below(self.high) if self.closed else form.below(self.high)
        return _place(signed >> 7 | 1, scale, mean, form.at_or_above(self.low), hi, form)


class Normal(NamedTuple):
    std: float
    mean: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def cut(cls, std, mean, cuts, corrected):
        if corrected:
            std /= _correction(*cuts)
        return cls(std, mean, mean + cuts[0] * std, mean + cuts[1] * std)

    def value(self, word, form):
        std, mean, low, high = self
        if std == 0:
            return constant(mean, form)
        a, b = (low - mean) / std, (high - mean) / std
        if _flat(a, b):
            return Uniform(low, high, closed=True).value(word, form)
        x = standard_normal(word, a, b)
        return _place(x, std, mean, form.at_or_above(low), form.at_or_below(high), form)


def constant(value, form):
    return form.round(form.compute(value))


def standard_normal(word, a=-math.inf, b=math.inf):
    below, above, mass = _masses(a, b)
    cell, n = mass / 2**31, word >> 1
    p = f32(f32(f32(n) * f32(cell)) + f32(below + cell / 2))
    r = f32(f32(f32(2**31 - 1 - n) * f32(cell)) + f32(above + cell / 2))
    m, e = math.frexp(f32(p * r))
    s = f32(_polynomial(LOG, m) + (e + 7))
    coefficients, shift = (FAR, 52) if s < -27 else (TAIL, 16) if s < -4.5 else (CENTRE, 0)
    return f32(f32(p - r) * _polynomial(coefficients, f32(s + shift)))


def shuffle(position, count, state, step):
    for _ in range(16):
        state = (state * 0x915F77F5 + (step | 1)) % WORD
        pivot = min(int(f32((state >> 8) * f32(f32(count) * 2**-24))), count - 1)
        partner = (pivot - position) % count
        coin = (max(position, partner) ^ state) * 0x85EBCA6B % WORD
        coin = (coin ^ coin >> 16) * 0xC2B2AE35 % WORD
        if coin >> 31:
            position = partner
    return position


def _place(x, scale, mean, lo, hi, form):
    compute = form.compute
    return form.round(min(max(compute(compute(x * compute(scale)) + compute(mean)), lo), hi))


def _polynomial(coefficients, t):
    pairs = zip(coefficients[::2], coefficients[1::2], strict=True)
    v, *lines = (f32(f32(t * slope) + offset) for slope, offset in pairs)
    for line in lines:
        v = f32(f32(v * f32(t * t)) + line)
    return v


def _flat(a, b):
    return (b - a) * (b - a) * max(-a, b) <= 4e-5


def _cuts(a, b):
    return mpmath.mpf(a if a >= -13 else "-inf"), mpmath.mpf(b if b <= 13 else "inf")


@functools.cache
@mpmath.workdps(100)
def _masses(a, b):
    below, not_above = map(mpmath.ncdf, _cuts(a, b))
    return float(below), float(1 - not_above), float(not_above - below)


@functools.cache
@mpmath.workdps(100)
def _correction(a, b):
    """The standard deviation of the unit normal restricted to (a, b)."""
    if _flat(a, b):
        return (b - a) / math.sqrt(12)
    a, b = _cuts(a, b)
    mass = mpmath.ncdf(b) - mpmath.ncdf(a)
    mean = (mpmath.npdf(a) - mpmath.npdf(b)) / mass
    left, right = (x * mpmath.npdf(x) if mpmath.isfinite(x) else 0 for x in (a, b))
    return float(mpmath.sqrt(1 + (left - right) / mass - mean**2))
