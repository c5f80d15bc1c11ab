"""`bayeskit plan`."""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayeskit.cli.sources import add_model_arguments, literal, model_of, settings
from bayeskit.cli.streams import show, tell
from bayeskit.errors import ModelError, NotApplicableError

if TYPE_CHECKING:
    import pandas as pd

    from bayeskit.api.model import Model
    from bayeskit.api.plan import Plan

HELP = "find the chances of misleading, weak and strong evidence, or a sample size"
EXAMPLES = """\
  bayeskit plan pilot.csv "y ~ arm" --target arm --null 0 --alternative 0.5 --truth fit --truth sigma=1 --strong 0.8
  bayeskit plan trial.py --target odds_ratio --null 1 --alternative 2 --truth p0=0.3 --looks 50 100 150
"""
PICTURES = (".png", ".pdf", ".svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--target", required=True, help="a name, or text such as 'exp(x)'")
    add("--null", type=float, required=True, help="the target's value under the null")
    add("--alternative", type=float, required=True, help="and under the alternative")
    add("--k", type=float, nargs="+", default=[8], help="the strong ratio; or that for the null, then the alternative")
    add(
        "--truth",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="repeat it; 'fit' takes estimates, 'NAME=' drops one",
    )
    add("--kind", help="a kind of likelihood, such as conditional")
    add("--design", type=Path, metavar="FILE", help="rows to repeat in place of the data's")
    add("--censoring", help="a time, a column, or a distribution such as 'Uniform(12, 36)'")
    add("--baseline", help="for a Cox model, a distribution such as 'Weibull(1.5, 10)'")
    add("--seed", type=int, help="make the draws repeatable")
    add("--replicates", type=int, help="of a simulation")
    add("--workers", type=int, help="processes (default: every core, for a long job)")
    add("--plot", type=Path, metavar="FILE.png", help="also draw the chances against n, and the bump function")
    ask = parser.add_argument_group("the question (default: --strong 0.8)").add_mutually_exclusive_group().add_argument
    ask("--n", type=int, nargs="+", help="the chances at these sizes")
    ask("--strong", type=float, help="the size that gives this chance of strong evidence")
    ask("--power", type=float, help="the size that gives this power at a one-sided 2.5%%")
    ask("--looks", type=int, nargs="+", help="the chances with a look at each of these sizes")


def _truth(model: "Model", given: list[str]) -> dict[str, Any]:
    truth = dict(model.fit().estimates.items()) if "fit" in given else {}
    truth |= {name: literal(text) for name, text in settings([e for e in given if e != "fit"], "truth").items()}
    for name, value in truth.items():
        if not isinstance(value, float) and value != "":
            raise ModelError(f"--truth takes NAME=NUMBER or the word fit, but {name!r} is {value!r}.")
    return {name: value for name, value in truth.items() if value != ""}


def _plan(options: argparse.Namespace) -> "Plan":
    from bayeskit.api.model import Model

    model = model_of(options)
    if not isinstance(model, Model):
        raise NotApplicableError("A plan draws outcomes, so its model must come from bk.Model or bk.formula.")
    return model.plan(
        options.target,
        options.null,
        options.alternative,
        options.k[0] if len(options.k) == 1 else options.k,
        _truth(model, options.truth),
        options.seed,
        censoring=literal(options.censoring),
        baseline=literal(options.baseline),
        **{name: getattr(options, name) for name in ("kind", "design", "replicates", "workers")},
    )


def _answer(plan: "Plan", options: argparse.Namespace) -> "tuple[pd.DataFrame, str]":
    """The table, and the same for reading."""
    if options.looks or options.n:
        table = plan.sequential(options.looks, by_look=True) if options.looks else plan.probabilities(options.n)
        return table, table.round(4).to_string()
    n = plan.sample_size(options.strong, power=options.power)
    return plan.probabilities([int(n)]).assign(**n.neyman_pearson), n.summary()


def run(options: argparse.Namespace) -> None:
    from bayeskit.reporting.text import records_as
    from bayeskit.storage.files import writable

    picture = options.plot and writable(options.plot, PICTURES)
    with contextlib.redirect_stdout(sys.stderr):
        plan = _plan(options)
        table, text = _answer(plan, options)
    records = table.assign(method=table.attrs["method"]).reset_index().to_dict("records")
    show(f"{plan}\n\n{text}\n" if options.format == "table" else records_as(options.format, records))
    if picture:
        from matplotlib.figure import Figure

        figure, n = Figure((12, 4), layout="constrained"), int(max(each["n"] for each in records))
        left, right = figure.subplots(1, 2)
        plan.plot(n * 3 // 2, left)
        plan.plot_bump(n, ax=right)
        figure.savefig(picture, dpi=150)
        tell(f"wrote {picture}")
