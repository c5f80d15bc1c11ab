"""`bayeskit fit`."""

import argparse
import contextlib
import sys

from bayeskit.cli.sources import add_model_arguments, model_of
from bayeskit.cli.streams import show

HELP = "give every parameter's estimate and likelihood interval"
EXAMPLES = """\
  bayeskit fit trial.xlsx "months ~ arm + age" --family cox --event died --ratios
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--kind", help="a kind of likelihood, such as penalized, robust or marginal (REML)")
    parser.add_argument("--k", type=float, default=8, help="give 1/K likelihood intervals (default: 8)")
    parser.add_argument("--ratios", action="store_true", help="show slopes as odds, rate or hazard ratios")


def run(options: argparse.Namespace) -> None:
    from bayeskit.reporting.text import records_as

    with contextlib.redirect_stdout(sys.stderr):
        fit = model_of(options).fit(options.kind)
    if options.format == "table":
        show(f"{fit.summary(options.k, ratios=options.ratios)}\n")
    else:
        table = fit._summary_table(options.k, options.ratios)
        show(records_as(options.format, table.reset_index(names="parameter").to_dict("records")))
