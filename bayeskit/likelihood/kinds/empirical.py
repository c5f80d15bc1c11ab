"""Owen's empirical likelihood: of a user's estimating equations, or of a model's scores."""

import numpy as np

from bayeskit.declaration.distributions.mean_zero import MOST_EQUATIONS
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.criteria import Criterion
from bayeskit.likelihood.equations.empirical import Empirical
from bayeskit.likelihood.equations.means import common_dispersion, fitted, why_no_root, with_dispersion_held
from bayeskit.likelihood.equations.problem import EquationProblem
from bayeskit.likelihood.equations.systems import Part, System
from bayeskit.likelihood.independent import IndependentUnits
from bayeskit.likelihood.kinds import gmm
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.objective import Objective, RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array

CANDIDATES = 200
HULL = (
    "The empirical likelihood is zero outside the convex hull: wherever no weights on the data satisfy the equations."
)


def _criterion(base: Objective, system: System, start: Array, source: str, keeps: list[int] | None) -> Criterion:
    objective = Empirical(base, system, start)
    method = f"the empirical likelihood of {source} in {system.units}"
    return Criterion(objective, method, keeps, surplus=system.count - system.size, remark=HULL)


def _of_equations(problem: EquationProblem) -> Criterion:
    system, moments = problem.system, gmm.joint(problem)
    summit, source = moments.summits[0], f"{system.count:,} equation{'s' * (system.count > 1)}"
    start = summit.point
    if system.count > system.size:
        # GMM's estimates leave the equations unmet, so they may lie outside the hull.
        moves = np.random.default_rng(0).normal(size=(CANDIDATES, system.size)) @ summit.frame.solver.root.T
        start = Empirical(problem.squares, system, start).inside(start + moves * np.linspace(0, 3, CANDIDATES)[:, None])
    return _criterion(problem.squares, system, start, source, None)


def _of_scores(problem: Problem, held: int | None) -> Criterion:
    """A dispersion that is `held` has no equation, and its value has no effect on the others."""
    if problem.declaration.is_by_stratum:
        raise NotApplicableError("It needs each row's own score, which strata() and Cox's model lack. Try 'robust'.")
    full = problem.full
    if problem.block or full.objective.size > MOST_EQUATIONS:
        raise NotApplicableError(f"It allows {MOST_EQUATIONS} parameters, with no by= of many levels. Try 'robust'.")
    if full.objective.has_kinks or full.objective.edges:
        raise NotApplicableError("It needs scores that are smooth. For a median, use bk.empirical(values).")
    if not full.is_interior:
        raise NotApplicableError(f"{why_no_root(problem)} The scores then have no root.")
    free, base, keeps = fitted(problem), full.objective, None
    terms = [term for term in (term.informative() for term in problem.rowwise) if term.rows is not None and len(term.y)]
    if held is not None:
        terms, keeps = [with_dispersion_held(t, free) for t in terms], [j for j in range(len(free)) if j != held]
        base = RowObjective([with_dispersion_held(term, free) for term in problem.terms], problem.layout, range(0))
    units = IndependentUnits(problem.declaration)
    parts = [Part(term.with_predictors(base.bind).log_density(), term, units) for term in terms]
    return _criterion(base, System(parts, units, base.size, base.size), base.standard(free), "the scores", keeps)


def _likelihood(problem: Problem, target: Target | None) -> Likelihood:
    if isinstance(problem, EquationProblem):
        return problem.shared("empirical", lambda: _of_equations(problem))
    held = common_dispersion(problem.rowwise) if problem.layout.size > 1 else None
    if target is not None and held in nodes.positions(problem.lowered(target)):
        held = None
    return problem.shared(f"empirical without {held}", lambda: _of_scores(problem, held))


def eliminate(problem: Problem, target: Target) -> Shape:
    return problem.profile(_likelihood(problem, target), problem.quantity(target))


def compared(problem: Problem, target: Target) -> Shape:
    if not problem.declaration.is_equations:
        raise NotApplicableError("It is shown unasked only for estimating equations.")
    return eliminate(problem, target)


KIND = Kind(
    "empirical",
    "As in profile, with no distribution assumed: weights on the data are maximised out too.",
    eliminate,
    lambda problem: _likelihood(problem, None),
    compared=compared,
    allows_clusters=True,
)
