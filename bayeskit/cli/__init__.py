"""The `bayeskit` command."""

import argparse
import re
import warnings
from collections.abc import Sequence
from typing import Any

from bayeskit.cli import compare, plan, sources
from bayeskit.cli.streams import tell
from bayeskit.errors import BayeskitError

COMMANDS = {"compare": compare, "plan": plan}
FLAGS = (
    *sources.FORMULA_OPTIONS,
    *("draws", "chains", "sampler", "kind", "quadrature"),
    *("null", "alternative", "truth", "design", "censoring", "baseline", "replicates", "workers", "looks"),
)


def _layout(examples: str) -> dict[str, Any]:
    return {"epilog": f"examples:\n{examples}", "formatter_class": argparse.RawDescriptionHelpFormatter}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "bayeskit",
        description="Likelihoods, posteriors and confidence intervals, side by side.",
        **_layout("".join(command.EXAMPLES for command in COMMANDS.values())),
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        own = commands.add_parser(name, help=command.HELP, **_layout(command.EXAMPLES))
        sources.add_arguments(own)
        command.add_arguments(own)
        own.add_argument("--seed", type=int, help="make the draws repeatable")
        own.add_argument("--format", choices=["table", "csv", "json"], default="table")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            COMMANDS[options.command].run(options)
    except BayeskitError as error:
        tell(f"error: {_with_flags(str(error))}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _with_flags(message: str) -> str:
    """The library's advice, in the command's own terms."""
    message = message.replace("compare(posterior=False)", "--no-posterior")
    message = re.sub(
        r"truth=\{'(.*)': \.\.\.\}", r"--truth '\1=...'", message.replace("=model.fit().estimates", "='fit'")
    )
    pattern = rf"\b({'|'.join(FLAGS)})=(?:'(\w+)')?"
    return re.sub(pattern, lambda match: f"--{match[1]} {match[2] or ''}".rstrip(), message)
