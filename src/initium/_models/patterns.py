"""Glob patterns on dotted names."""

import difflib
import fnmatch
import re
from collections.abc import Collection

_GLOB = re.compile(r"[*?[]")


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """`*` crosses dots, and a leading `*.` also matches at the top level."""
    if pattern in names:
        return [pattern]
    if not _GLOB.search(pattern):
        return []
    forms = {pattern, pattern.removeprefix("*.")}
    return list(filter(re.compile("|".join(map(fnmatch.translate, forms))).match, names))


def unmatched(subject: str, pattern: str, names: Collection[str]) -> str:
    nearest = ", ".join(f'"{x}"' for x in difflib.get_close_matches(pattern, names, cutoff=0))
    return f'{subject} "{pattern}" matches no parameter. The nearest names are: {nearest}.'
