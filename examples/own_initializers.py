"""Two initializers of your own: log-uniform, and SIREN (Sitzmann et al., 2020)."""

import math

import initium


@initium.initializer
def log_uniform(xp, draw, *, low, high):
    return xp.exp(draw.uniform(math.log(low), math.log(high)))


@initium.initializer
def siren(xp, draw, fans, *, omega=30.0, first=False):
    bound = 1 / fans.fan_in if first else math.sqrt(6 / fans.fan_in) / omega
    return draw.uniform(-bound, bound)


steps = initium.sample(log_uniform(low=1e-3, high=0.1), 4, seed=0, name="dt")
print("time steps:", steps)

weight = initium.sample(siren(), (256, 256), layout="out in", seed=0, name="hidden.weight")
print(f"SIREN weights lie within ±{abs(weight).max():.5f}")
