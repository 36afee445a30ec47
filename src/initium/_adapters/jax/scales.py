"""JAX takes a tracer or an array wherever it takes a number. The core needs the number."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from initium._spec import arguments, basic


class Scale(NamedTuple):
    """An argument, as a number for the core times a factor for JAX to apply afterwards."""

    number: float
    factor: Any
    shown: Any  # equal text means an equal argument


def split(argument: str, value: Any) -> Scale:
    if is_number(value):
        number = arguments.number(argument, value)
        return Scale(number, None, number)
    if is_traced(value):
        return Scale(1.0, value, _Text(f"<traced {id(value):#x}>"))
    array = np.array(value)
    if not np.can_cast(array.dtype, np.complex128) or not np.isfinite(array).all():
        raise TypeError(f"{argument} must be a finite number or array, got {value!r}.")
    return Scale(1.0, array, shown(basic.constant(array)))


def is_number(value: Any) -> bool:
    """Whether the value is known, single and not complex."""
    if isinstance(value, int | float):
        return True
    return not is_traced(value) and np.ndim(value) == 0 and not np.iscomplexobj(value)


def is_traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def shown(constant: Any) -> Any:
    """The value of a core constant as it prints there: in full, or by its digest."""
    return _Text(repr(constant).removeprefix("constant(").removesuffix(")"))


@dataclass(frozen=True, repr=False)
class _Text:
    text: str

    def __repr__(self) -> str:
        return self.text
