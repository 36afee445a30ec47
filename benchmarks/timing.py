"""Timing and tables, shared by the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).parent


def best(function: Callable[[], object], budget: float = 0.6, rest: float = 0.1) -> float:
    """The least time of several calls in seconds, after one that is not timed."""
    function()
    time.sleep(rest)  # the previous contender's threads may still be spinning
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def cold(setup: str, statement: str, runs: int = 3) -> float:
    """The least time of `statement` in a new process, after `setup`."""
    script = (
        f"{setup}\nimport time\nstart = time.perf_counter()\n{statement}\n"
        "print(time.perf_counter() - start)"
    )
    command = [sys.executable, "-c", script]
    outputs = (
        subprocess.run(command, capture_output=True, check=True, cwd=HERE) for _ in range(runs)
    )
    return min(float(output.stdout.split()[-1]) for output in outputs)


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 999e-6 else (1e3, "ms") if seconds < 0.999 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def heading(title: str, *columns: str) -> None:
    columns = columns or ("", "initium", "fastest peer", "speed-up", "")
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(label: str, ours: float, peers: dict[str, float], note: str = "") -> None:
    peer = min(peers, key=lambda name: peers[name])
    cells = label, duration(ours), f"{duration(peers[peer])} ({peer})", f"{peers[peer] / ours:.2f}×"
    print(f"| {' | '.join(cells)} | {note} |", flush=True)
