"""Initializers that depend on an element's place in the weight."""

import math
from collections.abc import Sequence

from initium._spec import arguments
from initium._spec.distributions import Band, Diagonal, Distribution, Orthogonal, Sparse
from initium._spec.geometry import Weight
from initium._spec.initializer import Initializer, register

MAX_OUTPUTS = 2**30  # these schemes compare and subtract positions as signed 32-bit integers


class _Structured(Initializer):
    @property
    def needs_layout(self) -> bool:
        return True

    def _require(self, weight: Weight, met: bool, need: str) -> None:
        if not met:
            raise ValueError(f'{self.scheme} needs {need}; got layout "{" ".join(weight.roles)}".')
        if weight.outputs * weight.taps > MAX_OUTPUTS:
            raise ValueError(f"{self.scheme} serves a fan-out of at most 2**30.")

    def _require_matrix(self, weight: Weight) -> None:
        met = weight.fan_in is not None and weight.fan_out is not None
        self._require(weight, met, 'a matrix or a kernel, with "out" and "in" axes')


class _Orthogonal(_Structured):
    def distribution(self, weight: Weight) -> Distribution:
        self._require_matrix(weight)
        delta = self.scheme == "delta_orthogonal"
        if delta:
            self._require(weight, bool(weight.kernel), "kernel axes (for a matrix use orthogonal)")
        return Orthogonal(self._options["gain"], delta)


class _Identity(_Structured):
    random = False

    def distribution(self, weight: Weight) -> Distribution:
        self._require_matrix(weight)
        return Diagonal(self._options["gain"])


class _Sparse(_Structured):
    def distribution(self, weight: Weight) -> Distribution:
        met = not weight.kernel and {"out", "in"} <= set(weight.roles)
        self._require(weight, met, 'a matrix, with "out" and "in" axes and no kernel axes')
        return Sparse(self._options["std"], math.ceil(self._options["sparsity"] * weight.outputs))


class _UnitForgetGate(_Structured):
    random = False

    @property
    def needs_layout(self) -> bool:
        return False

    def distribution(self, weight: Weight) -> Distribution:
        met = "out" in weight.roles and weight.inputs == weight.taps == 1
        self._require(weight, met, 'a bias, with only "out" and "batch" axes')
        gates = self._options["gates"]
        if weight.label is not None:
            if weight.label not in gates:
                raise ValueError(f'The block "{weight.label}" is none of the gates "{gates}".')
            return Band(1.0, range(weight.outputs if weight.label == "f" else 0))
        units, extra = divmod(weight.fused_outputs, len(gates))
        if extra:
            raise ValueError(
                f'gates="{gates}" needs a multiple of {len(gates)} values, '
                f"but the shape has {weight.fused_outputs}."
            )
        start = gates.index("f") * units - weight.span.start
        return Band(1.0, range(max(start, 0), max(min(start + units, weight.outputs), 0)))


@register
def orthogonal(*, gain: float = 1.0) -> Initializer:
    """`gain` times a uniformly random matrix with orthonormal rows or columns, whichever are fewer.

    A kernel counts as a matrix of outputs × (inputs · taps). Each group, block and batch slice is a
    matrix of its own; complex dtypes give unitary ones. Saxe et al. (2014).

    >>> from initium import sample
    >>> w = sample(orthogonal(), (2, 5), layout="out in", seed=0, name="w")
    >>> abs(w @ w.T).round(5).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return _Orthogonal("orthogonal", gain=arguments.number("gain", gain))


@register
def delta_orthogonal(*, gain: float = 1.0) -> Initializer:
    """An orthogonal matrix at a kernel's centre tap, (k - 1) // 2, and zeros elsewhere.

    Xiao et al. (2018).
    """
    return _Orthogonal("delta_orthogonal", gain=arguments.number("gain", gain))


@register
def identity(*, gain: float = 1.0) -> Initializer:
    """`gain` from input i to output i of each group; on a kernel, at the tap (k - 1) // 2.

    >>> from initium import sample
    >>> sample(identity(), (2, 3), layout="out in").tolist()
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    return _Identity("identity", gain=arguments.number("gain", gain))


@register
def sparse(*, sparsity: float, std: float = 0.01) -> Initializer:
    """Normal values, with exactly ⌈sparsity · outputs⌉ zeros for each input. Martens (2010).

    >>> from initium import sample
    >>> w = sample(sparse(sparsity=0.3), (10, 3), layout="out in", seed=0, name="w")
    >>> (w == 0).sum(axis=0).tolist()
    [3, 3, 3]
    """
    sparsity = arguments.number("sparsity", sparsity)
    if not 0 <= sparsity <= 1:
        raise ValueError(f"sparsity must be from 0 to 1, got {sparsity!r}.")
    return _Sparse("sparse", sparsity=sparsity, std=arguments.non_negative("std", std))


@register
def unit_forget_gate(*, gates: str | Sequence[str] = "ifgo") -> Initializer:
    """An LSTM bias: ones on the forget gate and zeros elsewhere. Jozefowicz et al. (2015).

    `gates` has a letter for each gate in stored order, with "f" for the forget gate. Where the
    layout labels its blocks, the block "f" is the forget gate.

    >>> from initium import sample
    >>> sample(unit_forget_gate(), (8,)).tolist()
    [0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0]
    """
    letters = arguments.labels(gates) if isinstance(gates, str) else gates
    valid = isinstance(letters, list | tuple) and all(
        isinstance(letter, str) and len(letter) == 1 for letter in letters
    )
    order = "".join(letters).lower() if valid else ""
    if "f" not in order or len(set(order)) < len(order):
        raise ValueError(
            f'gates must be distinct letters with an "f", as in "ifgo"; got {gates!r}.'
        )
    return _UnitForgetGate("unit_forget_gate", gates=order)
