"""`sample` and `fill`: check the arguments, then hand a plan and its keys to a route."""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import _initium_backends as backends
from initium import _plans, _routes, _seeds, _shards
from initium._spec import arguments, dtypes, keys
from initium._spec import region as regions
from initium._spec.initializer import Initializer, check_initializer
from initium._spec.layout import LayoutLike, as_layout

T = TypeVar("T")


@backends.as_written
def sample(
    init: Initializer,
    shape: int | Sequence[int],
    *,
    layout: LayoutLike | None = None,
    seed: Any = None,
    name: str | None = None,
    region: Any = None,
    backend: Any = "numpy",
    dtype: Any = "float32",
    device: Any = None,
) -> Any:
    """A new array of initial values, made on its device and in its dtype.

    Args:
        init: The initializer, such as `he_normal()`.
        shape: The stored shape of the whole weight.
        layout: What each axis is, as in `"out in"`, or a `Layout`. It is required where the
            distribution depends on it, and for a named draw of two or more axes.
        seed: An integer, which needs a `name`; or a NumPy, PyTorch or TensorFlow generator, or a
            JAX key. Without one the key follows `torch.manual_seed` or `tf.random.set_seed`, and
            elsewhere comes from the operating system.
        name: The weight's logical name, such as `"fc.weight"`. Each `"{batch}"` in it stands for
            the index on a batch axis, and `"{block}"` for a block's label.
        region: Slices or integers, as in an index. Only this part is computed and returned.
        backend: `"numpy"`, `"torch"`, `"jax"`, `"tensorflow"`, or any Array API namespace.
        dtype: A name, or the dtype object of any framework.
        device: A device or its name; in JAX also a sharding. None is the framework's default.

    >>> from initium import he_normal
    >>> w = sample(he_normal(), (256, 128), layout="out in", seed=0, name="fc.weight")
    >>> k = sample(he_normal(), (128, 256), layout="in out", seed=0, name="fc.weight")
    >>> bool((w == k.T).all())
    True
    """
    engine, shape = backends.find(backend), arguments.shape(shape)
    box = None if region is None else regions.parse(region, shape)
    plan = prepare(init, shape, layout, name, box, "float32" if dtype is None else dtype)
    engine.dtype(plan.dtype.name)
    device = engine.device(device)
    drawn = _keys(plan, seed, name, engine)
    if device is not None and isinstance(engine, backends.Spreading):
        return _shards.create(plan, _planner(plan, name), drawn, seed, engine, device)
    return _routes.create(plan, drawn, engine, device)


@backends.as_written
def fill(
    array: T,
    init: Initializer,
    *,
    layout: LayoutLike | None = None,
    seed: Any = None,
    name: str | None = None,
    region: Any = None,
    shape: int | Sequence[int] | None = None,
) -> T:
    """Overwrite an array, a tensor, or a variable of TensorFlow, Keras or NNX, and return it.

    `layout`, `seed` and `name` are as for `sample`. With `region` alone, only that part of `array`
    is written. With `shape` too, `array` is a shard: it holds `region` of a weight of that shape.

    A PyTorch `DTensor` counts as the whole array, and each rank writes only what it holds. Unless
    `seed` is an integer, all ranks of its mesh must make the call, and take the first one's key.

    >>> import numpy as np
    >>> from initium import ones
    >>> fill(np.zeros(4), ones(), region=slice(1, 3)).tolist()
    [0.0, 1.0, 1.0, 0.0]
    """
    engine, target = backends.inspect(array)
    whole = target.shape if shape is None else arguments.shape(shape)
    box = None if region is None else regions.parse(region, whole)
    plan = prepare(init, whole, layout, name, box, target.dtype)
    if shape is not None and plan.shape != target.shape:
        raise ValueError(
            f"array has shape {target.shape}, but the region of shape {whole} has {plan.shape}."
        )
    place = box if shape is None else None
    if isinstance(target, backends.Sharded):
        drawn = _shards.agreed(plan, _keys(plan, seed, name, engine), seed, target.agree)
        _shards.write(plan, _planner(plan, name), drawn, engine, array, target, place)
        return array
    if target.memory is not None and plan.size:
        target.memory.check_disjoint(target.shape, plan.dtype.itemsize)
    drawn = _keys(plan, seed, name, engine)
    if target.assign and target.device is not None and isinstance(engine, backends.Spreading):
        _shards.assign(plan, _planner(plan, name), drawn, seed, engine, target, place)
    else:
        _routes.write(plan, drawn, engine, array, target, place)
    return array


def prepare(
    init: Initializer,
    shape: tuple[int, ...],
    layout: LayoutLike | None,
    name: str | None,
    region: regions.Region | None,
    dtype: Any,
) -> _plans.Plan:
    """Check everything about a draw but its seed and its place."""
    named_axes = None if name is None else keys.check_name(name).count(keys.BATCH)
    cached = check_initializer(init).cacheable
    return (_plans.plan if cached else _plans.plan.__wrapped__)(
        init, shape, as_layout(layout), region, dtypes.resolve(dtype), named_axes
    )


def _planner(plan: _plans.Plan, name: str | None) -> _shards.Planner:
    """As `plan.within`, but through the cache of plans."""
    layout, shape = plan.geometry.layout, plan.geometry.shape
    return functools.partial(prepare, plan.init, shape, layout, name, dtype=plan.dtype.name)


def _keys(plan: _plans.Plan, seed: Any, name: str | None, engine: backends.Backend) -> _seeds.Keys:
    if not plan.init.random:  # leaves every generator where it was
        return _seeds.Keys([0] * len(plan.geometry.parts))
    return _seeds.derive(seed, name, plan.geometry.parts, engine)
