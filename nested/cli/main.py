"""Parse the command line, and turn errors into messages and exit codes."""

import argparse
import io
import json
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import nested
from nested._util.files import checked_path
from nested.blankets.roles import ROLES
from nested.cli.check import checked
from nested.cli.loading import load_model, load_model_or_run, load_source, values_by_path
from nested.cli.report import PAGE, STEPS, report, write_page

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130

ASSIGNMENT = re.compile(r"[a-z_]\w*=")

_EXAMPLES = {
    "report": [
        "scales:brain",
        "scales:hierarchy n=4 delay=10",
        "scales:network connectome=connectivity_76.zip",
        "my_model.py:build --duration 500 --dt 0.05",
    ],
    "run": [
        "scales:hierarchy n=4 noise=0.5 --duration 1000 --every 1 --out chain.nc",
        "model.nested forward.gain=2 --duration 300 --input 'cols[0].stimulus=5' --out run.nc",
    ],
    "explore": ["scales:brain", "chain.nc --out chain.html"],
    "check": [
        "scales:hierarchy n=4 --json",
        "scales:hierarchy n=4 --scale column --internal 'cols[0]'",
        "weights.csv rows=source --internal V1 V2",
        "schaefer.csv log=True --internal '*_Vis_*' --external '*_SomMot_*'",
    ],
}


def _examples(*commands: str) -> dict[str, Any]:
    lines = [f"  nested {name} {words}" for name in commands for words in _EXAMPLES[name]]
    return {
        "epilog": "\n".join(["examples:", *lines]),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("nested", description=nested.__doc__, **_examples(*_EXAMPLES))
    parser.add_argument("--version", action="version", version=nested.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add(
        act: Callable[[argparse.Namespace], int], also: str = "", values: str = ""
    ) -> argparse.ArgumentParser:
        name, summary = act.__name__.strip("_"), act.__doc__
        command = commands.add_parser(name, help=summary, description=summary, **_examples(name))
        command.add_argument(
            "model", metavar="MODEL", help=f"module:name, script.py:name, a saved file{also}"
        )
        command.add_argument(
            "values",
            nargs="*",
            default=[],
            metavar="name=value",
            help=f"for the function or saved model{values}",
        )
        command.set_defaults(act=act)
        return command

    command = add(_report)
    command.add_argument("--duration", type=float, help=f"default: {STEPS} steps")
    command.add_argument("--dt", type=float, help="default: the smallest that a unit declares")
    command.add_argument("--seed", type=int, default=0, help="default: 0")

    command.add_argument("--out", metavar="FILE", help=f"for the explorer; default: {PAGE}")

    command = add(_run)
    command.add_argument("--duration", type=float, required=True)
    command.add_argument("--out", metavar="FILE", required=True, help="ending in .nc")
    command.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    command.add_argument("--dt", type=float, help="default: the smallest that a unit declares")
    command.add_argument("--method", help="euler, heun, rk4 or exponential; default: adaptive")
    command.add_argument("--tolerance", type=float, help="of each state's range; default: 0.01")
    command.add_argument("--record", action="append", metavar="PATH", help="default: every state")
    command.add_argument("--every", type=float, help="the time between samples; default: a step")
    command.add_argument(
        "--input", action="append", default=[], metavar="PATH=NUMBER", help="a steady stimulus"
    )
    command.add_argument("--seed", type=int, help="default: a new one, kept in the file")

    command = add(_explore)
    command.add_argument("--out", metavar="FILE", help=f"default: {PAGE}")

    command = add(_check, ", or a connectome file", ", or for read_connectome")
    for role in ROLES:
        alone = "; given alone, the other roles are derived" if role == "internal" else ""
        command.add_argument(
            f"--{role}", nargs="+", action="extend", metavar="NODE", help=f"paths or labels{alone}"
        )
    command.add_argument("--scale", default="state", help="of a model's nodes; default: state")
    command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _report(args: argparse.Namespace) -> int:
    """Print a model's nesting, the verdict on its blankets, and a short run; write its page."""
    model = load_model(args.model, args.values)
    for section in report(model, args.duration, args.dt, args.seed, args.out):
        print(section, flush=True)
    return 0


def _run(args: argparse.Namespace) -> int:
    """Run a model from its initial values, or go on with a saved run, and save it as NetCDF."""
    found, inputs = load_model_or_run(args.model, args.values), values_by_path(args.input)
    out = checked_path(args.out, "--out")
    if out.suffix.lower() != ".nc" or out.is_dir() or not os.access(out.parent, os.W_OK):
        raise nested.NestedError(f"--out must be a .nc file in a folder that can be written: {out}")
    names = "dt", "method", "tolerance", "record", "every", "seed"
    options = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    if isinstance(found, nested.Run) and (options or (out.exists() and out.samefile(args.model))):
        raise nested.NestedError("A saved run goes on with its own settings, into another file.")
    if out.exists() and not args.overwrite:
        raise nested.NestedError(f"{out} exists. Name a new file, or give --overwrite.")
    try:
        if isinstance(found, nested.Run):
            run = found.resume(args.duration, inputs=inputs or None)
        else:
            run = nested.simulate(found, args.duration, inputs=inputs, **options)
    except nested.DivergenceError as error:
        if not out.exists():
            nested.save(error.run, out)
            print(f"The samples before it failed are in {out}", flush=True)
        raise
    nested.save(run, out)
    print(f"{str(run).strip('<>')}\nSaved as {out}", flush=True)
    return 0


def _explore(args: argparse.Namespace) -> int:
    """Write the explorer page of a model, or of a saved run."""
    found = load_model_or_run(args.model, args.values)
    model, run = (found.model, found) if isinstance(found, nested.Run) else (found, None)
    print(write_page(model, run, args.out), flush=True)
    return 0


def _check(args: argparse.Namespace) -> int:
    """Check declared blankets, or a partition. Exit with 0 if they hold, and else with 1."""
    words = {role: given for role in ROLES if (given := getattr(args, role))}
    args.values += [word for given in words.values() for word in given if ASSIGNMENT.match(word)]
    roles = {role: [w for w in given if not ASSIGNMENT.match(w)] for role, given in words.items()}
    outcome = checked(load_source(args.model, args.values), roles, args.scale)
    print(json.dumps(outcome.facts, indent=2) if args.json else outcome.text, flush=True)
    return 0 if outcome.facts["verdict"] == "holds" else FAILED


def main(argv: list[str] | None = None) -> int:
    # Values that follow an option arrive as leftovers.
    args, later = (parser := _parser()).parse_known_args(argv)
    if unknown := [word for word in later if word.startswith("--")]:
        parser.error(f"unknown option {unknown[0]}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label must not stop the report
    args.values = [*args.values, *later]
    try:
        return int(args.act(args))
    except nested.DivergenceError as error:
        fault = f"{error.path} stopped being finite at time {error.time:g}"
        print(f"nested: {fault}. Try a smaller --dt.", file=sys.stderr)
        return FAILED
    except nested.NestedError as error:
        print(f"nested: {error}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("nested: there is not enough memory for that.", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        sys.stdout = None  # or Python would try to flush it again on exit
        return FAILED
