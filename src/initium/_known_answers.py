"""The draws in known_answers.json, whose bits every framework and device must give."""

import hashlib
import importlib.resources
import json
from typing import Any, NamedTuple

import numpy as np

from initium._spec.initializer import Initializer, from_config
from initium._spec.layout import Layout


class Case(NamedTuple):
    title: str
    init: Initializer
    shape: tuple[int, ...]
    options: dict[str, Any]  # of `sample`
    first: list[Any]
    sha256: str

    def difference(self, array: np.ndarray[Any, Any]) -> str | None:
        """How `array` differs from the known answer, if it does."""
        if array.dtype.name != self.options["dtype"]:
            return f"the dtype is {array.dtype.name}, not {self.options['dtype']}"
        if hashlib.sha256(array.tobytes()).hexdigest() == self.sha256:
            return None
        first = array.ravel()[: len(self.first)].tolist()
        if first == self.first:
            return f"the first {len(first)} values are right, but the digest of all is wrong"
        return f"the values begin {first}, not {self.first}"


def load() -> list[Case]:
    file = importlib.resources.files("initium") / "known_answers.json"
    return [_case(title, **fields) for title, fields in json.loads(file.read_bytes()).items()]


def _case(
    title: str,
    *,
    config: dict[str, Any],
    shape: list[int],
    layout: dict[str, Any] | None,
    region: list[Any] | None,
    first: list[Any],
    sha256: str,
    **options: Any,
) -> Case:
    options["layout"] = layout and Layout(**layout)
    options["region"] = region and tuple(slice(*at) if type(at) is list else at for at in region)
    first = [complex(*value) if type(value) is list else value for value in first]
    return Case(title, from_config(config), tuple(shape), options, first, sha256)
