"""The `bayeskit` command."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from bayeskit.cli import compare, fit, plan, report, sources
from bayeskit.cli.streams import tell
from bayeskit.errors import BayeskitError

COMMANDS = {"compare": compare, "fit": fit, "plan": plan, "report": report}
FLAGS = (
    *sources.FORMULA_OPTIONS,
    *sources.FILE_OPTIONS,
    *("draws", "chains", "sampler", "kind", "quadrature", "levels"),
    *("null", "alternative", "truth", "design", "censoring", "baseline", "replicates", "workers", "looks"),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayeskit: error: {message}. See {self.prog} --help.\n")


def _layout(examples: str) -> dict[str, Any]:
    return {"epilog": f"examples:\n{examples}", "formatter_class": argparse.RawDescriptionHelpFormatter}


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "bayeskit",
        description="Likelihoods, posteriors and confidence intervals, side by side.",
        **_layout("".join(command.EXAMPLES for command in COMMANDS.values())),
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(commands.add_parser(name, help=command.HELP, **_layout(command.EXAMPLES)))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            COMMANDS[options.command].run(options)
    except BayeskitError as error:
        tell(f"error: {_with_flags(' '.join(str(error).splitlines()))}")
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has what it wanted, as `head` has. Python would fail again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _with_flags(message: str) -> str:
    """The library's advice, in the command's own terms."""
    message = message.replace("compare(posterior=False)", "--no-posterior")
    message = re.sub(
        r"bk\.read\(path, (\w+)=(?:'(\w+)'|\.\.\.)\)", lambda match: f"--{match[1]} {match[2] or ''}".rstrip(), message
    )
    message = re.sub(
        r"truth=\{'(.*)': \.\.\.\}", r"--truth '\1=...'", message.replace("=model.fit().estimates", "='fit'")
    )
    pattern = rf"\b({'|'.join(FLAGS)})=(?:'(\w+)')?"
    return re.sub(pattern, lambda match: f"--{match[1]} {match[2] or ''}".rstrip(), message)
