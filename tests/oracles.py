"""Likelihoods written out by hand and maximised by SciPy. Nothing here uses bayeskit's machinery."""

import itertools

import numpy as np
from scipy import optimize, special, stats

INVERSE_LINKS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "inverse": lambda eta: 1 / eta,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}


def extended_log(x, least=1e-5):
    """The logarithm, continued smoothly below `least`, because SLSQP steps outside its constraints."""
    short = np.minimum(x - least, 0) / least
    return np.log(np.maximum(x, least)) + short - short**2 / 2


def glm_loglik(family, link, design, y, trials):
    """A function of the coefficients, followed by the log of the family's other parameter if it has one."""

    def loglik(theta):
        eta = design @ theta[: design.shape[1]]
        mean, extra = INVERSE_LINKS[link](eta), np.exp(min(theta[-1], 50))
        if family in ("bernoulli", "binomial"):
            if link in ("logit", "probit"):
                log_cdf = special.log_expit if link == "logit" else special.log_ndtr
                logs = y * log_cdf(eta) + (trials - y) * log_cdf(-eta)
            elif link == "cloglog":
                logs = y * np.where(eta < -30, eta, np.log(mean)) - (trials - y) * np.exp(np.minimum(eta, 50))
            else:
                logs = y * (eta if link == "log" else extended_log(mean)) + (trials - y) * extended_log(1 - mean)
            return np.sum(logs + np.log(special.comb(trials, y)))
        if family == "poisson":
            logs = y * (eta if link == "log" else extended_log(mean))
            return np.sum(logs - mean - special.gammaln(y + 1))
        if family == "normal":
            return np.sum(-(((y - mean) / extra) ** 2) / 2 - np.log(extra * np.sqrt(2 * np.pi)))
        if family == "beta":
            return stats.beta.logpdf(y, mean * extra, (1 - mean) * extra).sum()
        mean, shape = mean if link == "log" else np.maximum(mean, 1e-3), extra if family == "gamma" else 1.0
        return np.sum(shape * np.log(shape * y / mean) - shape * y / mean - np.log(y) - special.gammaln(shape))

    return loglik


def walls(family, link, design):
    """The inequalities that keep every row's mean in its range, or None."""
    binary = family in ("bernoulli", "binomial")
    width = design.shape[1]
    if link == "identity" and binary:
        return lambda theta: np.concatenate([design @ theta, 1 - design @ theta])
    if link == "log" and binary:
        return lambda theta: -design @ theta
    if link in ("identity", "inverse") and family != "normal":
        return lambda theta: design @ theta[:width]
    return None


def best(loglik, starts, fixed=None, inequalities=None):
    """The largest value from any start, with `fixed = (index, value)` held."""

    def whole(free):
        return free if fixed is None else np.insert(free, *fixed)

    def loss(free):
        return min(np.nan_to_num(-loglik(whole(free)), nan=1e10), 1e10)

    found = []
    with np.errstate(all="ignore"):
        for start in starts:
            free = start if fixed is None else np.delete(start, fixed[0])
            if not len(free):
                return -loss(free)
            if inequalities is None or inequalities(whole(free)).min() >= 0:
                found.append(-loss(free))
            if inequalities is None:
                free = optimize.minimize(loss, free, method="Nelder-Mead").x
                free = optimize.minimize(loss, free, method="BFGS", jac="3-point", options={"gtol": 1e-8}).x
            else:
                constraint = {"type": "ineq", "fun": lambda free: inequalities(whole(free))}
                settings = {
                    "method": "SLSQP",
                    "constraints": constraint,
                    "options": {"ftol": 1e-13, "maxiter": 300},
                }
                # First the nearest point well inside the walls, then two rounds, since one often stops short.
                inside = {"type": "ineq", "fun": lambda free: inequalities(whole(free)) - 1e-3}
                free = optimize.minimize(lambda z, start=free: np.sum((z - start) ** 2), free, constraints=inside).x
                for _ in range(2):
                    free = optimize.minimize(loss, free, jac="3-point", **settings).x
                if inequalities(whole(free)).min() < -1e-8:
                    continue
            found.append(-loss(free))
    return max(found, default=-np.inf)


