"""Stacks of orthogonal matrices: the kernel's noise and tiles, on each route."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from _initium_backends.base import Resident
from initium._compile import launch
from initium._compile.tiling import Axis
from initium._kernels import orthogonal, reflectors
from initium._kernels.elementwise import Coordinates
from initium._kernels.ops import Array, Namespace, make_complex
from initium._kernels.threefry import Key
from initium._plans.lowering import Draw, bind, cells
from initium._spec.dtypes import DTYPES, DType
from initium._spec.runs import Vector

_STRIP = 2**19  # elements in a strip of reflectors on the host, so that it stays in cache
_BATCH = 2**16  # elements in the matrices that are computed together there
_DEVICE_STRIP = 2**26  # elements in a strip on a GPU, where an operation has a high fixed cost


class Stack(NamedTuple):
    matrices: int
    outputs: int
    columns: int
    period: int  # rows of the counter from one matrix to the next
    gain: float
    dtype: DType

    def on_host(self, target: Array, key: int, first_row: int, threads: int) -> None:
        """Fill a NumPy array of (matrices, outputs, columns), a few small matrices at a time."""
        count = max(_BATCH // (self.outputs * self.columns), 1)
        with np.errstate(under="ignore"):  # in the cast to a narrow dtype
            for at in range(0, self.matrices, count):
                some = target[at : at + count]
                stack = self._replace(matrices=len(some))
                stack._all_on_host(some, key, first_row + at * self.period, threads)

    def _all_on_host(self, target: Array, key: int, first_row: int, threads: int) -> None:
        def noise(draw: Draw, rows: range, columns: range) -> Array:
            values = np.empty((self.matrices, len(rows), len(columns)))
            start = first_row + rows.start, columns.start, rows.start
            job = _noise_job(draw, values.shape, values.strides, self.period, start)
            launch.run([job], values.ctypes.data, [key], threads)
            return values

        def product(a: Array, b: Array) -> Array:
            return (b.mT @ a).mT if wide.strides[1] < wide.strides[2] else a.mT @ b

        wide = target.mT if self.outputs > self.columns else target
        width = max(min(_STRIP // (self.matrices * wide.shape[1]), wide.shape[2] // 8), 512)
        for rows, columns, values in self._tiles(np, noise, width, product):
            wide[:, rows, columns] = values

    def launched(self, target: Array, key: int, first_row: int, within: Resident) -> None:
        """Fill a CUDA array of (matrices, outputs, columns), with no copy from the host."""
        from initium._compile import cuda

        backend, xp, stream = within.backend, within.backend.xp, within.stream

        def noise(draw: Draw, rows: range, columns: range) -> Array:
            shape = self.matrices, len(rows), len(columns)
            values = backend.empty(shape, "float64", target.device)
            memory = backend.memory_of(values)
            assert memory is not None
            start = first_row + rows.start, columns.start, rows.start
            box = cuda.Box(*draw, _noise_axes(shape, memory.strides, self.period), start)
            place = cuda.placement(memory.address, stream)
            cuda.run(cuda.launches([box], DTYPES["float64"], *place), memory.address, [key], stream)
            return values

        wide = xp.matrix_transpose(target) if self.outputs > self.columns else target
        width = max(_DEVICE_STRIP // (self.matrices * wide.shape[1]), 512)
        for tile in self._tiles(xp, noise, width, lambda a, b: xp.matrix_transpose(a) @ b):
            wide[:, tile.rows, tile.columns] = tile.values

    def on_device(self, xp: Namespace, device: Any, keys: Key, first_rows: dict[int, int]) -> Array:
        """An array of (parts × matrices, outputs, columns), for parts with these first rows."""
        owners = np.repeat(np.array(list(first_rows), np.int32), self.matrices)
        owners = xp.asarray(owners, device=device)
        key = [xp.reshape(xp.take(word, owners, axis=0), (-1, 1, 1)) for word in keys]
        firsts = np.add.outer(list(first_rows.values()), np.arange(self.matrices) * self.period)
        first = xp.asarray(firsts.astype(np.int32).reshape(-1, 1, 1), device=device)

        def noise(draw: Draw, rows: range, columns: range) -> Array:
            out = xp.arange(rows.start, rows.stop, dtype=xp.int32, device=device)[:, None]
            column = xp.arange(columns.start, columns.stop, dtype=xp.int32, device=device)
            values = [xp.asarray(np.asarray(value), device=device) for value in draw.values]
            return draw.kernel(xp, key, Coordinates(first + out, column, out), values)

        strips: dict[int, list[Array]] = {}
        for tile in self._tiles(xp, noise, 2**31, lambda a, b: xp.matrix_transpose(a) @ b):
            strips.setdefault(tile.columns.start, []).append(tile.values)
        wide = xp.concat([xp.concat(strip, axis=1) for strip in strips.values()], axis=2)
        return xp.matrix_transpose(wide) if self.outputs > self.columns else wide

    def _tiles(
        self,
        xp: Namespace,
        noise: Callable[[Draw, range, range], Array],
        width: int,
        product: Callable[[Array, Array], Array],
    ) -> Iterator[orthogonal.Tile]:
        """The tiles of the wide one of a matrix and its transpose, in the compute format."""

        def draw(stream: int, rows: range, columns: range, scale: float) -> Array:
            return noise(_noise_kernel(stream, scale), rows, columns)

        precise, unitary = self.dtype.compute is np.float64, self.dtype.kind == "complex"
        tiles = orthogonal.tiles(
            xp,
            draw,
            *sorted((self.outputs, self.columns)),
            gain=self.gain,
            unitary=unitary,
            precise=precise,
            width=width,
            product=product,
        )
        for rows, columns, parts in tiles:
            parts = parts if precise else [xp.astype(part, xp.float32) for part in parts]
            yield orthogonal.Tile(rows, columns, make_complex(xp, *parts) if unitary else parts[0])


@functools.lru_cache(maxsize=256)
def _noise_kernel(stream: int, scale: float) -> Draw:
    return bind(reflectors.noise, stream, scale=np.float32(scale), **cells())


@functools.lru_cache(maxsize=256)
def _noise_job(
    draw: Draw, shape: Vector, strides: Vector, period: int, start: Vector
) -> launch.Job:
    return launch.job(*draw, DTYPES["float64"], _noise_axes(shape, strides, period), start)


def _noise_axes(shape: Vector, strides: Vector, period: int) -> tuple[Axis, ...]:
    return tuple(map(Axis, shape, strides, ((period, 0, 0), (1, 0, 1), (0, 1, 0))))
