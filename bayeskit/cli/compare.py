"""`bayeskit compare`."""

import argparse
import contextlib
import sys
from pathlib import Path

from bayeskit.cli.sources import add_model_arguments, model_of
from bayeskit.cli.streams import show, tell
from bayeskit.errors import ModelError

HELP = "compare the likelihood, the posterior and confidence intervals"
EXAMPLES = """\
  bayeskit compare births.csv "low ~ age + lwt + smoke" --family bernoulli --target "exp(smoke)" --report births.html
  bayeskit compare models/kinetics.py --format json --no-posterior
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--target", action="append", help="a name, or text such as 'exp(x)'; repeat it for more (default: all)")
    add("--kind", action="append", help="a kind of likelihood, such as penalized; repeat it for more")
    add("--method", action="append", help="a confidence method, such as score or bootstrap_bca; repeat it for more")
    add("--k", type=float, default=8, help="give 1/K likelihood intervals (default: 8)")
    add("--level", type=float, default=0.95, help="of posterior and confidence intervals (default: 0.95)")
    add("--no-posterior", action="store_true", help="skip sampling")
    add("--draws", type=int, default=1000, help="for each chain (default: 1000)")
    add("--chains", type=int, default=4, help="(default: 4)")
    add("--sampler", default="nutpie", help="or one of PyMC's, such as pymc or slice (default: nutpie)")
    add("--seed", type=int, help="make the draws repeatable")
    add("--ratios", action="store_true", help="show slopes as odds, rate or hazard ratios")
    add("--question", default="", help="the report's title")
    add(
        "--null", type=float, help="the report weighs the evidence against it: of a ratio, the log (default: no effect)"
    )
    add("--report", type=Path, metavar="FILE.html", help="also write a report or, to FILE.nc, the whole result")


def run(options: argparse.Namespace) -> None:
    from bayeskit.api.comparison import SUFFIXES
    from bayeskit.storage.files import writable

    if options.report and writable(options.report, SUFFIXES).resolve() == options.source.resolve():
        raise ModelError(f"--report would overwrite {options.source}. Choose another name.")
    with contextlib.redirect_stdout(sys.stderr):
        result = model_of(options).compare(
            options.target,
            options.k,
            options.level,
            options.seed,
            posterior=not options.no_posterior,
            kinds=options.kind,
            methods=options.method,
            null=options.null,
            question=options.question,
            draws=options.draws,
            chains=options.chains,
            sampler=options.sampler,
            log_likelihood=False,
        )
    result = result.ratios() if options.ratios else result
    show(result.to_text(options.format))
    if options.report:
        tell(f"wrote {result.save(options.report)}")
