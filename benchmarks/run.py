"""Time initium beside its peers, in Markdown tables: `python benchmarks/run.py [table ...]`."""

import importlib
import os
import sys

TABLES = (
    "core",
    "catalogue",
    "dropin_torch",
    "dropin_jax",
    "dropin_keras",
    "models",
    "large",
    "breadth",
)

if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(variable, None)  # each would slow something that users run at full speed
    sys.dont_write_bytecode = False
    chosen = sys.argv[1:] or TABLES
    if unknown := set(chosen) - set(TABLES):
        sys.exit(f"Unknown tables {sorted(unknown)}; choose from {', '.join(TABLES)}.")
    for table in chosen:
        importlib.import_module(table).main()
