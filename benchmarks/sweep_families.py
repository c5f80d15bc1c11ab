"""For the sweep: small, awkward data for each family, and its log-likelihood written out by hand.

Nothing here uses bayeskit's machinery. Each log-likelihood takes a matrix with a row for each point: the
coefficients, and then the family's other parameters on an unbounded scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeskit as bk

LOG, PLAIN = (np.log, np.exp), (np.asarray, np.asarray)
LOGIT, FISHER = (special.logit, special.expit), (np.arctanh, np.tanh)
ABOVE_ONE = (lambda value: np.log(value - 1), lambda free: 1 + np.exp(free))


@dataclass
class Case:
    """`scales` maps each parameter, in order, to its way onto the unbounded scale and back."""

    declare: Callable[[], bk.Model]
    loglik: Callable[[np.ndarray], np.ndarray]
    scales: dict
    kind: str | None = None
    # For an integer target: its name, its values, and the profile log-likelihood at each.
    listed: tuple | None = None
    starts: list = field(default_factory=list)


def covariates(rng):
    """8 to 40 rows, with a rare indicator and often a nearly collinear column."""
    rows = int(rng.integers(8, 41))
    data = pd.DataFrame({"x": rng.normal(size=rows)})
    if rng.random() < 0.7:
        data["z"] = 1.0 * (np.arange(rows) < rng.integers(2, rows // 2 + 1))
    if rng.random() < 0.35:
        data["w"] = data.x + rng.normal(0, rng.choice([0.05, 0.3]), rows)
    design = np.column_stack([np.ones(rows), data])
    eta = design @ np.append(rng.choice([-2.0, -0.5, 1.0]), rng.normal(0, 0.7, data.shape[1]))
    return data, design, eta, list(data.columns)


def rising(a, count):
    """log Γ(a + count) − log Γ(a) − count log a for a whole count, as a plain sum so that a may be huge."""
    steps = np.arange(max(int(np.max(count)), 1))
    return np.sum(np.log1p(steps / a[..., None]) * (steps < count[..., None]), axis=-1)


def log_negative_binomial(y, eta, alpha):
    return y * eta - (y + alpha) * np.log1p(np.exp(eta) / alpha) + rising(alpha, y) - special.gammaln(y + 1)


def log_beta_binomial(y, n, eta, kappa):
    excess = rising(special.expit(eta) * kappa, y) + rising(special.expit(-eta) * kappa, n - y) - rising(kappa, n)
    return log_binomial(y, n, eta) + excess


def log_binomial(y, n, eta, log_cdf=special.log_expit):
    return y * log_cdf(eta) + (n - y) * log_cdf(-eta) + np.log(special.comb(n, y))


def log_poisson(y, eta):
    return y * eta - np.exp(eta) - special.gammaln(y + 1)


def log_student(z, nu):
    nu = np.minimum(nu, 1e15)
    constant = np.where(
        nu < 300, -special.betaln(nu / 2, 0.5) - np.log(nu) / 2, log_normal(0) - 1 / (4 * nu) + 1 / (24 * nu**3)
    )
    return constant - (nu + 1) / 2 * np.log1p(z**2 / nu)


def log_gamma(d, eta, shape):
    x = shape * d.y * np.exp(-eta)
    return np.where(
        d.seen, shape * np.log(x) - x - special.gammaln(shape) - np.log(d.y), np.log(special.gammaincc(shape, x))
    )


def log_weibull(d, eta, shape):
    z = shape * (np.log(d.y) - eta)
    return d.seen * (np.log(shape) + z - np.log(d.y)) - np.exp(z)


def log_lognormal(d, eta, sigma):
    z = (np.log(d.y) - eta) / sigma
    return np.where(d.seen, -(z**2) / 2 - np.log(sigma * d.y * np.sqrt(2 * np.pi)), special.log_ndtr(-z))


def located(log_density):
    return lambda d, eta, sigma, *rest: log_density((d.y - eta) / sigma, *rest) - np.log(sigma)


def log_normal(z):
    return -(z**2 + np.log(2 * np.pi)) / 2


def log_beta(d, eta, kappa):
    a, b = special.expit(eta) * kappa, special.expit(-eta) * kappa
    return (a - 1) * np.log(d.y) + (b - 1) * np.log1p(-d.y) - special.betaln(a, b)


def log_inflated(d, eta, psi):
    return np.logaddexp(np.log(psi) + log_poisson(d.y, eta), np.where(d.y == 0, np.log1p(-psi), -np.inf))


def noise(draw):
    return lambda rng, eta, n: eta + draw(rng, len(eta))


SIGMA = {"sigma": LOG}
# For each: how to draw outcomes, the row log density, the other parameters, and the formula's options.
REGRESSIONS = {
    "normal": (noise(lambda rng, n: rng.normal(size=n)), located(log_normal), SIGMA, {}),
    "logistic": (
        noise(lambda rng, n: rng.logistic(size=n)),
        located(lambda z: special.log_expit(z) + special.log_expit(-z)),
        SIGMA,
        {},
    ),
    "laplace": (noise(lambda rng, n: rng.laplace(size=n)), located(lambda z: -np.abs(z) - np.log(2)), SIGMA, {}),
    "cauchy": (noise(lambda rng, n: rng.standard_cauchy(n)), located(lambda z: -np.log(np.pi * (1 + z**2))), SIGMA, {}),
    "student_t": (noise(lambda rng, n: rng.standard_t(4, n)), located(log_student), SIGMA | {"nu": ABOVE_ONE}, {}),
    "bernoulli": (
        lambda rng, eta, n: rng.binomial(1, special.expit(eta)),
        lambda d, eta: log_binomial(d.y, 1, eta),
        {},
        {},
    ),
    "binomial": (
        lambda rng, eta, n: rng.binomial(n, special.ndtr(eta)),
        lambda d, eta: log_binomial(d.y, d.n, eta, special.log_ndtr),
        {},
        {"trials": "n", "link": "probit"},
    ),
    "beta_binomial": (
        lambda rng, eta, n: rng.binomial(n, special.expit(rng.normal(eta))),
        lambda d, eta, kappa: log_beta_binomial(d.y, d.n, eta, kappa),
        {"kappa": LOG},
        {"trials": "n"},
    ),
    "poisson": (lambda rng, eta, n: rng.poisson(np.exp(eta)), lambda d, eta: log_poisson(d.y, eta), {}, {}),
    "negative_binomial": (
        lambda rng, eta, n: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, len(eta))).clip(0, 40),
        lambda d, eta, alpha: log_negative_binomial(d.y, eta, alpha),
        {"alpha": LOG},
        {},
    ),
    "zero_inflated_poisson": (
        lambda rng, eta, n: rng.poisson(np.exp(eta + 1)) * (rng.random(len(eta)) < 0.7),
        log_inflated,
        {"psi": LOGIT},
        {},
    ),
    "geometric": (
        lambda rng, eta, n: rng.geometric(special.expit(-eta)),
        lambda d, eta: special.log_expit(eta) + (d.y - 1) * special.log_expit(-eta),
        {},
        {},
    ),
    "beta": (lambda rng, eta, n: special.expit(rng.normal(eta)), log_beta, {"kappa": LOG}, {}),
    "exponential": (
        lambda rng, eta, n: rng.exponential(np.exp(eta)),
        lambda d, eta: log_weibull(d, eta, 1.0),
        {},
        {"event": "seen"},
    ),
    "weibull": (
        lambda rng, eta, n: np.exp(eta) * rng.weibull(1.5, len(eta)),
        log_weibull,
        {"shape": LOG},
        {"event": "seen"},
    ),
    "lognormal": (lambda rng, eta, n: rng.lognormal(eta), log_lognormal, SIGMA, {"event": "seen"}),
    "gamma": (lambda rng, eta, n: rng.gamma(2, np.exp(eta) / 2), log_gamma, {"shape": LOG}, {"event": "seen"}),
}


class Columns:
    def __init__(self, data):
        self.__dict__.update({name: data[name].to_numpy(float) for name in data})


def censored(rng, times):
    """Follow-up ends at random, for as few as a quarter of the rows to have an event."""
    ends = np.quantile(times, rng.choice([0.25, 0.6, 0.95])) * rng.lognormal(0, 0.5, len(times))
    return {"y": np.minimum(times, ends), "seen": (times <= ends) | (times == times.min())}


def regression(family, rng):
    draw, log_density, extras, options = REGRESSIONS[family]
    data, design, eta, terms = covariates(rng)
    data["n"] = rng.integers(1, 7, len(data))
    y = draw(rng, eta, data.n.to_numpy())
    data = data.assign(**censored(rng, y)) if "event" in options else data.assign(y=y)
    columns, width = Columns(data), design.shape[1]

    def loglik(points):
        others = [scale[1](points[:, [width + index]]) for index, scale in enumerate(extras.values())]
        return log_density(columns, points[:, :width] @ design.T, *others).sum(axis=1)

    starts = []
    if family in ("cauchy", "student_t", "laplace"):
        # Fits through a few rows, which is where these have their modes.
        for _ in range(300):
            rows = rng.choice(len(y), width, replace=False)
            beta = np.linalg.pinv(design[rows]) @ y[rows]
            scale = np.quantile(np.abs(y - design @ beta), rng.uniform(0.3, 0.7)) + 1e-3
            starts.append([*beta, np.log(scale), *[rng.normal(-1, 3)] * (family == "student_t")])
    scales = dict.fromkeys(["Intercept", *terms], PLAIN) | extras
    return Case(lambda: bk.formula(f"y ~ {' + '.join(terms)}", data, family, **options), loglik, scales, starts=starts)


def late_entry(rng):
    data, design, eta, terms = covariates(rng)
    entry = np.exp(eta) * rng.uniform(0, 0.7, len(eta))
    waits = np.exp(eta) * (rng.exponential(size=len(eta)) + (entry / np.exp(eta)) ** 1.5) ** (1 / 1.5) - entry
    data = data.assign(**censored(rng, waits), entry=entry)
    columns = Columns(data := data.assign(y=data.y + entry))

    def loglik(points):
        etas, shape = points[:, :-1] @ design.T, np.exp(points[:, -1:])
        z = shape * (np.log(columns.y) - etas)
        exposure = np.exp(z) * -np.expm1(shape * np.log(entry / columns.y))
        return (columns.seen * (np.log(shape) + z - np.log(columns.y)) - exposure).sum(axis=1)

    scales = dict.fromkeys(["Intercept", *terms], PLAIN) | {"shape": LOG}
    return Case(
        lambda: bk.formula(f"y ~ {' + '.join(terms)}", data, "weibull", event="seen", entry="entry"), loglik, scales
    )


def penalized(rng):
    data, design, eta, terms = covariates(rng)
    y = rng.binomial(1, special.expit(eta))

    def loglik(points):
        etas = points @ design.T
        weights = np.exp(special.log_expit(etas) + special.log_expit(-etas))
        roots = np.linalg.qr(np.nan_to_num(np.sqrt(weights)[:, :, None] * design), mode="r")
        return log_binomial(y, 1, etas).sum(axis=1) + np.log(np.abs(roots.diagonal(axis1=1, axis2=2))).sum(axis=1)

    scales = dict.fromkeys(["Intercept", *terms], PLAIN)
    return Case(
        lambda: bk.formula(f"y ~ {' + '.join(terms)}", data.assign(y=y), "bernoulli"), loglik, scales, "penalized"
    )


def two_spreads(rng):
    data, design, eta, terms = covariates(rng)
    group = 1.0 * (np.arange(len(eta)) % 2)
    y, width = rng.normal(eta, np.exp(group)), design.shape[1]

    def loglik(points):
        logs = points[:, [width]] + points[:, [width + 1]] * group
        return (log_normal((y - points[:, :width] @ design.T) * np.exp(-logs)) - logs).sum(axis=1)

    starts = [[*np.linalg.pinv(design[group == g]) @ y[group == g], *np.array([[-2, 3], [1, -3]])[g]] for g in (0, 1)]
    scales = dict.fromkeys(["Intercept", *terms, "sigma_Intercept", "sigma_g"], PLAIN)
    return Case(
        lambda: bk.formula(f"y ~ {' + '.join(terms)}", data.assign(y=y, g=group), sigma="~ g"),
        loglik,
        scales,
        starts=starts,
    )


def three_categories(rng, latent):
    y = np.searchsorted(np.quantile(latent, np.sort(rng.uniform(0.1, 0.9, 2))), latent)
    y[np.argsort(latent)[[0, len(y) // 2, -1]]] = [0, 1, 2]
    return y


def ordinal(rng):
    data, design, eta, terms = covariates(rng)
    y = three_categories(rng, rng.logistic(eta, rng.choice([0.3, 1])))

    def loglik(points):
        etas, infinite = points[:, :-2] @ design[:, 1:].T, np.full((len(points), 1), np.inf)
        cuts = np.hstack([-infinite, points[:, -2:], infinite])
        above, below = cuts[:, y + 1] - etas, cuts[:, y] - etas
        return (special.log_expit(above) + special.log_expit(-below) + np.log(-np.expm1(below - above))).sum(axis=1)

    scales = dict.fromkeys([*terms, "cut[0]", "cut[1]"], PLAIN)
    return Case(lambda: bk.formula(f"y ~ {' + '.join(terms)}", data.assign(y=y), "ordinal"), loglik, scales)


def categorical(rng):
    data, design, eta, terms = covariates(rng)
    y = three_categories(rng, rng.logistic(eta))

    def loglik(points):
        logits = np.concatenate(
            [np.zeros((len(points), 1, len(y))), points.reshape(len(points), 2, -1) @ design.T], axis=1
        )
        return special.log_softmax(logits, axis=1)[:, y, np.arange(len(y))].sum(axis=1)

    scales = {f"{term}[{level}]": PLAIN for level in (1, 2) for term in ("Intercept", *terms)}
    return Case(lambda: bk.formula(f"y ~ {' + '.join(terms)}", data.assign(y=y), "categorical"), loglik, scales)


def cox(rng):
    data, design, eta, terms = covariates(rng)
    data = data.assign(**censored(rng, rng.exponential(np.exp(-eta))))
    data["y"] = np.ceil(data.y / data.y.median() * rng.choice([4, 1000]))
    data["entry"] = np.floor(data.y * rng.random(len(data))) * (rng.random() < 0.3)
    time, seen, entry = (data[name].to_numpy() for name in ("y", "seen", "entry"))
    sets = [
        ((entry < moment) & (moment <= time)) - failing * tie / failing.sum()
        for moment in np.unique(time[seen])
        for failing in [seen & (time == moment)]
        for tie in range(failing.sum())
    ]

    def loglik(points):
        etas = points @ design[:, 1:].T
        return etas[:, seen].sum(axis=1) - np.logaddexp.reduce(np.log(sets) + etas[:, None], axis=2).sum(axis=1)

    return Case(
        lambda: bk.formula(f"y ~ {' + '.join(terms)}", data, "cox", event="seen", entry="entry"),
        loglik,
        dict.fromkeys(terms, PLAIN),
    )


def bivariate(rng):
    y = rng.normal(size=(int(rng.integers(8, 41)), 2)) @ [[1, 1], [0, rng.choice([0.05, 1])]]

    def loglik(points):
        first, second = ((y[:, j] - points[:, [j]]) / np.exp(points[:, [2 + j]]) for j in (0, 1))
        log_cosh = np.logaddexp(points[:, [4]], -points[:, [4]]) - np.log(2)
        given = (second - np.tanh(points[:, [4]]) * first) * np.exp(log_cosh)
        return (log_normal(first) + log_normal(given) + log_cosh - points[:, [2]] - points[:, [3]]).sum(axis=1)

    law = bk.MvNormal(bk.real("mu", size=2), sigma=bk.positive("sd", size=2), corr=bk.correlation("rho", 2))
    scales = {"mu[0]": PLAIN, "mu[1]": PLAIN, "sd[0]": LOG, "sd[1]": LOG, "rho[0,1]": FISHER}
    return Case(lambda: bk.Model(y=law.observe(y)), loglik, scales)


def multinomial(rng):
    total = int(rng.integers(8, 41))
    counts, t = rng.multinomial(total, rng.dirichlet([0.5, 1, 1, 1])), bk.probability("t")

    def loglik(points):
        t = special.expit(points)
        chances = np.hstack([t / 4, (1 - t) / 4, (1 - t) / 4, (2 + t) / 4])
        return (
            special.xlogy(counts, chances).sum(axis=1) + special.gammaln(total + 1) - special.gammaln(counts + 1).sum()
        )

    law = bk.Multinomial(total, [t / 4, (1 - t) / 4, (1 - t) / 4, (2 + t) / 4])
    return Case(lambda: bk.Model(y=law.observe(counts)), loglik, {"t": LOGIT})


def uniform(rng):
    y = rng.uniform(1, 1 + rng.choice([0.1, 30]), int(rng.integers(8, 41)))

    def loglik(points):
        is_inside = (points[:, 0] <= y.min()) & (y.max() <= points[:, 1])
        return np.where(is_inside, -len(y) * np.log(points[:, 1] - points[:, 0]), -np.inf)

    law = bk.Uniform(bk.real("low"), bk.real("high"))
    return Case(lambda: bk.Model(y=law.observe(y)), loglik, {"low": PLAIN, "high": PLAIN}, starts=[[y.min(), y.max()]])


def hypergeometric(rng):
    size = int(rng.integers(20, 200))
    drawn = rng.integers(1, size // 2, int(rng.integers(8, 41)))
    marked = int(rng.choice([0, 2, size // 3]))
    y, values = rng.hypergeometric(marked, size - marked, drawn), np.arange(size + 1)
    logs = stats.hypergeom.logpmf(y, size, values[:, None], drawn).sum(axis=1)
    law = bk.HyperGeometric(size, bk.integer("k", 0, size), drawn)
    return Case(lambda: bk.Model(y=law.observe(y)), None, {}, listed=("k", values, logs))


FAMILIES = {name: lambda rng, name=name: regression(name, rng) for name in REGRESSIONS} | {
    each.__name__: each
    for each in (
        ordinal,
        categorical,
        cox,
        bivariate,
        multinomial,
        uniform,
        hypergeometric,
        two_spreads,
        late_entry,
        penalized,
    )
}
