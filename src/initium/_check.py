"""`initium check`: draw the known answers in every way that this machine can, and report."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import _initium_backends as backends
from initium import STREAM, __version__, _known_answers, sample
from initium._known_answers import Case
from initium._spec import dtypes


class Outcome(NamedTuple):
    summary: str
    faults: Sequence[str] = ()


class Row(NamedTuple):
    """A line of the table, whose outcome is computed when its turn comes."""

    labels: tuple[str, str, str]
    run: Callable[[Sequence[Case]], Outcome]


class Route(NamedTuple):
    """One way to draw: a device, and a decorator that may turn the draw into a graph."""

    backend: backends.Backend
    device: Any
    compiler: Callable[..., Any]

    def run(self, cases: Sequence[Case]) -> Outcome:
        tried, faults, absent = 0, [], set()
        for case in cases:
            try:
                with self.backend.enabling(case.options["dtype"]):
                    if not self._has(case.options["dtype"]):
                        absent.add(case.options["dtype"])
                        continue
                    fault = case.difference(self._draw(case))
            except Exception as error:  # a crash is a finding, and the other cases still count
                fault = _describe(error)
            tried += 1
            if fault:
                faults.append(f"{case.title}: {fault}")
        summary = f"FAILED {len(faults)} of {tried}" if faults else f"ok, {tried} equal"
        if absent:
            summary += f"; {len(cases) - tried} not run: no {', '.join(sorted(absent))} here"
        return Outcome(summary, faults)

    def _has(self, dtype: str) -> bool:
        try:
            self.backend.dtype(dtype)
        except ValueError:
            return False
        wide = dtypes.resolve(dtype).compute is np.float64
        return not wide or self.backend.has_float64(self.device)

    def _draw(self, case: Case) -> np.ndarray[Any, Any]:
        def draw() -> Any:
            place = {"backend": self.backend, "device": self.device}
            return sample(case.init, case.shape, **case.options, **place)

        return self.backend.to_numpy(self.compiler(draw)())


def check(frameworks: Sequence[str] = ()) -> bool:
    """Print the table for these frameworks, or for all, and return whether nothing failed."""
    cases = _known_answers.load()
    print(f"initium {__version__}, stream {STREAM}: {len(cases)} known answers\n", flush=True)
    names = dict.fromkeys(frameworks or backends.FRAMEWORKS)
    rows = [row for name in names for row in _rows(name, required=bool(frameworks))]

    header = ("framework", "device", "route")
    columns = zip(header, *(row.labels for row in rows), strict=True)
    line = "".join(f"{{:{max(map(len, column))}}}  " for column in columns) + "{}"
    print(line.format(*header, "result"))
    report = []
    for row in rows:
        outcome = row.run(cases)
        print(line.format(*row.labels, outcome.summary), flush=True)
        if outcome.faults:
            heading = ", ".join(filter(None, row.labels))
            report.append("\n  ".join([f"\n{heading}:", *outcome.faults]))
    print("\n".join(report) or "\nEvery draw that ran gave the known bits.")
    return not report


def _rows(name: str, *, required: bool) -> list[Row]:
    if importlib.util.find_spec(name) is None:
        advice = [f'It comes with the extra "initium[{name}]".'] if required else []
        outcome = Outcome("not run: not installed", advice)
    else:
        try:
            return list(_routes(name))
        except Exception as error:
            outcome = Outcome("FAILED to start", [_describe(error)])
    return [Row((name, "", ""), lambda cases: outcome)]


def _routes(name: str) -> Iterator[Row]:
    backend = backends.find(name)
    title = f"{name} {importlib.import_module(name).__version__}"
    for device in backend.devices():
        direct = {"host" if backend.on_host(device) else "device": lambda draw: draw}
        for route, compiler in (direct | backend.compilers(device)).items():
            short = str(device).rpartition("/device:")[2]
            yield Row((title, short, route), Route(backend, device, compiler).run)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
