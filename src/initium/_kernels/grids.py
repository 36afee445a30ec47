"""Float64 values on binary grids. `snap` and `add_at_start` consume `x`, to spare a copy."""

from initium._kernels.ops import Array, Namespace, device_of, is_traced, rounded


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


def concat(xp: Namespace, arrays: list[Array], axis: int) -> Array:
    """`xp.concat`, without the copy of a lone array."""
    return arrays[0] if len(arrays) == 1 else xp.concat(arrays, axis=axis)


def eye(xp: Namespace, size: int, like: Array) -> Array:
    """The float64 identity, on the device of `like`."""
    return xp.eye(size, dtype=xp.float64, device=device_of(xp, like))
