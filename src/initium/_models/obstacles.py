"""What keeps an array from getting the initializers that were chosen for it."""

from collections.abc import Sequence

from initium._models.entries import Entry
from initium._spec.basic import zeros
from initium._spec.initializer import Initializer


def obstacle(entry: Entry, inits: Sequence[Initializer | None]) -> str | None:
    """The rest of a sentence on the array's name. None in `inits` stands for a part to keep."""
    if entry.stored.abstract and None in inits and (entry.paths or any(inits)):
        return f'has no values to keep. Add rules={{"{entry.name}": ...}}, or give it values.'
    if not any(inits):
        return None
    if entry.stored.obstacle:
        return entry.stored.obstacle
    if entry.stored.normalized and set(inits) == {zeros()}:
        return "is divided by its own norm, so it cannot be zero. Add a rule for it."
    if (row := entry.slot.padding) is not None:
        rows = entry.shape[entry.row_axis] if entry.row_axis < len(entry.shape) else 0
        if not -rows <= row < rows:
            return f"has {rows} rows, so its Slot cannot have padding={row}."
    if not entry.placed:
        return (
            "lies in a slice of a sequential model, whose layers are numbered by those before "
            "them. Pass the whole model and only=, or give its full name with names=."
        )
    if entry.layout is None and entry.role is None and len(entry.shape) > 1:
        for init in inits:
            if init and init.needs_layout:
                return (
                    f"has axes that nothing describes, and {init} depends on them. "
                    f'Add one such as layouts={{"{entry.name}": "out in"}}.'
                )
    return None
