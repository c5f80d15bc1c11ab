"""The `bayeskit` command. Results go to standard output; progress, warnings and errors to standard error."""

import argparse
import contextlib
import re
import runpy
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from bayeskit.errors import BayeskitError, ModelError

if TYPE_CHECKING:
    from bayeskit.api.base import BaseModel
    from bayeskit.api.model import Model

EXAMPLES = """examples:
  bayeskit compare births.csv "low ~ age + lwt + smoke" --family bernoulli --target "exp(smoke)" --report births.html
  bayeskit compare models/kinetics.py --format json --no-posterior
"""
FORMULA_OPTIONS = {
    "family": "normal (the default), bernoulli, binomial, poisson, negative_binomial, weibull, cox, ordinal and others",
    "link": "the link function, if not the family's default",
    "trials": "the column of binomial totals",
    "offset": "a column that is added to the linear predictor",
    "weights": "a column of frequencies",
    "event": "a column that is 1 where a time was seen and 0 where it is censored",
    "entry": "a column of times of delayed entry",
    "cluster": "a column that groups the rows, for the robust likelihood",
    "priors": "flat or jeffreys, in place of the weakly informative defaults",
    "missing": "raise (the default), or drop to leave out incomplete rows",
}


def _parser() -> argparse.ArgumentParser:
    layout: dict[str, Any] = {"epilog": EXAMPLES, "formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = argparse.ArgumentParser(
        "bayeskit", description="Likelihoods, posteriors and confidence intervals, side by side.", **layout
    )
    compare = parser.add_subparsers(dest="command", required=True).add_parser(
        "compare", help="compare the three for a formula or a script", **layout
    )
    compare.add_argument("source", type=Path, help="a CSV or TSV file, or a Python script that defines `model`")
    compare.add_argument("formula", nargs="?", help="with a data file: the model, such as 'y ~ x + group'")
    for name, meaning in FORMULA_OPTIONS.items():
        compare.add_argument(f"--{name}", help=meaning)
    compare.add_argument(
        "--target",
        action="append",
        help="a name, or text such as 'exp(x)'; repeat it for more (default: all)",
    )
    compare.add_argument(
        "--other",
        action="append",
        metavar="NAME=VALUE",
        help="a formula or a number for another parameter, such as 'sigma=~ group' or nu=4",
    )
    compare.add_argument(
        "--quadrature", type=int, help="nodes for random effects; 1 is Laplace (default: until stable)"
    )
    compare.add_argument("--kind", action="append", help="a kind of likelihood, such as penalized; repeat it for more")
    compare.add_argument("--k", type=float, default=8, help="give 1/K likelihood intervals (default: 8)")
    compare.add_argument("--level", type=float, default=0.95, help="of posterior and Wald intervals (default: 0.95)")
    compare.add_argument("--no-posterior", action="store_true", help="skip sampling")
    compare.add_argument("--draws", type=int, default=1000, help="for each chain (default: 1000)")
    compare.add_argument("--chains", type=int, default=4, help="(default: 4)")
    compare.add_argument(
        "--sampler", default="nutpie", help="or one of PyMC's, such as pymc or slice (default: nutpie)"
    )
    compare.add_argument("--seed", type=int, help="make the draws repeatable")
    compare.add_argument("--format", choices=["table", "csv", "json"], default="table")
    compare.add_argument(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="also write a self-contained report or, to FILE.nc, the whole result",
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
            _compare(options)
    except BayeskitError as error:
        _tell(f"error: {_with_flags(str(error))}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _with_flags(message: str) -> str:
    """The library's advice, in the command's own terms."""
    message = message.replace("compare(posterior=False)", "--no-posterior")
    names = "|".join([*FORMULA_OPTIONS, "draws", "chains", "sampler", "kind", "quadrature"])
    return re.sub(rf"\b({names})=(?:'(\w+)')?", lambda match: f"--{match[1]} {match[2] or ''}".rstrip(), message)


def _tell(message: str) -> None:
    print(f"bayeskit: {message}", file=sys.stderr)


def _compare(options: argparse.Namespace) -> None:
    from bayeskit.api.comparison import SUFFIXES
    from bayeskit.storage.files import writable

    if options.report and writable(options.report, SUFFIXES).resolve() == options.source.resolve():
        raise ModelError(f"--report would overwrite {options.source}. Choose another name.")
    with contextlib.redirect_stdout(sys.stderr):
        model = _model(options)
        if options.quadrature is not None:
            model._problem.require_declared("quadrature=")
            model = cast("Model", model).with_quadrature(options.quadrature)
        result = model.compare(
            options.target,
            options.k,
            options.level,
            options.seed,
            posterior=not options.no_posterior,
            kinds=options.kind,
            draws=options.draws,
            chains=options.chains,
            sampler=options.sampler,
            log_likelihood=False,
        )
    # A console or a pipe that is not UTF-8 cannot take every name, nor the sign for infinity.
    encoding = sys.stdout.encoding or "utf-8"
    print(
        result.to_text(options.format).encode(encoding, "backslashreplace").decode(encoding),
        end="",
        flush=True,
    )
    if options.report:
        _tell(f"wrote {result.save(options.report)}")


def _model(options: argparse.Namespace) -> "BaseModel":
    from bayeskit.api.model import formula

    given = {name: getattr(options, name) for name in FORMULA_OPTIONS if getattr(options, name) is not None}
    for name, _, value in (setting.partition("=") for setting in options.other or ()):
        if name.strip() in ("text", "data", "quadrature", *FORMULA_OPTIONS):
            raise ModelError(f"--other is for a family's own parameters, such as sigma, not for {name!r}.")
        given[name.strip()] = value
        with contextlib.suppress(ValueError):
            given[name.strip()] = float(value)
    if options.source.suffix.lower() == ".py":
        if options.formula or given:
            raise ModelError("A script declares its own model, so it takes no formula or formula options.")
        return _run_script(options.source)
    if options.formula is None:
        raise ModelError(f"Give a formula after the data file: bayeskit compare {options.source} 'y ~ x'.")
    model = formula(options.formula, options.source, **given)
    for caution in model._declaration.cautions:
        _tell(f"note: {caution}")
    return model


def _run_script(path: Path) -> "BaseModel":
    from bayeskit.api.base import BaseModel

    if not path.is_file():
        raise ModelError(f"There is no script {path}.")
    # As when Python runs a script, modules beside it can be imported.
    sys.path.insert(0, str(path.resolve().parent))
    try:
        model = runpy.run_path(str(path)).get("model")
    except BayeskitError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise ModelError(f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.pop(0)
    if not isinstance(model, BaseModel):
        raise ModelError(f"{path} must define `model`, made by bk.Model, bk.formula or bk.from_pymc.")
    return model