def two_arm_profile(events, trials, measure, value):
    """The profile of a difference, ratio or odds ratio of two risks, relative to its maximum."""

    def loglik(first):
        second = {
            "difference": lambda: first + value,
            "ratio": lambda: first * value,
            "odds": lambda: first * value / (1 - first + first * value),
        }[measure]()
        risks = np.clip([first, second], 0, 1)
        return np.sum(special.xlogy(events, risks) + special.xlog1py(trials - events, -risks))

    lowest = max(0.0, -value) if measure == "difference" else 0.0
    highest = min(1.0, {"difference": 1 - value, "ratio": 1 / max(value, 1e-300), "odds": 1.0}[measure])
    inner = optimize.minimize_scalar(
        lambda share: -loglik(lowest + (highest - lowest) * special.expit(share)),
        bounds=(-30, 30),
        options={"xatol": 1e-9},
    )
    observed = events / trials
    return -inner.fun - np.sum(special.xlogy(events, observed) + special.xlog1py(trials - events, -observed))


def enumerated_conditional(design, y, trials, strata):
    """The conditional log-likelihood, by listing every outcome with each stratum's total."""
    tables = []
    for stratum in np.unique(strata):
        rows = strata == stratum
        total = int(y[rows].sum())
        tops = np.full(rows.sum(), total) if trials is None else trials[rows]
        outcomes = np.array([row for row in itertools.product(*(range(top + 1) for top in tops)) if sum(row) == total])
        outcomes = np.vstack([y[rows], outcomes])
        ways = -special.gammaln(outcomes + 1) if trials is None else np.log(special.comb(tops, outcomes))
        tables.append((outcomes @ design[rows], ways.sum(axis=1)))

    def loglik(beta):
        logs = [statistics @ beta + ways for statistics, ways in tables]
        return sum(each[0] - np.logaddexp.reduce(each[1:]) for each in logs)

    return loglik


def efron_loglik(design, time, died, entry, strata):
    """Cox's partial log-likelihood with Efron's ties, one risk set at a time."""
    sets = []
    for stratum, moment in set(zip(strata[died > 0], time[died > 0], strict=True)):
        at_risk = (strata == stratum) & (entry < moment) & (moment <= time)
        failing = at_risk & (time == moment) & (died > 0)
        sets += [(at_risk - failing * tie / failing.sum()) for tie in range(failing.sum())]
    with np.errstate(divide="ignore"):
        shares = np.log(sets)

    def loglik(beta):
        hazards = design @ beta
        return hazards[died > 0].sum() - np.logaddexp.reduce(shares + hazards, axis=1).sum()

    return loglik


def empirical_limits(statistic, count, k, claimed):
    """The least and the most of a weighted statistic, over the weights whose likelihood ratio is at least 1/k.

    The search begins up the slope from equal weights, and then from random ones until it gets as far as is claimed.
    """
    enough = {"type": "eq", "fun": lambda logs: np.sum(special.log_softmax(logs) + np.log(count)) + np.log(k)}
    options = {"method": "SLSQP", "constraints": enough, "tol": 1e-13, "options": {"maxiter": 500}}

    def least(sign, goal):
        def signed(logs):
            return sign * statistic(special.softmax(logs))

        best, starts = np.inf, np.random.default_rng(0).normal(size=(60, count))
        for start in [-optimize.approx_fprime(np.zeros(count), signed), *starts]:
            found = optimize.minimize(signed, start / np.linalg.norm(start), **options)
            best = min(best, found.fun) if abs(enough["fun"](found.x)) < 1e-7 else best
            if best < sign * goal + 1e-6:
                break
        return sign * best

    return least(1, claimed[0]), least(-1, claimed[1])
