"""Check and time initium on an NVIDIA GPU: `python gpu/run.py [--dry-run] [step ...]`.

Each step has a process of its own, so that a fault on the device ends only that step. The exit
status is 1 if a step fails. A missed speed target is printed, and is not a failure.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHECKS = (
    *("torch_answers", "jax_answers", "cupy_answers", "strides", "huge"),
    *("side_stream", "orthogonal", "model", "sanitizer"),
)
TIMINGS = ("elementwise_speed", "orthogonal_speed", "model_speed", "cold_speed")
LIMIT = 420  # seconds for a step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"any of {', '.join(CHECKS + TIMINGS)}")
    parser.add_argument("--dry-run", action="store_true", help="emulate the GPU, at small sizes")
    given = parser.parse_args()
    steps = given.steps or CHECKS + TIMINGS
    if unknown := [step for step in steps if step not in CHECKS + TIMINGS]:
        parser.error(f"unknown steps {unknown}; choose from {', '.join(CHECKS + TIMINGS)}")

    folders = [ROOT / "src", ROOT / "backends", ROOT / "benchmarks", ROOT / "gpu", ROOT / "tests"]
    os.environ.update(
        PYTHONPATH=os.pathsep.join([*map(str, folders), os.environ.get("PYTHONPATH", str(ROOT))]),
        INITIUM_FUSED_CUDA="1",
        GPU_DRY_RUN=str(int(given.dry_run)),
        XLA_PYTHON_CLIENT_PREALLOCATE="false",  # or JAX would leave PyTorch no memory
    )
    if not run("machine", "describe"):
        return 1
    checks = [step for step in steps if step in CHECKS]
    with ThreadPoolExecutor(max(os.cpu_count() // 4, 1)) as pool:
        passed = dict(zip(checks, pool.map(lambda step: run("checks", step), checks), strict=True))
    passed |= {step: run("speed", step) for step in steps if step in TIMINGS}
    failed = [step for step, fine in passed.items() if not fine]
    print(f"FAILED: {', '.join(failed)}" if failed else f"All {len(passed)} steps passed.")
    return int(bool(failed))


def run(module, step):
    command = [sys.executable, "-u", "-c", f"import {module}; {module}.{step}()"]
    try:
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        result = subprocess.run(command, **output, timeout=LIMIT, check=False)
        verdict = f"FAILED with status {result.returncode}" if result.returncode else "ok"
    except subprocess.TimeoutExpired as error:
        result, verdict = error, f"FAILED: not done in {LIMIT} s"
    print(f"## {step}: {verdict}\n{(result.stdout or b'').decode()}", flush=True)
    return verdict == "ok"


if __name__ == "__main__":
    sys.exit(main())
