"""Errors about a model: each names its array, and one lists them all."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

_SHOWN = 40


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which array an error is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise named(name, error) from error


def named(name: str, error: Exception) -> Exception:
    return (TypeError if isinstance(error, TypeError) else ValueError)(f'"{name}": {error}')


def report(faults: Iterable[str]) -> None:
    """Raise one error for all `faults`, if there are any. Only those that it shows are made."""
    shown = list(dict.fromkeys(itertools.islice(faults, _SHOWN + 1)))
    if shown:
        raise ValueError("\n".join([*shown[:_SHOWN], *["And more."] * (len(shown) > _SHOWN)]))
