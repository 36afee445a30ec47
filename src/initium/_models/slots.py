"""`Slot` and `register_layer`: what the arrays of a type of layer are."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from initium._models.parameter import ROLES, WEIGHTS, Role
from initium._spec import arguments, keys
from initium._spec.initializer import Initializer, check_initializer
from initium._spec.layout import LayoutLike, as_layout


@dataclass(frozen=True)
class Slot:
    """What one array of a layer is.

    Args:
        role: Its entry in a `Recipe`. With None, `init` or a rule must give its initializer.
        layout: What each axis is. The weights of dense, convolution, attention and recurrent
            layers need one.
        name: Its logical name within the layer, where that is not its attribute's.
        init: For an array without a role, what it gets unless a rule says otherwise.
        padding: A row that stays zero, as in an embedding table.
        row: This slot is only that row of the array. The layer gives a slot for each row.
        summed: It is a recurrent cell's only bias, and so stands for the sum of `input.bias` and
            `recurrent.bias`.

    >>> Slot("dense", "in out", name="weight").layout
    Layout('in out')
    """

    role: Role | None
    layout: LayoutLike | None = None
    _: KW_ONLY
    name: str | None = None
    init: Initializer | None = None
    padding: int | None = None
    row: int | None = None
    summed: bool = False

    def __post_init__(self) -> None:
        role = None if self.role is None else arguments.choice("role", self.role, ROLES)
        if self.layout is None and role in WEIGHTS and role != "embedding":
            raise ValueError(f'A {role} weight needs a layout, as in Slot("{role}", "out in").')
        if self.init is not None and check_initializer(self.init) and role:
            raise ValueError(f'The role "{role}" leaves no use for init=. Give one or the other.')
        if self.name is not None:
            keys.check_name(self.name)
        for field in ("padding", "row"):
            if (value := getattr(self, field)) is not None:
                vars(self)[field] = arguments.integer(field, value, least=None)
        vars(self).update(role=role, layout=as_layout(self.layout))


Slots: TypeAlias = Mapping[str, Slot | tuple[Slot, ...]]
Description: TypeAlias = Slots | Callable[[Any], Slots]

_REGISTERED: dict[type, Description] = {}


def register_layer(
    layer_type: type, slots: Mapping[str, Any] | Callable[[Any], Mapping[str, Any]]
) -> None:
    """Describe the arrays of your own type of layer, and of its subclasses.

    Args:
        layer_type: A class of any framework.
        slots: A `Slot` or a role for each attribute, or a function from a layer to that. A dotted
            attribute reaches into a sublayer, and overrides what is known of it.

    >>> class Norm: ...
    >>> register_layer(Norm, {"gain": Slot("scale", name="weight"), "bias": "offset"})
    """
    if not isinstance(layer_type, type):
        raise TypeError(f"layer_type must be a class, got {layer_type!r}.")
    _REGISTERED[layer_type] = (
        (lambda layer: _checked(slots(layer))) if callable(slots) else _checked(slots)
    )


def slots_of(layer: Any, known: Mapping[Any, Description]) -> Slots:
    """The description of the layer's nearest class that is registered, or in `known`."""
    for kind in type(layer).__mro__:
        found = _REGISTERED.get(kind, known.get(kind))
        if found is not None:
            return found(layer) if callable(found) else found
    return {}


def _checked(slots: Any) -> Slots:
    if not isinstance(slots, Mapping) or not all(isinstance(key, str) for key in slots):
        raise TypeError(
            f'slots must map attributes to slots or roles, as in {{"weight": "scale"}}: {slots!r}.'
        )
    return {key: _slot(key, slot) for key, slot in slots.items()}


def _slot(key: str, given: Any) -> Slot | tuple[Slot, ...]:
    if not isinstance(given, tuple | list):
        slot = given if isinstance(given, Slot) else Slot(given)
        if slot.row is None:
            return slot
        given = (slot,)
    by_row = {getattr(slot, "row", None): slot for slot in given}
    if len(given) < 2 or set(by_row) != set(range(len(given))):
        raise ValueError(
            f'"{key}" takes a Slot, a role, or a Slot for each row with row=0, row=1 and so on; '
            f"got {given!r}."
        )
    return tuple(by_row[row] for row in range(len(given)))
