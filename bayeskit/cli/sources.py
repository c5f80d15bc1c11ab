"""The model that a command is given: a data file with a formula, or a script."""

import argparse
import contextlib
import runpy
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, cast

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
    "priors": "flat or jeffreys, in place of the weakly informative defaults",
    "missing": "raise (the default), or drop to leave out incomplete rows",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the model")
    group.add_argument("source", type=Path, help="a CSV or TSV file, or a Python script that defines `model`")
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


def model_of(options: argparse.Namespace) -> "BaseModel":
    model = _declared(options)
    if options.quadrature is None:
        return model
    model._problem.require_declared("quadrature=")
    return cast("Model", model).with_quadrature(options.quadrature)


def _declared(options: argparse.Namespace) -> "BaseModel":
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
        raise ModelError(f"Give a formula after the data file: bayeskit {options.command} {options.source} 'y ~ x'.")
    model = formula(options.formula, options.source, **given)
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
        raise ModelError(f"{path} must define `model`, made by bk.Model, bk.formula or bk.from_pymc.")
    return model
