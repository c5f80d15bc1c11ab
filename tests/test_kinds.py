"""Each way of eliminating nuisance parameters, against enumeration, a closed form or another kind."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracles import INVERSE_LINKS, best, efron_loglik
from scipy import integrate, special, stats

import bayeskit as bk

TIMES = np.array([70, 11, 66, 5, 20, 4, 35, 40, 29, 8.0])
SEEDS = st.integers(0, 10**6)


def relative(function, values, curve):
    return np.array([function(value) for value in values]) - function(curve.estimate)


def marks(curve):
    return [*curve.interval(), *curve.interval(32)]


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@given(SEEDS)
def test_exact_regression_against_every_outcome(family, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=7), "dose": rng.integers(-1, 3, 7) / 2, "z": [0, 1, 0, 1, 1, 0, 0]})
    data = data.assign(n=rng.integers(1, 4, 7), offset=rng.normal(0, 0.3, 7))
    data["y"] = rng.binomial(data.n, 0.5) if family == "binomial" else rng.multinomial(4, np.ones(7) / 7)
    model = bk.formula("y ~ x + dose + z", data, family, offset="offset", trials="n" if family == "binomial" else None)
    outcomes = np.array(
        list(itertools.product(*(range(top + 1) for top in (data.n if family == "binomial" else [4] * 7))))
    )
    others = np.column_stack([np.ones(7), data.dose, data.z])
    outcomes = outcomes[(outcomes @ others == data.y @ others).all(axis=1)]
    if len(outcomes) == 1:
        with pytest.raises((bk.NotApplicableError, bk.NotEstimableError)):
            model.likelihood("x", kind="conditional")
        return
    ways = np.log(special.comb(data.n.to_numpy(), outcomes)) if family == "binomial" else -special.gammaln(outcomes + 1)

    def loglik(beta):
        predictor = beta * data.x + data.offset
        return data.y @ predictor - special.logsumexp(ways.sum(axis=1) + outcomes @ predictor)

    curve = model.likelihood("x", kind="conditional")
    top = loglik(np.clip(curve.estimate, -1e5, 1e5))
    values = [-1.0, 0.5, *filter(np.isfinite, curve.interval())]
    assert curve.is_true and curve.log(values) == pytest.approx([loglik(value) - top for value in values], abs=1e-6)
    assert curve.log(values[2:]) == pytest.approx(-np.log(8), abs=1e-6)


def test_too_large_an_exact_problem_is_refused(births):
    model = bk.formula("low ~ age + lwt + race + smoke + ptl", births, "bernoulli")
    with pytest.raises(bk.NotApplicableError, match=r"10,000,000 steps.*modified"):
        model.likelihood("smoke", kind="conditional")
    with pytest.raises(bk.NotApplicableError, match=r"continuous.*modified"):
        bk.formula("low ~ np.log(lwt) + smoke", births, "bernoulli").likelihood("smoke", kind="conditional")


def test_modified_is_close_to_conditional(births):
    matched = bk.formula("case ~ spontaneous + strata(stratum)", bk.example("infert"), "bernoulli")
    adjusted = bk.formula("low ~ race + smoke + ht + ui + ptl", births, "bernoulli")
    ships = bk.formula(
        "incidents ~ type + period75", bk.example("ships").query("incidents < 12"), "poisson", offset="log_service"
    )
    for model, target, share in ((matched, "spontaneous", 0.35), (adjusted, "smoke", 0.1), (ships, "period75", 0.1)):
        exact, modified, profile = (
            np.array(marks(model.likelihood(target, kind=kind))) for kind in ("conditional", "modified", "profile")
        )
        assert np.abs(modified - exact).max() <= share * np.abs(profile - exact).max() + 1e-8


@given(SEEDS)
def test_modified_is_the_residual_likelihood_of_an_sd(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=80), "pair": np.arange(80) // 2, "y": rng.normal(size=80)})
    for model in (bk.formula("y ~ x", data[:6]), bk.formula("y ~ x + strata(pair)", data)):
        modified, marginal = (model.likelihood("sigma", kind=kind) for kind in ("modified", "marginal"))
        assert [modified.estimate, modified.se, *marks(modified)] == pytest.approx(
            [marginal.estimate, marginal.se, *marks(marginal)], rel=1e-6
        )


def test_modified_ignores_how_the_nuisance_is_written():
    shape, rate, mean, root = (bk.positive(name) for name in ("shape", "rate", "mean", "root"))
    laws = [
        bk.Gamma(shape, rate),
        bk.Gamma(shape, shape / mean),
        bk.Gamma(shape, bk.exp(bk.real("m")) ** 3 / (1 + shape)),
    ]
    curves = [bk.Model(y=law.observe(TIMES)).likelihood("shape", kind="modified") for law in laws]

    def given_total(a):
        return special.gammaln(10 * a) - 10 * special.gammaln(a) + a * np.log(TIMES / TIMES.sum()).sum()

    for curve in curves:
        assert marks(curve) == pytest.approx(marks(curves[0]), rel=1e-6)
        assert curve.log(marks(curve)) == pytest.approx(relative(given_total, marks(curve), curve), abs=0.02)
    for event in (None, TIMES < 60):
        direct = bk.Model(y=bk.Gamma(root, root / mean).observe(TIMES, event=event)).likelihood("mean", kind="modified")
        derived = bk.Model(y=bk.Gamma(shape, rate).observe(TIMES, event=event)).likelihood(
            "shape / rate", kind="modified"
        )
        assert marks(derived) == pytest.approx(marks(direct), rel=1e-5)


@given(SEEDS)
def test_standardised_means_follow_the_noncentral_t(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"g": np.arange(14) % 2, "y": rng.normal(rng.normal(0, 2), 1, 14) * 50})
    one, two = bk.formula("y ~ 1", data), bk.formula("y ~ g", data)
    cases = [
        (one, "Intercept / sigma", stats.ttest_1samp(data.y, 0), np.sqrt(14)),
        (one, "(Intercept - 20) / sigma", stats.ttest_1samp(data.y, 20), np.sqrt(14)),
        (two, "g / sigma", stats.ttest_ind(data.y[data.g == 1], data.y[data.g == 0]), np.sqrt(3.5)),
    ]
    for model, target, test, factor in cases:
        curve = model.likelihood(target, kind="marginal")
        logs = stats.nct.logpdf(test.statistic, test.df, factor * np.array([curve.estimate, *marks(curve)]))
        expected = logs[1:] - logs[0]
        assert curve.is_true and expected == pytest.approx(-np.log([8, 8, 32, 32]), abs=1e-7)
    overlap = two.likelihood("invprobit(-g / sigma)", kind="marginal")
    assert sorted(-special.ndtri(list(overlap.interval()))) == pytest.approx(list(curve.interval()))
    assert marks(two.likelihood("g / sigma", kind="modified")) == pytest.approx(marks(curve), abs=0.03)
    assert not two.kinds("g / sigma**2")["marginal"]


@given(SEEDS)
def test_a_correlations_marginal_likelihood(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(5, 40))
    y = rng.normal(size=(n, 2)) @ rng.normal(size=(2, 2))
    law = bk.MvNormal(
        [bk.real("a"), bk.real("b")], sigma=[bk.positive("s"), bk.positive("t")], corr=bk.bounded("rho", -1, 1)
    )
    model, r = bk.Model(y=law.observe(y)), np.corrcoef(y.T)[0, 1]

    def hotelling(rho):
        series = special.hyp2f1(0.5, 0.5, n - 0.5, (1 + rho * r) / 2)
        return (n - 1) / 2 * np.log1p(-(rho**2)) - (n - 1.5) * np.log1p(-rho * r) + np.log(series)

    curve = model.likelihood("rho", kind="marginal")
    assert curve.is_true and relative(hotelling, marks(curve), curve) == pytest.approx(
        -np.log([8, 8, 32, 32]), abs=1e-6
    )
    modified, profile = (np.array(marks(model.likelihood("rho", kind=kind))) for kind in ("modified", "profile"))
    assert np.abs(modified - marks(curve)).max() < 0.6 * np.abs(profile - marks(curve)).max()


def test_integrated_against_closed_forms_and_quadrature():
    mu, variance = bk.real("mu"), bk.positive("variance", prior=bk.InverseGamma(2, 300))
    curve = bk.Model(y=bk.Normal(mu, bk.sqrt(variance)).observe(TIMES)).likelihood("mu", kind="integrated")
    expected = relative(lambda m: -7 * np.log(300 + np.sum((TIMES - m) ** 2) / 2), marks(curve), curve)
    assert expected == pytest.approx(-np.log([8, 8, 32, 32]), abs=1e-9)
    assert curve.estimate == pytest.approx(28.8) and "numerical error" in curve.method and not curve.is_true

    sigma = bk.positive("sigma", prior=bk.Uniform(5, 25))
    curve = bk.Model(y=bk.Normal(mu, sigma).observe(TIMES)).likelihood("mu", kind="integrated")

    def by_quadrature(m):
        return np.log(integrate.quad(lambda s: np.exp(stats.norm.logpdf(TIMES, m, s).sum() + 45), 5, 25, epsabs=0)[0])

    assert relative(by_quadrature, marks(curve), curve) == pytest.approx(-np.log([8, 8, 32, 32]), abs=1e-7)


@pytest.mark.parametrize("width", [2, 3, 6])
def test_the_stated_error_of_an_integral_is_honest(width):
    rng = np.random.default_rng(width)
    design = rng.normal(size=(15, width))
    y = design.sum(axis=1) + rng.normal(size=15)
    beta = bk.real("beta", size=width, prior=bk.Normal(0.5, 2))
    curve = bk.Model(y=bk.Normal(design @ beta, bk.positive("sigma")).observe(y)).likelihood("sigma", kind="integrated")

    def exact(sigma):
        return stats.multivariate_normal(design.sum(axis=1) / 2, 4 * design @ design.T + sigma**2 * np.eye(15)).logpdf(
            y
        )

    stated = float(curve.method.rstrip(".").split()[-1])
    misses = relative(exact, curve.interval(), curve) + np.log(8)
    assert np.abs(misses).max() < 5 * stated + 1e-9 and stated < 3e-3


def test_integrating_a_binomials_chance_out_of_its_size():
    counts, n = np.array([16, 18, 22, 25, 27]), bk.integer("n", 1, 200)
    model = bk.Model(y=bk.Binomial(n, bk.probability("p")).observe(counts))
    with pytest.raises(bk.NotApplicableError, match="must state"):
        model.likelihood("n", kind="integrated")
    sizes = np.arange(27, 201)
    logs = np.log(special.comb(sizes[:, None], counts)).sum(axis=1) + special.betaln(
        counts.sum() + 1, 5 * sizes - counts.sum() + 1
    )
    curve = model.with_priors({"p": bk.Beta(1, 1)}).likelihood("n", kind="integrated")
    assert curve.log(sizes) == pytest.approx(logs - logs.max(), abs=1e-8)
    other = model.with_priors({"n": bk.Poisson(60)}).likelihood("p", kind="integrated")

    def summed(p):
        return special.logsumexp(
            stats.binom.logpmf(counts, sizes[:, None], p).sum(axis=1) + stats.poisson.logpmf(sizes, 60)
        )

    assert relative(summed, other.interval(), other) == pytest.approx(-np.log(8), abs=1e-7)


def test_robust_with_weights_and_clusters():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=60), "family": rng.integers(12, size=60), "w": rng.integers(1, 4, 60)})
    data["y"] = rng.poisson(np.exp(0.4 * data.x + rng.normal(size=12)[data.family]))
    expanded = data.loc[data.index.repeat(data.w)]
    design = np.column_stack([np.ones(len(expanded)), expanded.x])
    for cluster, units in ((None, np.arange(len(expanded))), ("family", expanded.family.to_numpy())):
        model = bk.formula("y ~ x", data, "poisson", weights="w", cluster=cluster)
        fit = model.fit(kind="robust")
        means = np.exp(design @ fit.estimates)
        bread = np.linalg.inv(design.T * means @ design)
        scores = pd.DataFrame(design * (expanded.y.to_numpy() - means)[:, None]).groupby(units).sum().to_numpy()
        assert fit.cov.to_numpy() == pytest.approx(bread @ scores.T @ scores @ bread)
        curve = model.likelihood("exp(x)", kind="robust")
        assert np.log(list(curve.interval())) == pytest.approx(fit.intervals().loc["x", ["lower", "upper"]].tolist())
        assert curve.log(2.0) == pytest.approx(model.likelihood("exp(x)").log(2.0) * bread[1, 1] / fit.cov.iloc[1, 1])
    table = model.compare("x", posterior=False).table.set_index("method")
    assert "clusters" in table.note["profile"]
    assert table.upper["wald"] == pytest.approx(fit.estimates["x"] + 1.959964 * fit.se["x"])
    with pytest.raises(bk.NotApplicableError, match="exactly"):
        bk.formula("y ~ g", {"y": [3, 9], "g": [0, 1]}, "poisson").likelihood("g", kind="robust")


def hessian(function, point, step=1e-3):
    moves = step * np.eye(len(point))
    return np.array(
        [
            [
                function(point + a + b) - function(point + a - b) - function(point - a + b) + function(point - a - b)
                for a in moves
            ]
            for b in moves
        ]
    ) / (4 * step**2)


@pytest.mark.parametrize("family", ["logit", "probit", "poisson", "cox", "categorical"])
def test_firths_penalty_under_separation(family):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=24), "z": np.arange(24) % 3 == 0, "time": rng.exponential(size=24)})
    data["y"] = rng.binomial(1, 0.6, 24) * ~data.z
    design, y = np.column_stack([np.ones(24), data.x, data.z]), data.y.to_numpy()
    if family == "cox":
        model = bk.formula("time ~ x + z", data, "cox", event="y")
        loglik = efron_loglik(design[:, 1:], data.time.to_numpy(), y, np.zeros(24), np.zeros(24))

        def penalized(beta):
            return loglik(beta) + np.linalg.slogdet(-hessian(loglik, beta, 3e-3))[1] / 2
    else:
        link = {"poisson": "log", "categorical": "logit"}.get(family, family)
        model = bk.formula(
            "y ~ x + z",
            data,
            *([family] if family in ("poisson", "categorical") else ["bernoulli"]),
            link=None if family == "categorical" else link,
        )

        def penalized(beta):
            eta = design @ beta
            mean = INVERSE_LINKS[link](eta)
            variance = mean if family == "poisson" else mean * (1 - mean)
            weights = stats.norm.pdf(eta) ** 2 / variance if family == "probit" else variance
            logs = (stats.poisson if family == "poisson" else stats.bernoulli).logpmf(y, mean)
            return logs.sum() + np.linalg.slogdet(design.T * weights @ design)[1] / 2

    fit = model.fit(kind="penalized")
    start, table = fit.estimates.to_numpy(), fit.intervals()
    assert fit.loglik == pytest.approx(best(penalized, [0 * start]), abs=1e-5)
    assert fit.cov.to_numpy() == pytest.approx(np.linalg.inv(-hessian(penalized, start, 1e-2)), rel=2e-3, abs=1e-4)
    for limit in table.iloc[-1][["lower", "upper"]]:
        assert best(penalized, [start], (len(start) - 1, limit)) == pytest.approx(fit.loglik - np.log(8), abs=1e-4)


def test_firth_adds_a_half_to_a_table():
    p0, p1 = bk.probability("p0"), bk.probability("p1")
    trial = bk.Model(controls=bk.Binomial(12, p0).observe(5), treated=bk.Binomial(12, p1).observe(0))
    assert trial.fit(kind="penalized").estimates.tolist() == pytest.approx([5.5 / 13, 0.5 / 13])
    assert trial.likelihood("odds(p1) / odds(p0)", kind="penalized").estimate == pytest.approx(0.5 / 12.5 / (5.5 / 7.5))


INVARIANCE = {
    "poisson": ["profile", "conditional", "modified", "robust", "penalized", "estimated", "integrated"],
    "negative_binomial": ["profile", "modified", "robust"],
    "weibull": ["profile", "modified", "robust"],
    "ordinal": ["profile", "modified", "robust"],
    "cox": ["partial", "robust", "penalized"],
}


@pytest.mark.parametrize(("family", "kind"), [(family, kind) for family, kinds in INVARIANCE.items() for kind in kinds])
@settings(max_examples=max(settings().max_examples // 12, 2))
@given(SEEDS)
def test_a_curve_ignores_order_units_priors_and_parameterisation(family, kind, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.integers(4, size=30), "z": rng.integers(3, size=30), "died": rng.random(30) < 0.8})
    data["y"] = rng.negative_binomial(2, 2 / (2 + np.exp(0.3 * data.x + (family == "negative_binomial"))))
    data["y"] = (
        data.y + rng.random(30) if family in ("weibull", "cox") else data.y.clip(0, 3 if family == "ordinal" else None)
    )
    options = {"event": "died"} if family in ("weibull", "cox") else {}

    def limits(frame, formula="y ~ x + z", target="x", width=2.0):
        model = bk.formula(formula, frame, family, **options)
        priors = {name: bk.Normal(0, width) for name in ("Intercept", "z") if name in model}
        return np.array(list(model.with_priors(priors).likelihood(target, kind=kind).interval()))

    # A dispersion that is estimated at infinity has no modified likelihood.
    assume(bk.formula("y ~ x + z", data, family, **options).kinds("x")[kind] or kind == "integrated")
    expected = limits(data)
    assert limits(data.sample(frac=1, random_state=seed)) == pytest.approx(expected, abs=1e-6)
    assert limits(data.assign(x=data.x * 1e5)) * 1e5 == pytest.approx(expected, abs=1e-6)
    assert np.log(limits(data, target="exp(x)")) == pytest.approx(expected, abs=1e-6)
    assert (limits(data, width=0.1) == pytest.approx(expected, abs=1e-9)) == (kind != "integrated")
    if kind not in ("estimated", "integrated"):
        assert limits(data.assign(u=data.z + 2 * data.x + 2000), "y ~ x + u", "x + 2 * u") == pytest.approx(
            expected, abs=1e-6
        )


def test_marginal_likelihoods_however_the_model_is_written():
    treated, sigma = np.arange(10) % 2, bk.positive("sigma")
    direct = bk.Model(y=bk.Normal(bk.real("m") + bk.real("d") * sigma * treated, sigma).observe(TIMES))
    derived = bk.formula("y ~ treated", {"y": TIMES, "treated": treated})
    assert marks(direct.likelihood("d", kind="marginal")) == pytest.approx(
        marks(derived.likelihood("treated / sigma", kind="marginal"))
    )
    assert not direct.kinds("m")["marginal"]
    curved = bk.Model(y=bk.Normal(sigma * bk.exp(bk.real("d") * np.arange(10) / 9), sigma).observe(TIMES))
    assert not curved.kinds("d")["marginal"] and not curved.kinds("sigma")["marginal"]
    lognormal, logs = bk.formula("y ~ 1", {"y": TIMES}, "lognormal"), bk.formula("np.log(y) ~ 1", {"y": TIMES})
    assert marks(lognormal.likelihood("sigma", kind="marginal")) == pytest.approx(
        marks(logs.likelihood("sigma", kind="marginal"))
    )


def test_modified_under_censoring_has_no_false_pole():
    data = {
        "x": [2, -2.6, 0.4, -0.6, -0.5, -0.2, -2, -0.2, -0.9, 3.3],
        "y": [0.53, 2.75, 0.34, 1.24, 0.59, 1.82, 0.93, 1.4, 0.37, 0.25],
        "seen": [1, 0, 1, 1, 0, 1, 1, 0, 1, 0],
    }
    model = bk.formula("y ~ x", data, "weibull", event="seen")
    profile, modified = (model.likelihood("x", kind=kind).interval() for kind in ("profile", "modified"))
    assert -1.2 < modified.lower < profile.lower and profile.upper < modified.upper < 0.6
    split = bk.Model(y=bk.Cauchy(bk.real("m"), bk.positive("s")).observe([-6, -5.5, 5, 6.2, 5.5]))
    with pytest.raises(bk.NotApplicableError, match="breaks down"):
        split.likelihood("m", kind="modified").interval()


def test_an_integrated_likelihood_with_two_modes():
    y, scale = np.array([-6, -5.5, 5, 6.2]), bk.positive("s", prior=bk.HalfNormal(0.5))
    curve = bk.Model(y=bk.Cauchy(bk.real("m"), scale).observe(y)).likelihood("m", kind="integrated")

    def by_quadrature(m):
        return np.log(integrate.quad(lambda s: stats.cauchy.pdf(y, m, s).prod() * np.exp(-2 * s**2), 0, 6, epsabs=0)[0])

    assert relative(by_quadrature, np.ravel(curve.interval().pieces), curve) == pytest.approx(
        [-np.log(8)] * 4, abs=1e-6
    )
