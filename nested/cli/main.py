"""Parse the command line, and turn errors into messages and exit codes."""

import argparse
import sys

import nested
from nested.cli.loading import load_model
from nested.cli.report import STEPS, report

BAD_INPUT, DIVERGED, INTERRUPTED = 2, 1, 130

_EXAMPLES = """examples:
  nested report scales:brain
  nested report scales:hierarchy n=4 delay=10
  nested report scales:network connectome=connectivity_76.zip
  nested report my_model.py:build --duration 500 --dt 0.05"""


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "nested", description=nested.__doc__, epilog=_EXAMPLES, formatter_class=layout
    )
    parser.add_argument("--version", action="version", version=nested.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "print a model's nesting, the verdict on its blankets, and a short run"
    command = commands.add_parser(
        "report", help=summary, description=summary, epilog=_EXAMPLES, formatter_class=layout
    )
    command.add_argument("model", metavar="MODEL", help="module:name or script.py:name")
    command.add_argument(
        "values", nargs="*", default=[], metavar="name=value", help="for the function named"
    )
    command.add_argument("--duration", type=float, help=f"default: {STEPS} steps")
    command.add_argument("--dt", type=float, help="default: the smallest that a unit declares")
    command.add_argument("--seed", type=int, default=0, help="default: 0")
    return parser


def main(argv: list[str] | None = None) -> int:
    # Values that follow an option arrive as leftovers.
    args, later = _parser().parse_known_args(argv)
    try:
        model = load_model(args.model, [*args.values, *later])
        for section in report(model, args.duration, args.dt, args.seed):
            print(section, flush=True)
    except nested.DivergenceError as error:
        fault = f"{error.path} stopped being finite at time {error.time:g}"
        print(f"nested: {fault}. Try a smaller --dt.", file=sys.stderr)
        return DIVERGED
    except nested.NestedError as error:
        print(f"nested: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        sys.stdout = None  # or Python would try to flush it again on exit
    return 0
