"""Whether two likelihoods are probabilities of the same thing, so that their ratio means something."""

import numpy as np
import pandas as pd

from bayeskit.declaration.censoring import Window
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.strata import stratified
from bayeskit.errors import NotApplicableError, listing
from bayeskit.likelihood import nodes
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.objective import RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.spreads import common_sigma
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

REFUSED_KINDS = {
    "penalized": "each model has its own penalty",
    "robust": "the adjustment belongs to one target, not to a model",
    **dict.fromkeys(("empirical", "quasi", "gee", "gmm"), "neither is the probability of the outcomes"),
}


def require_comparable(kind: str, first: Problem, second: Problem) -> None:
    def refuse(reason: str) -> NotApplicableError:
        return NotApplicableError(f"These fits cannot be compared: {reason}.")

    for problem in (first, second):
        problem.require_declared("Checking that two fits are of the same rows")
    if kind in REFUSED_KINDS:
        raise refuse(f"{REFUSED_KINDS[kind]}. Compare the profile fits, or test the terms with model.test()")
    one, other = (list(problem.declaration.observed.values()) for problem in (first, second))
    if first.count != second.count:
        raise refuse(
            f"they use different rows, {first.count:,.10g} and {second.count:,.10g}. Fit both to the same rows"
        )
    if {each.distribution.support.whole for each in one} != {
        each.distribution.support.whole for each in other
    } and kind != "partial":
        raise refuse("one gives its responses probabilities and the other densities, which depend on their units")
    frames = [problem.declaration.data for problem in (first, second)]
    if any("Dropped" in caution for problem in (first, second) for caution in problem.declaration.cautions) and all(
        frame is not None for frame in frames
    ):
        rows = [frame.index for frame in frames if frame is not None]
        if rows[0].name == rows[1].name and len(rows[0]) == len(rows[1]) and len(rows[0].symmetric_difference(rows[1])):
            raise refuse("they dropped different rows. Drop every incomplete row first, and fit both to the rest")
    if not _same_rows(
        *(
            np.vstack([_responses(problem, each, kind) for each in problem.declaration.observed.values()])
            for problem in (first, second)
        )
    ):
        names = dict.fromkeys(each.name for each in (*one, *other))
        given = ", or the strata that they are conditioned on," * (kind in ("conditional", "partial"))
        raise refuse(
            f"their responses ({listing(names)}){given} differ in some rows. "
            "Fit both to the same ones, on the same scale"
        )
    if kind == "marginal" and not _same_rows(_known_spreads(first), _known_spreads(second)):
        raise refuse("they scale their residuals by different known SDs. Compare the profile fits")
    if kind == "marginal" and not _same_span(first, second):
        raise refuse(
            "their fixed effects differ, and so do the residuals that REML describes. Compare the profile fits"
        )


def _responses(problem: Problem, observed: Observed, kind: str) -> Array:
    """For each row, all that its probability is the probability of; and last its weight."""
    y = observed.outcomes
    # The components of a row are hashed into one number.
    columns = [
        y if y.ndim == 1 else y @ np.sqrt(np.arange(2, y.shape[1] + 2) + np.pi),
        np.maximum(observed.known.get("n", 1.0), 0),
    ]
    columns += [*_ends(observed.censoring), *_ends(observed.truncation)]
    keys = np.zeros(1)
    if kind in ("conditional", "partial") and problem.declaration.strata is not None:
        # Strata are known by who is in them, not by their labels.
        codes = stratified(problem.declaration).codes
        keys = np.bincount(codes, np.sin(observed.outcomes + 1) * observed.frequencies).round(8)[codes]
    return np.column_stack(np.broadcast_arrays(*columns, keys, observed.frequencies))


def _ends(window: Window | None) -> list[Array]:
    ends = (None, None) if window is None else (window.after, window.until)
    return [
        np.where(window.rows, end, side * np.inf)
        if window and isinstance(end, np.ndarray)
        else np.full(1, side * np.inf)
        for end, side in zip(ends, (-1, 1), strict=True)
    ]


def _same_rows(first: Array, second: Array) -> bool:
    """Whatever their order, and whether they are repeated or weighted."""
    rows = pd.DataFrame(np.vstack([first[:, :-1], second[:, :-1]]))
    balance = pd.Series(np.append(first[:, -1], -second[:, -1])).groupby([rows[column] for column in rows]).sum()
    return bool(np.abs(balance).max() < 1e-9)


def _known_spreads(problem: Problem) -> Array:
    """Each row's known multiple of the SD, and its weight."""
    common = common_sigma(problem.terms, problem.layout.size)
    multiples = common[1] if common else [np.ones(1)] * len(problem.terms)
    pairs = zip(multiples, problem.terms, strict=True)
    return np.vstack([np.column_stack(np.broadcast_arrays(own.round(12), term.weights)) for own, term in pairs])


def _same_span(first: Problem, second: Problem) -> bool:
    (rank, fitted), (other_rank, other) = _least_squares(first), _least_squares(second)
    return rank == other_rank and bool(np.allclose(fitted, other, rtol=0, atol=1e-8 * np.abs(fitted).max()))


def _least_squares(problem: Problem) -> tuple[int, Array]:
    """The number of coefficients in the means, and the moments of the residuals that least squares leaves."""
    terms = [
        Term(term.name, Normal, term.y, {"mu": term.arguments["mu"], "sigma": np.ones(1)}, term.weights)
        for term in (problem.setting.unscaled_terms if isinstance(problem, MixedProblem) else problem.terms)
    ]
    objective = RowObjective(terms, problem.layout, problem.block)
    point = objective.starts()[0] if objective.size else np.zeros(0)
    residuals = np.concatenate([term.y - nodes.value(term.arguments["mu"], point) for term in objective.bound])
    weights = np.concatenate([term.weights for term in terms])
    return objective.size, np.array(
        [np.average(np.abs(residuals) ** power, weights=weights) ** (1 / power) for power in (1, 2, 4)]
    )
