"""The model that a command is given: a data file with a formula, or a script."""

import argparse
import ast
import contextlib
import csv
import re
import runpy
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from bayeskit.cli.streams import tell
from bayeskit.errors import BayeskitError, ModelError

if TYPE_CHECKING:
    from bayeskit.api.base import BaseModel
    from bayeskit.api.model import Model

FORMULA_OPTIONS = {
    "family": "normal (the default), bernoulli, binomial, poisson, negative_binomial, weibull, cox, ordinal and others",
    "link": "the link function, if not the family's default",
    "trials": "the column of binomial totals",
    "offset": "a column that is added to the linear predictor",
    "weights": "a column of frequencies",
    "event": "a column that is 1 where a time was seen and 0 where it is censored",
    "entry": "a column of times of delayed entry",
    "cluster": "a column that groups the rows, for the robust likelihood",
    "correlation": "with --cluster, fit by GEE: independent, exchangeable or ar1",
    "time": "a column of visits, for --correlation ar1",
    "priors": "flat or jeffreys, in place of the weakly informative defaults",
    "missing": "raise (the default), or drop to leave out incomplete rows",
}


FILE_OPTIONS = {
    "sheet": "of a spreadsheet that has several tables",
    "encoding": "of a file that is not Unicode or Windows-1252, such as cp1251",
    "decimal": "the decimal mark, . or , where 1,500 could mean two things",
}


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the model")
    group.add_argument(
        "source", type=Path, help="a data file (CSV, xlsx, Parquet, Stata, SAS, SPSS), or a script that defines `model`"
    )
    group.add_argument("formula", nargs="?", help="with a data file: the model, such as 'y ~ x + group'")
    for name, meaning in FORMULA_OPTIONS.items():
        group.add_argument(f"--{name}", help=meaning)
    group.add_argument(
        "--other",
        action="append",
        metavar="NAME=VALUE",
        help="a formula or a number for another parameter, such as 'sigma=~ group' or nu=4",
    )
    group.add_argument("--quadrature", type=int, help="nodes for random effects; 1 is Laplace (default: until stable)")
    group.add_argument(
        "--levels", action="append", default=[], metavar="COLUMN=A,B", help="the reference, or the order"
    )
    group.add_argument("--prior", action="append", default=[], metavar="NAME=LAW", help="such as 'age=Normal(0, 0.1)'")
    group.add_argument("--derive", action="append", default=[], metavar="NAME=TARGET", help="such as 'OR=exp(smoke)'")
    for name, meaning in FILE_OPTIONS.items():
        group.add_argument(f"--{name}", help=meaning)
    parser.add_argument("--format", choices=["table", "csv", "json"], default="table")


def model_of(options: argparse.Namespace) -> "BaseModel":
    model = _declared(options)
    if not (options.quadrature is not None or options.prior or options.derive):
        return model
    if options.quadrature is not None or options.prior or not model._declaration.is_equations:
        model._problem.require_declared("Each of --quadrature, --prior and --derive")
    declared = cast("Model", model)
    if options.quadrature is not None:
        declared = declared.with_quadrature(options.quadrature)
    if options.prior:
        declared = declared.with_priors(
            {name: literal(text) for name, text in settings(options.prior, "prior").items()}
        )
    return declared.derive(**settings(options.derive, "derive"))


def settings(given: list[str], flag: str) -> dict[str, str]:
    """A name may hold = inside its brackets, and a value anywhere."""
    found = [re.fullmatch(r"((?:[^=(\[]|\([^()]*\)|\[[^][]*\])+)=(.*)", each, re.DOTALL) for each in given]
    for each, match in zip(given, found, strict=True):
        if match is None:
            raise ModelError(f"--{flag} takes NAME=VALUE, not {each!r}.")
    return {match[1].strip(): match[2].strip() for match in found if match}


def literal(text: str | None) -> Any:
    """A number, a distribution with plain numbers, or else the text itself. Nothing in it is run."""
    from bayeskit.api import exports

    with contextlib.suppress(ValueError):
        return None if text is None else float(text)
    with contextlib.suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        match ast.parse((text or "").removeprefix("bk."), mode="eval").body:
            case ast.Call(ast.Name(name), arguments, keywords):
                law = getattr(exports, name, None)
                if isinstance(law, type) and issubclass(law, exports.Distribution):
                    named = {str(each.arg): ast.literal_eval(each.value) for each in keywords}
                    return law(*map(ast.literal_eval, arguments), **named)
    return text


def _declared(options: argparse.Namespace) -> "BaseModel":
    from bayeskit.api.model import formula
    from bayeskit.tables.files import read

    given = {name: getattr(options, name) for name in FORMULA_OPTIONS if getattr(options, name) is not None}
    for name, value in settings(options.other or [], "other").items():
        if name in ("text", "data", "quadrature", "levels", *FORMULA_OPTIONS):
            raise ModelError(f"--other is for a family's own parameters, such as sigma, not for {name!r}.")
        given[name] = literal(value)
    if options.levels:
        given["levels"] = {
            name: next(csv.reader([text], skipinitialspace=True), [])
            for name, text in settings(options.levels, "levels").items()
        }
    reading = {name: getattr(options, name) for name in FILE_OPTIONS}
    if options.source.suffix.lower() == ".py":
        if options.formula or given or any(reading.values()):
            raise ModelError("A script declares its own model, so it takes no formula or formula options.")
        return _run_script(options.source)
    if options.formula is None:
        raise ModelError(f"Give a formula after the data file: bayeskit {options.command} {options.source} 'y ~ x'.")
    model = formula(options.formula, read(options.source, **reading), **given)
    for caution in model._declaration.cautions:
        tell(f"note: {caution}")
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
        raise ModelError(f"{path} must define `model`, made by bk.Model, bk.formula, bk.equations or bk.from_pymc.")
    return model
