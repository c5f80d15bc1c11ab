"""Distributions of rows given their stratum's total, with exact derivatives in the linear predictor.

Rows are sorted by stratum. Each class gives the log density per stratum, up to a constant; its score per
row; and the information about the coefficients of a design.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.numerics import special
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.whitening import weighted_gram

# Terms below exp(-NEGLIGIBLE) of a sum are lost in its rounding.
NEGLIGIBLE = 40.0


@dataclass(frozen=True)
class Strata:
    """Consecutive runs of rows."""

    sizes: Array

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts, axis=-1)

    def maxima(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts, axis=-1)

    def to_rows(self, values: Array) -> Array:
        return np.repeat(values, self.sizes, axis=-1)


class Multinomial:
    """Poisson counts given their total; equally, which of a matched set is its one case.

    A row stands for `exposure` rows with the same predictor.
    """

    def __init__(self, strata: Strata, counts: Array, exposure: Array, predictor: Array) -> None:
        self.strata = strata
        shifted = predictor - strata.to_rows(strata.maxima(predictor))
        odds = exposure * np.exp(shifted)
        self.totals, normaliser = strata.sums(counts), strata.sums(odds)
        self.expected = odds * strata.to_rows(self.totals / normaliser)
        self.log_density = strata.sums(counts * shifted) - self.totals * np.log(normaliser)
        self.score = counts - self.expected

    def information(self, design: Array) -> Array:
        sums = self.strata.sums(design.T * self.expected).T
        return weighted_gram(design, self.expected, design) - weighted_gram(sums, 1 / self.totals, sums)


class NoncentralHypergeometric:
    """Binomial counts on the logit scale given their total, which must be neither none nor all.

    The probability of the total is a discrete Fourier inversion of its characteristic function. Each
    stratum's intercept is first set so that the total is about its mean. The sum then has no cancellation
    and at most about 45 terms above rounding error, so the cost is linear in the rows at any stratum size.
    """

    def __init__(self, strata: Strata, counts: Array, trials: Array, predictor: Array) -> None:
        self.strata, self.trials = strata, trials
        totals, sizes = strata.sums(counts), strata.sums(trials)
        logit = tilt(strata, totals, trials, predictor)
        chance, complement = special.expit(logit), special.expit(-logit)
        angles, shares = _frequencies(strata.sums(trials * chance * complement), totals, sizes)
        success = chance * strata.to_rows(np.exp(1j * angles))
        factors = complement + success
        powers = factors if (trials == 1).all() else factors**trials
        terms = shares * np.multiply.reduceat(powers, strata.starts, axis=-1) * np.exp(-1j * angles * totals)
        probability = terms.real.sum(axis=0)
        self._weights, self._chances = terms / probability, success / factors
        self._row_weights = strata.to_rows(self._weights)
        self.expected = trials * (self._row_weights * self._chances).real.sum(axis=0)
        self.log_density = strata.sums(counts * logit - trials * special.softplus(logit)) - np.log(probability)
        self.score = counts - self.expected

    def information(self, design: Array) -> Array:
        own = self.trials * (self._row_weights * self._chances * (1 - self._chances)).real.sum(axis=0)
        deviations = self.trials * self._chances - self.expected
        sums = np.zeros((design.shape[1], self._weights.size), dtype=complex)
        for index, column in enumerate(design.T):
            sums[index] = self.strata.sums(deviations * column).ravel()
        return weighted_gram(design, own, design) + ((sums * self._weights.ravel()) @ sums.T).real


def tilt(strata: Strata, totals: Array, trials: Array, predictor: Array) -> Array:
    """Add to each stratum the intercept at which its expected total is about the one observed."""
    sizes = strata.sums(trials)
    overall = np.log(totals / (sizes - totals))
    low, high = overall - strata.maxima(predictor), overall + strata.maxima(-predictor)
    intercept = overall - strata.sums(trials * predictor) / sizes
    for _ in range(200):
        logit = predictor + strata.to_rows(intercept)
        chance = special.expit(logit)
        miss = strata.sums(trials * chance) - totals
        far = np.abs(miss) > 0.25
        if not far.any():
            break
        low, high = np.where(miss < 0, intercept, low), np.where(miss > 0, intercept, high)
        newton = intercept - miss / strata.sums(trials * chance * (1 - chance))
        intercept = np.where(far, np.where((low < newton) & (newton < high), newton, (low + high) / 2), intercept)
    return logit


def _frequencies(variance: Array, totals: Array, sizes: Array) -> tuple[Array, Array]:
    """The angles at which to evaluate each stratum's characteristic function, and their shares of the sum."""
    # With period N the inversion also counts totals that are N away: impossible, or negligible by Bernstein.
    tail = NEGLIGIBLE / 3 + np.sqrt(NEGLIGIBLE**2 / 9 + 2 * NEGLIGIBLE * np.nan_to_num(variance))
    period = np.ceil(np.minimum(np.maximum(totals, sizes - totals), tail) + 1)
    period += 1 - period % 2  # An odd period avoids the angle π, where a factor can vanish.
    # The characteristic function is at most exp(-variance (1 - cos angle)).
    widest = np.arccos(np.fmax(1 - NEGLIGIBLE / variance, -1))
    last = np.floor(np.minimum(widest / (2 * np.pi) * period + 1, period / 2))
    steps = np.arange(int(last.max()) + 1)[:, None]
    shares = np.where(steps == 0, 1.0, 2.0) * (steps <= last) / period
    return 2 * np.pi * np.minimum(steps, last) / period, shares
