"""The `initium` command."""

import argparse
import sys
from collections.abc import Sequence

from _initium_backends import FRAMEWORKS
from initium import __version__, _check, _describe_command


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

    describe = commands.add_parser(
        "describe",
        help="print the fans, distribution and bounds of a weight",
        description="Print what an initializer would draw for a weight, without drawing it.",
        epilog='example: initium describe he_normal 64x3x7x7 --layout "out in ..."',
    )
    describe.add_argument("initializer", help="a name, or a call: 'he_normal(mode=\"fan_out\")'")
    describe.add_argument("shape", nargs="+", help="the stored shape, as in 64x3x7x7")
    describe.add_argument("--layout", help='what each axis is, as in "out in ..."')
    options = describe.add_argument_group("options of the layout, as in initium.Layout")
    for name, switch in _describe_command.LAYOUT_OPTIONS.items():
        flag, action = _describe_command.flag(name), "store_true" if switch else "store"
        options.add_argument(flag, action=action, default=argparse.SUPPRESS)
    describe.set_defaults(run=_describe)

    given = parser.parse_args(argv)
    return int(given.run(given))


def _describe(given: argparse.Namespace) -> int:
    shape = " ".join(given.shape)
    options = {k: v for k, v in vars(given).items() if k in _describe_command.LAYOUT_OPTIONS}
    try:
        print(_describe_command.report(given.initializer, shape, given.layout, options))
    except (TypeError, ValueError, OverflowError) as error:
        message = " ".join(str(error).split()).replace('as in layout="', 'as in --layout "')
        print(f"initium describe: error: {message}", file=sys.stderr)
        return 2
    return 0


def _framework(text: str) -> str:
    if (name := text.lower()) not in FRAMEWORKS:
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(FRAMEWORKS)}; got {text!r}.")
    return name
