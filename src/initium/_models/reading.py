"""A framework's model as a `Model`, after the caller's `prefix=`, `layouts=` and `names=`."""

from collections.abc import Iterator, Mapping
from typing import Any

from initium._models import faults, patterns
from initium._models.entries import Entry, addend_of, entries_of, untied
from initium._models.model import Model
from initium._models.naming import Names, Renamer
from initium._models.parameter import BIASES, changed
from initium._models.readers import Reader, Request, reader_for
from initium._spec import dtypes, keys
from initium._spec.layout import Layout, LayoutLike, as_layout

Layouts = Mapping[str, LayoutLike]


def open_reader(model: Any, **given: Any) -> Reader:
    """`given` holds the fields of a `Request`."""
    kind = reader_for(model)
    for key, value in given.items():
        if value is not None and key not in (*kind.takes, "prefix"):
            raise TypeError(f"{key}= does not apply to a model of {kind.framework}.")
    if given.get("dtype") is not None:
        given["dtype"] = dtypes.inexact(given["dtype"]).name
    return kind(model, Request(**given))


def read(
    reader: Reader,
    prefix: str | None = None,
    names: Names | None = None,
    layouts: Layouts | None = None,
) -> Model:
    if not isinstance(prefix, str | None):
        raise TypeError(f'prefix must be a name such as "blocks.3", got {prefix!r}.')
    prefix = (prefix or "").strip().strip(".")
    entries = entries_of(reader.root, prefix)
    if layouts is not None:
        faults.report(_lay_out(entries, layouts))
    addends = {entry: addend_of(entry) for entry in entries if entry.slot.summed}
    for entry, addend in addends.items():
        entry.addend = addend
    if names is not None:
        faults.report(_rename([*entries, *addends.values()], Renamer(names)))
    kept = untied(entries)
    return Model([*kept, *(entry.addend for entry in kept if entry.addend)], prefix, reader.root)


def _lay_out(entries: list[Entry], layouts: Any) -> Iterator[str]:
    """Override layouts. A bias takes on the blocks of its weight, and a tied array one layout."""
    if not isinstance(layouts, Mapping) or not all(
        isinstance(key, str) and layout is not None for key, layout in layouts.items()
    ):
        raise TypeError(
            'layouts must map patterns to layouts, as in {"*.qkv.weight": '
            f'Layout("out in", blocks="q k v")}}; got {layouts!r}.'
        )
    by_name = patterns.Index({entry.name: entry for entry in entries})
    by_path = patterns.Index({path: entry for entry in entries for path in entry.paths})
    given: dict[Any, Layout | None] = {}
    for pattern, layout in layouts.items():
        found = [by_name[name] for name in by_name.matching(pattern)]
        found = found or [by_path[path] for path in by_path.matching(pattern)]
        if not found:
            yield patterns.unmatched("The layout for", pattern, by_name)
        with faults.naming(pattern):
            given |= dict.fromkeys((entry.stored for entry in found), as_layout(layout))
    for entry in entries:
        entry.layout = given.get(entry.stored, entry.layout)
    for entry in entries:
        weight = by_name.get(entry.name.removesuffix("bias") + "weight")
        if entry.role in BIASES and entry.stored not in given and weight and weight.stored in given:
            whole = weight.layout or Layout("out")
            rank = len(entry.shape) - len(entry.stored.stack_axes)
            along = entry.layout or Layout(["out"] * rank)
            entry.layout = changed(along, blocks=whole.blocks, interleave=whole.interleave)


def _rename(entries: list[Entry], rename: Renamer) -> Iterator[str]:
    known = [entry.name for entry in entries]
    for entry in entries:
        old = entry.name
        with faults.naming(old):
            entry.original = None if entry.stored.obstacle else entry.parameter()
            geometry = entry.original and entry.original.geometry
            if geometry and geometry.labelled:
                parts = [part._replace(slices=()) for part in geometry.parts]
                each = [keys.part_name(old, part) or old for part in parts[: len(geometry.blocks)]]
                entry.name, labels = rename.blocks(each)
                sizes = [block.size for block in geometry.blocks]
                entry.layout = changed(entry.layout, blocks=list(zip(labels, sizes, strict=True)))
            else:
                entry.name = rename(old)
        if entry.name.count(keys.BATCH) != old.count(keys.BATCH):
            yield f'names turns "{old}" into "{entry.name}", but must keep each "{keys.BATCH}".'
        entry.placed |= entry.name != old
    yield from (patterns.unmatched("In names, the key", key, known) for key in rename.unused)
