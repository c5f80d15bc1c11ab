"""Closed forms against textbook formulas and quadrature."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bayeskit as bk

TIMES = np.array([70, 11, 66, 5, 20, 4, 35, 40, 29, 8])
EXPOSURE = np.linspace(0.5, 3, 10)
# Each: the parameter, the observation, and SciPy's prior and density of the outcomes.
ONE_PARAMETER = {
    "beta-binomial": (
        bk.probability("x", prior=bk.Beta(2, 3)),
        lambda x: bk.Binomial(80, x),
        stats.beta(2, 3),
        lambda x: stats.binom(80, x).logpmf,
    ),
    "gamma-Poisson": (
        bk.positive("x", prior=bk.Gamma(3, 0.2)),
        lambda x: bk.Poisson(x * EXPOSURE),
        stats.gamma(3, scale=5),
        lambda x: stats.poisson(x * EXPOSURE).logpmf,
    ),
    "gamma-exponential": (
        bk.positive("x", prior=bk.Exponential(20)),
        bk.Exponential,
        stats.expon(scale=1 / 20),
        lambda x: stats.expon(scale=1 / x).logpdf,
    ),
    "normal-normal": (
        bk.real("x", prior=bk.Normal(10, 4)),
        lambda x: bk.Normal(2 * x + 1, 20 * EXPOSURE),
        stats.norm(10, 4),
        lambda x: stats.norm(2 * x + 1, 20 * EXPOSURE).logpdf,
    ),
}


@pytest.mark.parametrize("form", ONE_PARAMETER)
def test_posterior_evidence_and_predictive_by_quadrature(form):
    parameter, observation, prior, density = ONE_PARAMETER[form]
    weights = np.array([1, 2, 0, 1, 1, 1, 3, 1, 1, 1])
    exact = bk.Model(y=observation(parameter).observe(TIMES, weights=weights)).conjugate()
    assert form in repr(exact)
    grid = np.linspace(*exact["x"].ppf([1e-13, 1 - 1e-13]), 801)
    rows = np.array([density(x)(TIMES) for x in grid])
    posterior = np.exp(prior.logpdf(grid) + rows @ weights - exact.log_evidence)
    assert posterior == pytest.approx(exact["x"].pdf(grid), rel=1e-8)
    assert integrate.simpson(posterior, x=grid) == pytest.approx(1, abs=1e-8)
    predictive = exact.predictive()
    ours = predictive.pmf(TIMES) if hasattr(predictive, "pmf") else predictive.pdf(TIMES)
    assert ours == pytest.approx(integrate.simpson(posterior[:, None] * np.exp(rows), x=grid, axis=0), abs=1e-9)


def test_linear_model_with_known_variance():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(15, 3)))
    y, design, prior_sd = rng.normal(size=15), frame.to_numpy(), np.array([1.0, 2.0, 0.5])
    beta = bk.real("beta", size=3, prior=bk.Normal(0.3, prior_sd))
    exact = bk.Model(y=bk.Normal(bk.dot(frame, beta), 1.5).observe(y)).conjugate()
    covariance = np.linalg.inv(design.T @ design / 1.5**2 + np.diag(prior_sd**-2))
    assert exact["beta"].cov == pytest.approx(covariance)
    assert exact["beta"].mean == pytest.approx(covariance @ (design.T @ y / 1.5**2 + 0.3 / prior_sd**2))
    assert exact["beta[2]"].var() == pytest.approx(covariance[2, 2])
    marginal = stats.multivariate_normal(
        design.sum(axis=1) * 0.3, design * prior_sd**2 @ design.T + 1.5**2 * np.eye(15)
    )
    assert exact.log_evidence == pytest.approx(marginal.logpdf(y))


@pytest.mark.parametrize("groups", [3, 50])
def test_one_parameter_a_level_with_the_default_prior(groups):
    data = pd.DataFrame({"g": np.arange(4 * groups) % groups, "y": np.arange(4 * groups) % 7 < 3})
    exact = bk.Model(data, y=bk.Bernoulli(bk.probability("p", by="g")).observe("y")).conjugate()
    means = (data.groupby("g").y.sum().to_numpy() + 1) / 6
    assert exact["p"].mean() == pytest.approx(means)
    assert exact["p[2]"].mean() == pytest.approx(means[2])
    assert exact.predictive(data={"g": [2, 0]}).mean() == pytest.approx(means[[2, 0]])


def test_several_observations():
    p0, p1 = bk.probability("p0"), bk.probability("p1", prior=bk.Beta(2, 2))
    exact = bk.Model(a=bk.Binomial(20, p0).observe(8), b=bk.Binomial(20, p1).observe(12)).conjugate()
    assert (exact["p0"].args, exact["p1"].args) == ((9, 13), (14, 10))
    assert exact.log_evidence == pytest.approx(np.log(1 / 21) + stats.betabinom.logpmf(12, 20, 2, 2))
    assert exact.predictive()["b"].mean() == pytest.approx(20 * 14 / 24)
    assert exact.predictive("a", n=44).mean() == pytest.approx(18)
    assert "p2" not in exact


@pytest.mark.parametrize(
    ("observation", "reason"),
    [
        (bk.Binomial(9, bk.probability("p", prior=bk.Uniform(0.1, 0.9))), "would have to be a beta"),
        (bk.Binomial(9, bk.probability("p") / 2), "multiple"),
        (bk.Binomial(9, bk.probability("p") ** 2), "not one parameter"),
        (bk.Poisson(1 + bk.positive("r", prior=bk.Gamma(1, 1))), "not one parameter"),
        (
            bk.Poisson(bk.positive("r", prior=bk.Gamma(1, 1)) + bk.positive("s", prior=bk.Gamma(1, 1))),
            "not one",
        ),
        (bk.Normal(0, bk.positive("s", prior=bk.Gamma(1, 1))), "would have to be a ScaledInverseChi"),
        (bk.Normal(bk.real("m", prior=bk.Normal(0, 1)) ** 2, 1), "not linear"),
        (bk.Gamma(2, bk.positive("r", prior=bk.Gamma(1, 1))), "is Gamma"),
    ],
)
def test_other_models_are_refused_with_the_reason(observation, reason):
    with pytest.raises(bk.NotApplicableError, match=reason):
        bk.Model(y=observation.observe(3)).conjugate()


def test_new_rows_from_a_file_are_read_like_any_other(tmp_path):
    model = bk.Model({"arm": ["a", "b"], "y": [0, 8]}, y=bk.Binomial(8, bk.probability("p", by="arm")).observe("y"))
    (tmp_path / "new.csv").write_text("ARM,site\nb,x\n")
    assert model.conjugate().predictive(data=tmp_path / "new.csv").mean() == pytest.approx(7.2)


def regression_rows(count=24, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(50, 4, count), "g": np.resize(list("abc"), count)})
    return data.assign(y=rng.normal(1 + 0.3 * data.x + (data.g == "b"), 2), z=rng.normal(data.x / 9))


SCALES = {
    "variance": (bk.InverseGamma(3, 8), lambda v: v**0.5, lambda variance: variance),
    "precision": (bk.Gamma(3, 8), lambda v: v**-0.5, lambda variance: 1 / variance),
    "sd": (bk.ScaledInverseChi(6, (8 / 3) ** 0.5), lambda v: v, np.sqrt),
}


@pytest.mark.parametrize("way", SCALES)
def test_linear_model_with_unknown_variance(way):
    prior, to_sd, from_variance = SCALES[way]
    data, prior_sd = regression_rows(), np.array([10, 0.5])
    design, y = np.column_stack([np.ones(24), data.x]), data.y.to_numpy()
    sd = to_sd(bk.positive("v", prior=prior))
    beta = bk.real("beta", size=2, prior=bk.Normal(0.1, prior_sd * sd))
    exact = bk.Model(y=bk.Normal(design @ beta, sd).observe(y)).conjugate()
    precision = design.T @ design + np.diag(prior_sd**-2)
    mean = np.linalg.solve(precision, design.T @ y + 0.1 / prior_sd**2)
    rate = 8 + (y @ y + np.sum((0.1 / prior_sd) ** 2) - mean @ precision @ mean) / 2
    assert exact["beta"].loc == pytest.approx(mean)
    assert exact["beta"].shape == pytest.approx(rate / 15 * np.linalg.inv(precision))
    assert exact["v"].median() == pytest.approx(from_variance(stats.invgamma(15, scale=rate).median()))
    marginal = stats.multivariate_t(design.sum(axis=1) * 0.1, 8 / 3 * (np.eye(24) + design * prior_sd**2 @ design.T), 6)
    assert exact.log_evidence == pytest.approx(marginal.logpdf(y))
    spread = np.sqrt(rate / 15 * (1 + np.sum(design @ np.linalg.inv(precision) * design, axis=1)))
    assert exact.predictive().ppf(0.9) == pytest.approx(stats.t(30, design @ mean, spread).ppf(0.9))
    draws = exact.sample(draws=5000, seed=1)["posterior"]
    assert stats.kstest(draws["v"].values.ravel(), exact["v"].cdf).pvalue > 1e-3
    assert stats.kstest(draws["beta"].values[..., 1].ravel(), exact["beta[1]"].cdf).pvalue > 1e-3


def test_the_usual_improper_prior_gives_students_intervals():
    model = bk.formula("y ~ x + g", regression_rows()).with_priors("flat").with_priors({"sigma": "jeffreys"})
    exact, wanted = model.conjugate(), ["x", "g[T.b] - g[T.c]", "exp(x)"]
    wald = model.compare(wanted, posterior=False).table.query("method == 'wald'")
    for target, row in zip(wanted, wald.itertuples(), strict=True):
        assert tuple(exact.interval(target)) == pytest.approx((row.lower, row.upper), rel=1e-7)
    with pytest.raises(bk.NotApplicableError, match="proper priors"):
        exact.log_evidence  # noqa: B018


def test_multivariate_normal_means():
    cov, before = np.array([[2, 0.9], [0.9, 1]]), np.array([[4, -1], [-1, 3]])
    y = np.random.default_rng(0).multivariate_normal([1, 2], cov, 7)
    mu = bk.real("mu", size=2, prior=bk.MvNormal([0.5, 0], cov=before))
    exact = bk.Model(y=bk.MvNormal(mu, cov=cov).observe(y)).conjugate()
    after = np.linalg.inv(np.linalg.inv(before) + 7 * np.linalg.inv(cov))
    assert exact["mu"].cov == pytest.approx(after)
    assert exact["mu"].mean == pytest.approx(
        after @ (np.linalg.solve(before, [0.5, 0]) + np.linalg.solve(cov, y.sum(axis=0)))
    )
    whole = stats.multivariate_normal(np.tile([0.5, 0], 7), np.kron(np.eye(7), cov) + np.kron(np.ones((7, 7)), before))
    assert exact.log_evidence == pytest.approx(whole.logpdf(y.ravel()))
    assert exact.predictive().cov == pytest.approx(after + cov)


def test_censored_exponential_times_with_delayed_entry():
    rate = bk.positive("rate", prior=bk.Gamma(2, 30))
    exact = bk.Model(y=bk.Exponential(rate).observe(TIMES, event=TIMES < 40, truncated=(3, None))).conjugate()
    assert exact["rate"].mean() == pytest.approx((2 + 7) / (30 + 288 - 30))
    area = integrate.quad(lambda x: stats.gamma.pdf(x, 2, scale=1 / 30) * x**7 * np.exp(-258 * x), 0, 1, epsabs=0)[0]
    assert exact.log_evidence == pytest.approx(np.log(area))
    with pytest.raises(bk.NotApplicableError, match="on the right"):
        bk.Model(y=bk.Exponential(rate).observe(lower=TIMES, upper=TIMES + 1)).conjugate()


def test_dirichlet_multinomial():
    shares = bk.simplex("s", 3, prior=bk.Dirichlet([1, 2, 0.5]))
    exact = bk.Model(y=bk.Multinomial(13, shares).observe([4, 0, 9])).conjugate()
    assert exact["s"].alpha == pytest.approx([5, 2, 9.5])
    assert exact["s[2]"].args == (9.5, 7)
    assert exact.log_evidence == pytest.approx(stats.dirichlet_multinomial([1, 2, 0.5], 13).logpmf([4, 0, 9]))
    assert exact.predictive(n=33).mean() == pytest.approx([10, 4, 19])
    shuffled = bk.Model(y=bk.Categorical([shares[2], shares[0], shares[1]]).observe([0, 0, 1], weights=[4, 5, 4]))
    assert shuffled.conjugate()["s"].alpha == pytest.approx([5, 2, 9.5])


@pytest.mark.parametrize("way", ["n and p", "mean", "geometric"])
def test_beta_negative_binomial(way):
    p, n, y = bk.probability("p", prior=bk.Beta(3, 2)), 1 if way == "geometric" else 4, np.array([3, 0, 9])
    law = {"n and p": bk.NegativeBinomial(n=n, p=p), "mean": bk.NegativeBinomial(n * (1 - p) / p, n)}.get(way)
    exact = bk.Model(y=(law or bk.Geometric(p)).observe(y + (law is None))).conjugate()
    assert exact["p"].args == (3 + 3 * n, 14)
    area = integrate.quad(lambda x: stats.beta.pdf(x, 3, 2) * stats.nbinom.pmf(y, n, x).prod(), 0, 1, epsabs=0)[0]
    assert exact.log_evidence == pytest.approx(np.log(area))
    assert exact.predictive().pmf(2 + (law is None)) == pytest.approx(
        exact["p"].expect(lambda x: stats.nbinom.pmf(2, n, x))
    )


def sequential_models():
    rate, sigma = (
        bk.positive("rate", prior=bk.Gamma(2, 1), by="g"),
        bk.positive("sigma", prior=bk.ScaledInverseChi(3, 2)),
    )
    means = bk.real("means", by="g", prior=bk.Normal(10, 5 * sigma))
    slope, pair = bk.real("slope", prior=bk.Normal(0, sigma)), bk.real("pair", size=2, prior=bk.Normal(0, 9))

    def with_a_formula(data):
        model = bk.formula("y ~ x + g", data)
        scaled = dict.fromkeys(["Intercept", "x", "g"], bk.Normal(0, 5 * model["sigma"]))
        return model.with_priors(scaled | {"sigma": bk.ScaledInverseChi(3, 2)})

    observations = {
        "binomial": bk.Binomial(9, bk.probability("p")).observe("count"),
        "poisson": bk.Poisson(rate * bk.col("x")).observe("count"),
        "categorical": bk.Categorical(bk.simplex("s", 4)).observe("count"),
        "integer": bk.Binomial(bk.integer("n", 0, 30, prior=bk.Poisson(8)), 0.3).observe("count"),
        "vector and scalar": bk.Normal(slope * bk.col("x") + means, sigma).observe("y"),
        "multivariate": bk.MvNormal(pair, cov=[[4, 1], [1, 2]]).observe(["y", "z"]),
    }
    declared = {name: lambda data, each=each: bk.Model(data, out=each) for name, each in observations.items()}
    return declared | {"formula": with_a_formula}


@pytest.mark.parametrize("name", sequential_models())
@settings(max_examples=4)
@given(seed=st.integers(0, 10_000), cut=st.integers(3, 21))
def test_updating_in_two_steps_equals_one(name, seed, cut):
    declare, data = sequential_models()[name], regression_rows(seed=seed)
    data["count"] = np.random.default_rng(seed).integers(0, 4, len(data))
    whole, first = declare(data).conjugate(), declare(data[:cut]).conjugate()
    second = declare(data[cut:]).with_priors(first).conjugate()
    assert first.log_evidence + second.log_evidence == pytest.approx(whole.log_evidence, abs=1e-8)
    for element in (each for parameter in declare(data)._declaration.reported for each in parameter.element_names):
        assert second[element].ppf([0.1, 0.7]) == pytest.approx(whole[element].ppf([0.1, 0.7]), rel=1e-7)


def test_a_posterior_for_other_levels_is_no_prior_and_a_scipy_one_is():
    def declare(arms):
        return bk.Model({"arm": arms, "y": [1, 2]}, y=bk.Binomial(5, bk.probability("p", by="arm")).observe("y"))

    exact = declare(["a", "b"]).conjugate()
    with pytest.raises(bk.ModelError, match="same levels"):
        declare(["b", "c"]).with_priors(exact)
    with pytest.raises(bk.ModelError, match="same levels"):
        declare(["a", "b"]).with_priors(exact).with_data({"arm": ["b", "c"], "y": [1, 2]})
    rows = regression_rows()
    for text, later in (("y ~ scale(x)", rows[:9]), ("y ~ g", rows.replace({"a": "A"}))):
        model = bk.formula(text, rows, sigma=1)
        with pytest.raises(bk.ModelError, match="mean something else"):
            model.with_priors(model.conjugate()).with_data(later)
    again = bk.Model(y=bk.Binomial(5, bk.probability("q", prior=exact["p[b]"])).observe(4)).conjugate()
    assert again["q"].args == (7, 5)
