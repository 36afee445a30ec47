"""What each config draws. A scheme gives one part, real or imaginary, of one element."""

import math
from typing import NamedTuple

from reference import draws
from reference.draws import Normal, Uniform
from reference.formats import DOUBLE, Format
from reference.keys import named_key, substream, threefry, word
from reference.orthogonal import orthonormal_rows
from reference.positions import Place


class Element(NamedTuple):
    place: Place
    seed: int | tuple[int, int] | None
    form: Format
    part: int  # 1 for the imaginary part
    parts: int

    @property
    def key(self):
        return named_key(self.seed, self.place.name)

    @property
    def h(self):
        return math.sqrt(0.5) if self.parts == 2 else 1.0

    def draw(self, distribution):
        key = substream(self.key, self.part)
        return distribution.value(word(key, self.place.counter), self.form)

    def draw_halved(self, whole):
        """From a normal whose variance the two parts of a complex number share."""
        if self.parts == 1:
            return self.draw(whole)
        centre = 0.0 if self.part else whole.mean
        low, high = (centre + (bound - whole.mean) * self.h for bound in (whole.low, whole.high))
        return self.draw(Normal(whole.std * self.h, centre, low, high))


def constant(at, value):
    return draws.constant(0.0 if at.part else value, at.form)


def uniform(at, low, high):
    return at.draw(Uniform(low, high))


def normal(at, std, mean):
    return at.draw_halved(Normal(std, mean))


def truncated_normal(at, std, mean, cut=None, low=None, high=None, corrected=False):
    if cut is not None:
        return at.draw_halved(Normal.cut(std, mean, cut, corrected))
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    return at.draw(Normal(std * at.h, mean, low, high))


def variance_scaling(at, scale, mode, distribution, fan_in=None, fan_out=None):
    fan_in, fan_out = fan_in or at.place.fans[0], fan_out or at.place.fans[1]
    fan = {
        "fan_in": fan_in,
        "fan_out": fan_out,
        "fan_avg": (fan_in + fan_out) / 2,
        "fan_geo_avg": math.sqrt(fan_in * fan_out),
    }[mode]
    if distribution == "uniform":
        bound = math.sqrt(3 * scale / fan) * at.h
        return uniform(at, -bound, bound)
    if distribution == "normal":
        return normal(at, math.sqrt(scale / fan), 0.0)
    return truncated_normal(at, math.sqrt(scale / fan), 0.0, cut=(-2, 2), corrected=True)


def identity(at, gain):
    place = at.place
    return constant(at, gain if place.in_ == place.out and place.tap == place.centre else 0.0)


def unit_forget_gate(at, gates):
    out, outs = at.place.fused
    gate = at.place.label or gates[out * len(gates) // outs]
    return constant(at, float(gate == "f"))


def sparse(at, sparsity, std):
    place, form = at.place, at.form
    state, step = threefry(substream(at.key, 2), (place.first_row, place.column))
    zeros = math.ceil(sparsity * place.outs)
    if std == 0 or draws.shuffle(place.out, place.outs, state, step) < zeros:
        return 0.0
    x = draws.standard_normal(word(substream(at.key, at.part), place.counter))
    value = form.compute(x * form.compute(std * at.h))
    return form.round(max(abs(value), form.least_positive) * (-1 if value < 0 else 1))


def orthogonal(at, gain):
    return _matrix_entry(at, gain, at.place.column, at.place.ins * at.place.taps)


def delta_orthogonal(at, gain):
    if at.place.tap != at.place.centre:
        return 0.0
    return _matrix_entry(at, gain, at.place.in_, at.place.ins)


def _matrix_entry(at, gain, column, columns):
    row, rows = at.place.out, at.place.outs
    n, m = sorted((rows, columns))
    P = orthonormal_rows(at.key, at.place.first_row, n, m, at.parts, at.form is DOUBLE)
    entry = P[row][column] if rows <= columns else P[column][row]
    return draws.constant(entry[at.part] * gain + 0.0, at.form)
