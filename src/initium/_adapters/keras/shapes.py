"""What Keras and TensorFlow say about a weight's axes, as a layout and a region."""

from collections.abc import Sequence
from typing import Any

from initium._adapters.keras import backends
from initium._spec import arguments

Shape = tuple[int, ...]
Axes = Sequence[int] | None


def is_symbolic(shape: Any) -> bool:
    """Whether a size is known only when a compiled function runs."""
    sizes = shape if isinstance(shape, tuple | list) else [shape]
    return any(type(size) is not int and backends.current().is_symbolic(size) for size in sizes)


def keras_layout(shape: Shape) -> str:
    """How Keras reads a shape when it knows nothing else."""
    return ("", "out", "... in out")[min(len(shape), 2)]


def einsum_layout(shape: Shape, input_axes: Sequence[int], output_axes: Sequence[int]) -> str:
    """An axis that is in neither list adds to neither fan, as a batch axis does."""
    roles = ["batch"] * len(shape)
    for role, argument, axes in (
        ("in", "input_axes", input_axes),
        ("out", "output_axes", output_axes),
    ):
        for axis in axes:
            if not -len(shape) <= axis < len(shape):
                raise IndexError(f"{argument}={axes} names an axis that shape {shape} lacks.")
            roles[axis] = role
    return " ".join(roles)


def partition(shape: Shape, size: Any, offset: Any) -> tuple[slice, ...] | None:
    """The region for TensorFlow's `partition_shape` and `partition_offset`."""
    if size is None:
        if offset is not None:
            raise ValueError(f"partition_offset={offset} needs a partition_shape.")
        return None
    sizes = arguments.integers("partition_shape", size, least=0)
    offset = (0,) * len(shape) if offset is None else offset
    starts = arguments.integers("partition_offset", offset, least=0)
    region = tuple(slice(at, at + length) for at, length in zip(starts, sizes, strict=False))
    fits = all(part.stop <= whole for part, whole in zip(region, shape, strict=False))
    if not (fits and len(shape) == len(sizes) == len(starts)):
        raise ValueError(
            f"partition_shape={sizes} at partition_offset={starts} does not lie within the whole "
            f"weight's shape {shape}."
        )
    return region
