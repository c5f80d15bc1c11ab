"""Exact logistic and Poisson regression: one contrast's likelihood given the sufficient statistics of the rest."""

import numpy as np
from scipy.special import gammaln

from bayeskit.errors import NotApplicableError, UninformativeError
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.given_totals import require_whole, trials_of
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.lattices import TooLargeError, lattice
from bayeskit.numerics.network import Network
from bayeskit.numerics.newton import Local

MOST_EDGES = 10_000_000
MOST_PATTERNS = 2000
MOST_COLUMNS = 100
REMEDY = "Use kind='modified', which is close to it."


class ExactObjective(Objective):
    """A function of the contrast alone. `terms` are canonical, and `contrast` holds its coefficients."""

    levels, size, unimodal, has_walls = 0, 1, True, False

    def __init__(self, terms: list[Term], contrast: Array, budget: int) -> None:
        self.terms, self.logarithmic = [], np.ones(1, dtype=bool)
        too_large = NotApplicableError(
            f"The exact recursion is limited to {budget:,} steps, {MOST_PATTERNS:,} distinct rows and "
            f"{MOST_COLUMNS} parameters, and this problem needs more. {REMEDY}"
        )
        if len(contrast) > MOST_COLUMNS:
            raise too_large
        y, weights = (np.concatenate([getattr(term, name) for term in terms]) for name in ("y", "weights"))
        require_whole(weights)
        scores, offsets, columns = _columns(terms, contrast)
        is_binomial = trials_of(terms[0]) is not None
        trials = np.concatenate([np.asarray(trials_of(term)) for term in terms]) if is_binomial else np.ones(len(y))
        # Few-valued columns lead the order of the rows, so that each is finished with early.
        keys = np.column_stack([columns[:, np.argsort(np.ptp(columns, axis=0), kind="stable")], scores, offsets])
        _, first, codes = np.unique(-keys, axis=0, return_index=True, return_inverse=True)
        if len(first) > MOST_PATTERNS:
            raise too_large
        counts, sizes = (np.bincount(codes, weights * part).astype(np.int64) for part in (y, trials))
        columns, unit = columns[first], float(np.std(scores) or np.abs(scores).max())
        most, shift = (sizes, 0.0) if is_binomial else (_largest_counts(counts, columns), np.log(sizes))
        try:
            self.network = Network(
                counts, most, is_binomial, offsets[first] + shift, scores[first] / unit, columns, budget
            )
        except TooLargeError:
            raise too_large from None
        if self.network.moments(0.0)[2] < 1e-20:
            raise UninformativeError(
                f"Given the other sufficient statistics, its own has only one possible value. {REMEDY}"
            )
        ways = gammaln(trials + 1) - gammaln(trials - y + 1) if is_binomial else -y * np.log(sizes[codes])
        self.constant = float(weights @ (ways - gammaln(y + 1)))
        self.coordinates = Coordinates([(Predictor.scalar(0, unit), np.ones(1))], 1, range(0))

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        total, mean, variance = self.network.moments(float(point[0]))
        return Local(-total, np.array([-mean]), Arrow.of(np.array([[variance]])))

    def slopes(self, points: Array) -> tuple[Array, Array]:
        moments = -np.reshape([self.network.moments(point) for point in points[:, 0].tolist()], (-1, 3))
        return moments[:, 0], moments[:, 1:2]

    def starts(self) -> Array:
        return np.zeros((1, 1))


def _columns(terms: list[Term], contrast: Array) -> tuple[Array, Array, Array]:
    """Each row's score for the contrast, its offset, and its whole-number scores for the other parameters."""
    axes, offsets, designs = np.eye(len(contrast)), [], []
    for term in terms:
        (predictor,) = term.predictors
        offsets.append(np.broadcast_to(predictor.offset, len(term.y)))
        designs.append(np.broadcast_to(predictor.along(axes).T, (len(term.y), len(axes))))
    design, pivot = np.vstack(designs), int(np.abs(contrast).argmax())
    scores = design[:, pivot] / contrast[pivot]
    others = np.delete(design - np.outer(scores, contrast), pivot, axis=1)
    if not others[scores != 0].any():
        raise NotApplicableError("No other parameter bears on its rows, so conditioning would give the profile.")
    ones = np.ones(len(design))
    has_total = bool(np.allclose(others @ np.linalg.lstsq(others, ones)[0], ones, rtol=0, atol=1e-8))
    columns = [ones.astype(np.int64)] * has_total
    for column in others.T:
        whole = lattice(column - column.min() * has_total)
        if whole is None:
            raise NotApplicableError(
                "Another covariate is continuous, so given its sufficient statistic almost no other outcomes are "
                "possible. Round it coarsely or group it. Or use kind='modified', which needs neither."
            )
        columns += [whole] * bool(whole.any())
    return scores, np.concatenate(offsets), np.array(columns, dtype=np.int64).reshape(-1, len(design)).T


def _largest_counts(counts: Array, columns: Array) -> Array:
    """Bounds on Poisson counts, from the conditioning sums whose scores are of one sign."""
    scores = np.abs(columns[:, (columns >= 0).all(axis=0) | (columns <= 0).all(axis=0)])
    with np.errstate(all="ignore"):
        most = np.where(scores > 0, (counts @ scores) / scores, np.inf).min(axis=1, initial=np.inf)
    if np.isinf(most).any():
        raise NotApplicableError(f"The other sufficient statistics put no limit on some counts. {REMEDY}")
    return most.astype(np.int64)
