"""Glob patterns on dotted names."""

import difflib
import fnmatch
import functools
import heapq
import re
from collections.abc import Collection
from typing import TypeVar

T = TypeVar("T")

_GLOB = re.compile(r"[*?[]")
_SHORTLIST = 100


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """`*` crosses dots, and a leading `*.` also matches at the top level."""
    if pattern in names:
        return [pattern]
    if not names or not _GLOB.search(pattern):
        return []
    forms = {pattern, pattern.removeprefix("*.")}
    return list(filter(re.compile("|".join(map(fnmatch.translate, forms))).match, names))


class Index(dict[str, T]):
    """Names that many patterns search, each without a pass over all. Fill it before the first."""

    def matching(self, pattern: str) -> list[str]:
        if pattern in self or not _GLOB.search(pattern) or "[" in pattern:  # brackets may hold dots
            return matching(pattern, self)
        words = [word for word in pattern.split(".") if not _GLOB.search(word)]
        holders = (self._by_component.get(word, {}) for word in words)
        return matching(pattern, min(holders, key=len, default=self))

    @functools.cached_property
    def _by_component(self) -> dict[str, dict[str, T]]:
        found: dict[str, dict[str, T]] = {}
        for name, value in self.items():
            for word in name.split("."):
                found.setdefault(word, {})[name] = value
        return found


def unmatched(subject: str, pattern: str, names: Collection[str]) -> str:
    triples = {pattern[at : at + 3] for at in range(len(pattern))}  # difflib is slow on many names
    likely = heapq.nlargest(_SHORTLIST, names, lambda name: sum(map(name.__contains__, triples)))
    nearest = ", ".join(f'"{x}"' for x in difflib.get_close_matches(pattern, likely, cutoff=0))
    hint = f" The nearest names are: {nearest}." if nearest else ""
    return f'{subject} "{pattern}" matches no parameter.{hint}'
