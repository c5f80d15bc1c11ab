"""`bayeskit report`."""

import argparse
from pathlib import Path

from bayeskit.cli.streams import tell
from bayeskit.errors import ModelError

HELP = "write the report of a comparison that was saved"
EXAMPLES = """\
  bayeskit report births.nc births.html --ratios
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="FILE.nc", help="from compare --report FILE.nc, or save()")
    parser.add_argument("output", type=Path, nargs="?", help="FILE.html, .csv or .json (default: beside the source)")
    parser.add_argument("--ratios", action="store_true", help="show slopes as odds, rate or hazard ratios")


def run(options: argparse.Namespace) -> None:
    from bayeskit.api.comparison import Comparison
    from bayeskit.api.pooling import load
    from bayeskit.storage.files import writable

    output = writable(options.output or options.source.with_suffix(".html"), (".html", ".csv", ".json"))
    result = load(options.source)
    if not isinstance(result, Comparison):
        raise ModelError(f"{options.source} holds one curve, and a report needs a comparison. Save one from compare.")
    tell(f"wrote {(result.ratios() if options.ratios else result).save(output)}")
