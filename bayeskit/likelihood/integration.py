"""The integral of a likelihood over its parameters' priors, with one parameter held."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, reduce

import numpy as np
from scipy import special

from bayeskit.declaration.distributions.base import plain
from bayeskit.declaration.parameters import Parameter
from bayeskit.errors import BayeskitError, NotApplicableError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import take_rows
from bayeskit.likelihood.prior_trees import prior_tree
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.sufficiency import without_repeats
from bayeskit.likelihood.terms import lower_terms
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local, maximise

MOST_DIMENSIONS = 20
MOST_WORK = 100_000_000
# For up to three dimensions, the reach and the step of a product rule on the inverse sinh scale.
GRIDS = {1: (14.0, 0.05), 2: (7.0, 0.15), 3: (4.5, 0.28)}
SOBOL_POINTS = 2**14


@cache
def _rule(size: int, variant: int) -> tuple[Array, Array]:
    """Points, and the logs of their weights, for an integrand that is roughly standard normal. Variants differ."""
    if not size:
        return np.zeros((1, 0)), np.zeros(1)
    if size in GRIDS:
        reach, step = GRIDS[size]
        axis = np.arange(-reach, reach, step) + step * variant / 3
        grid = np.stack(np.meshgrid(*[axis] * size), axis=-1).reshape(-1, size)
        return np.sinh(grid), np.log(step * np.cosh(grid)).sum(axis=1)
    from scipy import stats

    shares = stats.qmc.Sobol(size + 1, rng=variant).random(SOBOL_POINTS).clip(1e-12, 1 - 1e-12)
    proposal = stats.multivariate_t(np.zeros(size), df=7)
    points = special.ndtri(shares[:, 1:]) * np.sqrt(7 / special.chdtri(7, shares[:, :1]))
    return points, -proposal.logpdf(points) - np.log(SOBOL_POINTS)


class Integral:
    """It runs over each prior's own unbounded scale, so that the integrand is smooth where a prior ends."""

    def __init__(self, problem: Problem, held: int | None) -> None:
        self._problem, self._held = problem, held
        self._others = np.flatnonzero(np.arange(problem.layout.size) != held)
        self.size = len(self._others)
        rows = sum(len(term.y) for term in problem.terms)
        if self.size > MOST_DIMENSIONS or rows * len(_rule(min(self.size, 4), 0)[1]) > MOST_WORK:
            raise NotApplicableError(
                f"It can average over {MOST_DIMENSIONS} parameters, and {MOST_WORK:,} points times rows; here "
                f"there are {self.size:,} parameters and {rows:,} rows. Try kind='modified'."
            )
        own = None if held is None else problem.layout.parameter_at(held)
        self._layout = layout = Layout(
            replace(p, range=p.prior.prior_range()) if p.prior and p is not own else p
            for p in problem.layout.parameters.values()
        )
        # Each row is read at thousands of points, so even a few are worth merging.
        terms = [
            without_repeats(term.informative(), least=2)
            for term in lower_terms(problem.declaration, layout, fixed=problem.fixed)[0]
        ]
        self._sums = [RowSum(term.walled_density(), term.weights) for term in terms if len(term.y)]
        self._sums += [part for parameter in layout.parameters.values() for part in self._prior_sums(parameter)]
        self._constant, self._rows = sum(part.constant for part in self._sums), sum(len(term.y) for term in terms)
        self._logarithmic = np.array([not layout.parameter_at(j).range.is_real for j in self._others.tolist()])

    @property
    def rule_name(self) -> str:
        rule = "the trapezoid rule" if self.size in GRIDS else "quasi-Monte Carlo"
        return f"{rule} on {len(_rule(self.size, 0)[1]):,} points about the mode"

    def _prior_sums(self, parameter: Parameter) -> list[RowSum]:
        rows = np.flatnonzero(np.array(self._layout.positions[parameter.name]) != self._held)
        return [RowSum(take_rows(rows)(prior_tree(parameter, self._layout)), np.ones(len(rows)))] if len(rows) else []

    def _whole(self, others: Array, entry: float) -> Array:
        points = np.full((*others.shape[:-1], self._layout.size), entry)
        points[..., self._others] = others
        return points

    def _values(self, points: Array) -> Array:
        batches = spans(len(points), 200_000 // min(self._rows + 1, 1024))
        values = np.concatenate([sum(part.values(points[batch]) for part in self._sums) for batch in batches])
        return np.where(np.isnan(values), -np.inf, values)

    @cached_property
    def _starts(self) -> Array:
        """Draws from the priors, and the estimates if there are any."""
        rng, values = np.random.default_rng(0), {}
        for name, parameter in self._layout.parameters.items():
            prior, shape = parameter.prior, (40, parameter.length)
            is_drawn = prior is not None and (parameter.length > 1 or self._held not in self._layout.positions[name])
            values[name] = (
                prior.draw(rng, shape, *map(plain, prior.arguments.values())) if prior and is_drawn else np.zeros(shape)
            )
        starts = self._layout.free(values)
        with suppress(BayeskitError):
            full = self._problem.full
            fitted = self._layout.free(self._problem.layout.natural(full.objective.free(full.summits[0].anchor.point)))
            starts = np.vstack([np.where(np.isfinite(fitted), fitted, starts[:3]), starts])
        return starts[:, self._others]

    def log(self, entry: float, variant: int = 0) -> float:
        """With the held parameter at this entry of its unconstrained scale."""
        points, weights = _rule(self.size, variant)
        if self.size:

            def local(others: Array) -> Local:
                whole = reduce(Local.plus, (part.local(self._whole(others, entry)) for part in self._sums))
                information = whole.information.dense[np.ix_(self._others, self._others)]
                return Local(whole.value, whole.gradient[self._others], Arrow.of(information))

            start = self._starts[self._values(self._whole(self._starts, entry)).argmax()]
            mode = maximise(local, start, self._logarithmic, tolerance=1e-8)
            if mode is None:
                return -np.inf
            root = self._fitted_root(mode.point, mode.frame.solver.root, entry)
            points, weights = mode.point + points @ root.T, weights + np.linalg.slogdet(root)[1]
        return float(special.logsumexp(self._values(self._whole(points, entry)) + weights)) + self._constant

    def _fitted_root(self, mode: Array, root: Array, entry: float) -> Array:
        """The curvature's axes, each rescaled if the integrand shows it to mislead, as it does at a kink or an edge."""
        factors = 2.0 ** np.arange(-30, 12)
        moves = factors[:, None, None] * root.T
        sides = (
            self._values(self._whole(mode + sign * moves, entry).reshape(-1, self._layout.size)) for sign in (-1, 1)
        )
        drops = self._values(self._whole(mode[None], entry)) - np.maximum(*sides).reshape(len(factors), -1)
        reached = factors[np.argmax((drops > 0.25) | (factors == factors[-1])[:, None], axis=0)]
        return root * np.where((reached < 0.3) | (reached > 5), reached, 1.0)
