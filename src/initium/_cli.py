"""The `initium` command."""

import argparse
from collections.abc import Sequence

from _initium_backends import FRAMEWORKS
from initium import __version__, _check


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="initium", description="Weight initializers with the same bits in every framework."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    check = commands.add_parser(
        "check",
        help="verify the bits on this machine",
        description="Draw the known answers on every device of each installed framework. The exit "
        "status is 1 if a draw differs or fails, or if a named framework is missing.",
    )
    check.add_argument(
        "frameworks",
        nargs="*",
        type=_framework,
        metavar="framework",
        help=f"check only these, out of {', '.join(FRAMEWORKS)}",
    )
    check.set_defaults(run=lambda given: 0 if _check.check(given.frameworks) else 1)

    given = parser.parse_args(argv)
    return int(given.run(given))


def _framework(text: str) -> str:
    if (name := text.lower()) not in FRAMEWORKS:
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(FRAMEWORKS)}; got {text!r}.")
    return name
