"""Float64 values on binary grids. These functions consume their argument, to spare a copy."""

from initium._kernels.ops import Array, Namespace, is_traced, rounded


def snap(xp: Namespace, x: Array, bits: int) -> Array:
    """Round to the nearest multiple of 2⁻ᵇⁱᵗˢ, ties to even, by a sum that drops the rest."""
    shifter = 1.5 * 2.0 ** (52 - bits)
    if is_traced(xp):
        return rounded(xp, rounded(xp, rounded(xp, x) + shifter) - shifter)
    x += shifter
    x -= shifter
    return x


def add_at_start(xp: Namespace, x: Array, addend: Array) -> Array:
    """Add to the first columns of `x`."""
    count = addend.shape[-1]
    if is_traced(xp):
        return xp.concat([x[..., :count] + addend, x[..., count:]], axis=-1)
    x[..., :count] += addend
    return x
