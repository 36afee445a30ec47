"""A draw with everything decided but its key: checked once, cached, and run on either route."""

import functools

from initium._plans.base import Plan
from initium._plans.constant import ConstantPlan
from initium._plans.elementwise import ElementwisePlan
from initium._plans.formula import FormulaPlan
from initium._plans.mixed import MixedPlan
from initium._plans.orthogonal import OrthogonalPlan
from initium._plans.verbatim import VerbatimPlan
from initium._spec.describe import default_layout
from initium._spec.distributions import Constant, Formula, Orthogonal
from initium._spec.dtypes import DType
from initium._spec.geometry import Geometry
from initium._spec.initializer import Initializer
from initium._spec.layout import Layout
from initium._spec.mixed import Mixed, Verbatim
from initium._spec.region import Region

__all__ = ["Plan", "plan"]

_PLANS: dict[type, type[Plan]] = {
    Constant: ConstantPlan,
    Orthogonal: OrthogonalPlan,
    Formula: FormulaPlan,
}


@functools.lru_cache(maxsize=1024)
def plan(
    init: Initializer,
    shape: tuple[int, ...],
    layout: Layout | None,
    region: Region | None,
    dtype: DType,
    named_axes: int | None,
) -> Plan:
    """`named_axes` counts the batch axes that the name enumerates, and is None without a name."""
    layout = layout or default_layout(init, shape, named=named_axes is not None)
    geometry = Geometry(layout, shape, named_axes or 0)
    return _build(init, geometry, region or Region(tuple(map(range, shape))), dtype)


def _build(init: Initializer, geometry: Geometry, region: Region, dtype: DType) -> Plan:
    if isinstance(init, Mixed):
        return MixedPlan(init, geometry, region, dtype, _build)
    if isinstance(init, Verbatim):
        return VerbatimPlan(init, geometry, region, dtype)
    if init.random and dtype.kind == "integer":
        raise TypeError(f"{init} draws real numbers, which dtype {dtype.name} cannot hold.")
    kind = _PLANS.get(type(init.distribution(geometry.weights[0])), ElementwisePlan)
    return kind(init, geometry, region, dtype)
