"""The command for a GPU, in its dry run."""

import subprocess
import sys
from pathlib import Path

from processes import run

FOLDER = Path(__file__).parent.parent / "gpu"


def test_every_step_runs_on_the_emulator():
    """The command runs one step and sets the scene. The others share a process, to save time."""
    script = f"""
        import os, sys
        sys.path.insert(0, {str(FOLDER)!r})
        import run
        sys.argv[1:] = "--dry-run", "huge"
        assert run.main() == 0
        sys.path += os.environ["PYTHONPATH"].split(os.pathsep)
        import checks, speed
        for step in run.CHECKS + run.TIMINGS:
            getattr(checks if step in run.CHECKS else speed, step)()
            print("ran:" + step)
    """
    words = run(script)
    assert {"huge:", "ok", "ran:torch_answers", "ran:cold_speed"} <= set(words)


def test_an_unknown_step_is_refused():
    command = [sys.executable, FOLDER / "run.py", "hug"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "unknown steps ['hug']; choose from torch_answers," in result.stderr
