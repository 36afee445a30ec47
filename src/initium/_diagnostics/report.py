"""What the reports have in common: rows in order and by name."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from initium._tables import Table


class Named(Protocol):
    @property
    def name(self) -> str: ...


R = TypeVar("R", bound=Named)


class Report(Table, Generic[R]):
    def __init__(self, rows: Sequence[R]) -> None:
        self._rows = tuple(rows)
        self._by_name = {row.name: row for row in reversed(rows)}

    def __getitem__(self, key: str | int) -> R:
        """A row by its position, or the first one of this name."""
        if not isinstance(key, str):
            return self._rows[key]
        if key not in self._by_name:
            near = difflib.get_close_matches(key, self._by_name, cutoff=0)
            raise KeyError(f'No row is named "{key}". The nearest are: {", ".join(near)}.')
        return self._by_name[key]

    def __iter__(self) -> Iterator[R]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


def number(value: float | None, form: str = ".3g") -> str:
    return "" if value is None else format(value, form)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(f'"{name}"' for name in names[:5]) + more
