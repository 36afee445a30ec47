"""Scripts that need a process of their own."""

import subprocess
import sys
import textwrap


def run(script):
    """The words that the script prints."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()
