"""Fits 2,000 small, awkward data sets over every family, and checks the answers by brute force.

Each set gets a fit and every 1/8 interval. The maximum, and every limit of one parameter chosen at random, are
then held to a hand-written likelihood that SciPy maximises from many starts. The run fails on any wrong answer
or traceback, or if 0.5% of the sets raise ConvergenceError. Options: --sets, --first, --family.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import sys
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import optimize
from sweep_families import FAMILIES

import bayeskit as bk

DROP = np.log(8)
# In log-likelihood. Near a typical limit this is 0.01% of the interval's width.
TOLERANCE = 1e-3
OUTCOMES = ["right", "no maximum", "not estimable", "ConvergenceError", "wrong", "traceback"]


class Search:
    """Maximises a case's log-likelihood, perhaps with one entry held."""

    def __init__(self, case, rng, hint):
        self.case, self.rng, self.size = case, rng, len(case.scales)
        spreads = rng.choice([0.5, 2, 6], (300, 1))
        self.starts = np.vstack([hint, *case.starts, rng.normal(size=(300, self.size)) * spreads])
        self.given = len(self.starts)

    def loss(self, free, held):
        points = np.atleast_2d(free) if held is None else np.insert(np.atleast_2d(free), *held, axis=1)
        return np.nan_to_num(-self.case.loglik(points), nan=1e12, posinf=1e12, neginf=1e12).clip(None, 1e12)

    def climb(self, start, held, thorough):
        def with_slope(free):
            moves = np.diag(1e-6 * (1 + 0.01 * np.abs(free)))
            values = self.loss(np.vstack([free, free + moves, free - moves]), held)
            return values[0], (values[1 : len(free) + 1] - values[len(free) + 1 :]) / (2 * moves.diagonal())

        found = [(self.loss(start, held)[0], start)]
        for _ in range(3 if thorough else 1):
            point = optimize.minimize(
                with_slope, min(found, key=lambda pair: pair[0])[1], jac=True, options={"gtol": 1e-7, "maxiter": 300}
            ).x
            found.append((self.loss(point, held)[0], point))
            if thorough:
                settings = {"xatol": 1e-8, "fatol": 1e-9, "maxfev": 3000, "adaptive": True}
                point = optimize.minimize(
                    lambda free: self.loss(free, held)[0], point, method="Nelder-Mead", options=settings
                ).x
                found.append((self.loss(point, held)[0], point))
        return min(found, key=lambda pair: pair[0])

    def highest(self, held=None, thorough=False):
        starts = self.starts if held is None else np.delete(self.starts, held[0], axis=1)
        if not starts.shape[1]:
            return -self.loss(starts[:1], held)[0]
        order = np.argsort(self.loss(starts, held))
        picks = [0, len(starts) - self.given, *order[[0, 1, 3, 10, 30] + [2, 5, 7, 20, 60, 100] * thorough]]
        loss, point = min((self.climb(starts[pick], held, thorough) for pick in picks), key=lambda pair: pair[0])
        self.starts = np.vstack([point if held is None else np.insert(point, *held), self.starts])
        return -loss

    def reaching(self, goal, held=None):
        """The highest value, with a much harder search if a first one falls short of what bayeskit claims."""
        value = self.highest(held)
        if value < goal - TOLERANCE:
            for share in 1.5 ** np.arange(-7, 0) if held else ():
                self.highest((held[0], (1 - share) * self.best[held[0]] + share * held[1]))
                self.starts = np.vstack([self.best + 1.5 * (self.starts[0] - self.best), self.starts])
            value = max(value, self.highest(held, thorough=True))
        return value


