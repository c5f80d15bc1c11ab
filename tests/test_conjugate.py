"""Closed forms against textbook formulas and quadrature."""

import numpy as np
import pandas as pd
import pytest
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
        (bk.Normal(0, bk.positive("s", prior=bk.Gamma(1, 1))), "would have to be known"),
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