def fault_in(case, fit, table, rng):
    """What brute force finds wrong, or None."""
    if case.listed:
        name, values, logs = case.listed
        inside = [value for value in values if any((table.lower <= value) & (value <= table.upper))]
        is_right = inside == values[logs >= logs.max() - DROP - 1e-10].tolist() and abs(fit.loglik - logs.max()) < 1e-8
        return None if is_right else f"the set of {name} differs"
    names = list(case.scales)
    hint = np.nan_to_num([float(case.scales[name][0](fit.estimates[name])) for name in names], posinf=15, neginf=-15)
    search = Search(case, rng, hint)
    top = search.reaching(fit.loglik)
    search.best = search.starts[0]
    if abs(top - fit.loglik) > TOLERANCE:
        return f"the maximum is {fit.loglik:.5f}, against {top:.5f}"
    index = int(rng.integers(len(names)))
    forward, cutoff = case.scales[names[index]][0], fit.loglik - DROP
    for _, row in table.loc[[names[index]]].dropna(subset="lower").iterrows():
        for side, sign in (("lower", -1), ("upper", 1)):
            limit, status = float(forward(row[side])), row[f"{side}_status"]
            other = float(forward(row["upper" if sign < 0 else "lower"]))
            if status == "crossed":
                found = search.reaching(cutoff, (index, limit))
                is_right = abs(found - cutoff) < TOLERANCE
            elif np.isinf(limit):
                far = sign * (12 + max(sign * other, 0) if np.isfinite(other) else 12)
                is_right = (found := search.reaching(cutoff, (index, far))) > cutoff - TOLERANCE
            else:
                found = search.reaching(cutoff, (index, limit))
                is_right = found > cutoff and search.highest((index, limit + sign * 1e-6)) < cutoff
            if not is_right:
                return f"{names[index]}: the drop at {row[side]:.6g} ({side}, {status}) is {fit.loglik - found:.5f}"
    return None


def has_no_maximum(case, rng):
    """Whether brute force too runs a scale off to nothing, or gains without end."""
    search = Search(case, rng, np.zeros(len(case.scales)))
    search.highest(thorough=True)
    scales = [
        index
        for index, name in enumerate(case.scales)
        if name in ("sigma", "shape", "kappa", "sigma_Intercept", "sigma_g")
    ]
    return bool(np.abs(search.starts[0][scales]).max(initial=0.0) > 8)


def run(job):
    family, seed = job
    rng, start = np.random.default_rng(seed), time.perf_counter()
    case = FAMILIES[family](rng)
    try:
        with warnings.catch_warnings(action="ignore", category=bk.EstimateWarning):
            fit = case.declare().fit(case.kind)
            table = fit.intervals()
    except bk.ConvergenceError as error:
        return "ConvergenceError", str(error)[:60], time.perf_counter() - start
    except bk.NotEstimableError as error:
        return "not estimable", str(error)[:90], time.perf_counter() - start
    except bk.UnboundedLikelihoodError:
        seconds = time.perf_counter() - start
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return (
                ("no maximum", "", seconds)
                if has_no_maximum(case, rng)
                else ("wrong", "said to have no maximum", seconds)
            )
    except Exception:
        return "traceback", traceback.format_exc(-2), time.perf_counter() - start
    seconds = time.perf_counter() - start
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        fault = fault_in(case, fit, table, rng)
    return "wrong" if fault else "right", fault or "", seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--family", nargs="+", default=list(FAMILIES), choices=FAMILIES)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.sets)
    jobs = [(options.family[seed % len(options.family)], seed) for seed in seeds]
    counts, times = Counter(), {family: [] for family in options.family}
    with ProcessPoolExecutor() as pool:
        for (family, seed), (outcome, detail, seconds) in zip(jobs, pool.map(run, jobs), strict=True):
            counts[family, outcome] += 1
            times[family].append(seconds)
            if detail:
                print(f"{family}, seed {seed}: {outcome}: {detail}", flush=True)
    print(f"\n{'':<22}", *OUTCOMES, "median s", "longest s", sep="  ")
    for family, seconds in times.items():
        cells = (f"{counts[family, outcome]:>{len(outcome)}}" for outcome in OUTCOMES)
        print(f"{family:<22}", *cells, f"{np.median(seconds):8.3f}", f"{max(seconds):9.2f}", sep="  ")
    totals = {outcome: sum(counts[family, outcome] for family in times) for outcome in OUTCOMES}
    print(f"{'all':<22}", *(f"{totals[outcome]:>{len(outcome)}}" for outcome in OUTCOMES), sep="  ")
    return int(totals["wrong"] + totals["traceback"] > 0 or totals["ConvergenceError"] >= 0.005 * len(jobs))


if __name__ == "__main__":
    sys.exit(main())
