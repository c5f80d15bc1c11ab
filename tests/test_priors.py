"""Jeffreys's and flat priors, improper posteriors, prior predictive checks and what a comparison says of priors."""

import warnings

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeskit as bk
from bayeskit.bayes.jeffreys_graph import log_densities
from bayeskit.declaration.simulation import parameter_values

TIMES = np.array([70, 11, 66, 5, 20, 4, 35, 40, 29, 8])
X = np.linspace(-1, 1.5, 10)
A, B, S, P = bk.real("a"), bk.real("b"), bk.positive("s"), bk.probability("p")


@pytest.mark.parametrize(
    ("observation", "priors"),
    [
        (bk.Normal(A, S).observe(TIMES), {"a": "flat", "s": "Power(exponent=-2)"}),
        (bk.Normal(A + B * X, S**0.5).observe(TIMES), {"a": "flat", "b": "flat", "s": "Power(exponent=-2)"}),
        (bk.Cauchy(A, S).observe(TIMES), {"a": "flat", "s": "Power(exponent=-2)"}),
        (bk.Exponential(S).observe(TIMES), {"s": "Power(exponent=-1)"}),
        (bk.NegativeBinomial(n=7, p=P).observe(13), {"p": "ImproperBeta(alpha=0, beta=0.5)"}),
        (bk.Multinomial(9, bk.simplex("q", 3)).observe([4, 0, 5]), {"q": "Dirichlet(a=0.5)"}),
        (bk.Poisson(bk.exp(A)).observe(4), {"a": "Jeffreys"}),
    ],
)
def test_jeffreys_in_closed_form(observation, priors):
    stated = bk.Model(y=observation).with_priors("jeffreys")._bayesian
    assert {name: str(each.prior) for name, each in stated.parameters.items()} == priors


K = bk.positive("k")
GENERAL = {
    "logistic": bk.Bernoulli(logit_p=A + B * X),
    "probit": bk.Binomial(5, bk.invprobit(A + B * X)),
    "cloglog": bk.Bernoulli(bk.invcloglog(A + B * X)),
    "nonlinear": bk.Normal(A * bk.exp(B * X), S),
    "lognormal": bk.LogNormal(A * bk.exp(B * X), S),
    "logistic errors": bk.Logistic(A * bk.exp(B * X), S + K * X**2),
    "Cauchy": bk.Cauchy(A * bk.exp(B * X), S + K * X**2),
    "Student": bk.StudentT(K, A + B * X, S),
    "gamma": bk.Gamma(S, bk.exp(A + B * X)),
    "beta": bk.Beta(S + X**2, K),
    "Weibull": bk.Weibull(S + K * X**2, bk.exp(A + B * X)),
    "negative binomial": bk.NegativeBinomial(bk.exp(A + B * X), 3),
    "ordinal": bk.OrderedLogistic(B * X, [A, A + S]),
    "softmax": bk.Multinomial(4, logit_p=[0, A * X, B + X]),
}


@pytest.mark.parametrize("name", [*GENERAL, "gamma formula", "beta formula"])
def test_the_general_form_is_the_root_of_the_expected_information(name):
    """The fit's information is a sum over possible outcomes, and the prior's is a formula."""
    points = [{"a": 0.3, "b": 0.5, "s": 2.2, "k": 4.0}, {"a": 0.8, "b": -0.4, "s": 3.1, "k": 2.5}]
    if name in GENERAL:
        model = bk.Model(y=GENERAL[name].observe())
    else:
        model = bk.formula("y ~ x", {"x": X, "y": special.expit(X)}, name.split()[0])
        points = [dict(zip(model._declaration.parameters, each.values(), strict=False)) for each in points]
    points = [{name: point[name] for name in model._declaration.parameters} for point in points]
    model = model.simulate(points[0], seed=4)
    values = [parameter_values(model._declaration, point) for point in points]
    ours = log_densities(model._declaration, {name: np.array([[each[name] for each in values]]) for name in values[0]})
    with warnings.catch_warnings(action="ignore", category=bk.EstimateWarning):
        theirs = [np.linalg.slogdet(model.fit().information("expected", at=point))[1] / 2 for point in points]
    assert np.diff(ours[0]) == pytest.approx(np.diff(theirs), abs=1e-6)


def test_jeffreys_posterior_does_not_depend_on_the_parameterisation():
    posterior = bk.Model(y=bk.Bernoulli(logit_p=A).observe(np.zeros(6))).with_priors("jeffreys").posterior(seed=1)
    assert stats.kstest(posterior.draws("expit(a)")[:, ::8].ravel(), stats.beta(0.5, 6.5).cdf).pvalue > 1e-3
    assert posterior.sensitivity().loc["a", "prior"] > 0.05


def test_jeffreys_mode_in_a_separated_logistic_regression_is_firths_estimate():
    model = bk.formula("y ~ x + z", {"x": X, "z": np.cos(9 * X), "y": X > 0.2}, "bernoulli", priors="jeffreys")
    with pytest.warns(bk.SamplingWarning, match="failed its check"):
        mode = model.laplace(seed=1).mode
    assert mode.to_numpy() == pytest.approx(model.fit("penalized").estimates.to_numpy(), abs=1e-5)


def groups(count):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"g": np.arange(24) % count, "y": rng.normal(size=24), "x": rng.normal(size=24)}).eval(
        "w = g**2"
    )


def in_groups(sd, count=6):
    return bk.Model(groups(count), y=bk.Normal(bk.latent("u", bk.Normal(B, sd), by="g"), 1).observe("y"))


STANDARD = bk.latent("z", bk.Normal(0, 1), by="g")
SEPARATED = {"x": X, "z": np.cos(9 * X), "y": X > 0.2, "t": 5 - X, "s": np.arange(10) % 2}
FLAT = {
    "separation.*'x'": lambda: bk.formula("y ~ x", SEPARATED, "bernoulli"),
    "separation.*'r": lambda: bk.formula("y ~ r", {"r": list("aabb"), "y": [0, 0, 3, 1]}, "poisson"),
    "under separation": lambda: bk.formula("t ~ x", SEPARATED, "cox"),
    "separation the": lambda: bk.formula("y ~ x + strata(s)", SEPARATED, "bernoulli"),
    "likelihood levels off": lambda: bk.formula("y ~ x + (1 | s)", SEPARATED, "bernoulli"),
    "do not determine": lambda: bk.Model(y=bk.Normal(A + B, 1).observe(TIMES)),
    "'s' goes to inf": lambda: bk.Model(y=bk.Normal(A, S).observe([1.0, 2.0])),
    "'alpha' goes to inf": lambda: bk.formula("y ~ 1", {"y": TIMES}, "negative_binomial"),
    "'b' goes to": lambda: bk.Model(y=bk.Normal(bk.exp(-B * (X + 2)), 0.1).observe(np.exp(-X - 2))),
    "fit the outcomes exactly": lambda: bk.Model(y=bk.Normal(A, S).observe([3.0] * 5)),
    "'a' goes to -inf, as for 1/σ": lambda: in_groups(bk.exp(A)),
    "'s' goes to inf, as for 1/σ": lambda: in_groups(S**-0.5),
    "3 levels of g say": lambda: in_groups(S**0.5, 3),
    "6 levels of g": lambda: bk.formula("y ~ 1 + (1 | g)", groups(6).eval("y = g % 2"), "bernoulli"),
    "'k' goes to inf": lambda: bk.Model(y=bk.Normal(0, K).observe(X, truncated=(-4, 4))),
    "'a' if t is 0": lambda: bk.Model(y=bk.Normal(bk.where(np.arange(10) < bk.integer("t", 0, 9), A, B), 1).observe(X)),
    "2 levels of g": lambda: bk.formula("y ~ x + (1 | g)", groups(2)),
    "3 levels of g": lambda: bk.formula("y ~ w + (1 | g)", groups(3)),
}


@pytest.mark.parametrize("reason", FLAT)
def test_an_improper_posterior_is_refused(reason):
    model = FLAT[reason]().with_priors("flat")
    for ask in (model.sample, model.to_pymc, model.laplace):
        with pytest.raises(bk.ImproperPosteriorError, match=reason):
            ask()


@pytest.mark.parametrize(
    "declare",
    [
        lambda: bk.Model(y=bk.Normal(A, S).observe([1.0, 2.0, 4.0])).with_priors("flat"),
        lambda: bk.Model(y=bk.Normal(A, S).observe([1e9, 2e9, 4e9])).with_priors("flat"),
        lambda: in_groups(S**0.5).with_priors("flat"),
        lambda: bk.Model(groups(6), y=bk.Normal(A + S * STANDARD, 1).observe("y")).with_priors("flat"),
        lambda: bk.Model(y=bk.Poisson(S).observe([0, 0])).with_priors("flat"),
        lambda: bk.formula("y ~ x", SEPARATED, "bernoulli", priors={"Intercept": "flat"}),
        lambda: bk.formula("y ~ z", SEPARATED, "bernoulli", priors="flat"),
        lambda: bk.formula("y ~ x + (1 | g)", groups(3), priors="flat"),
        lambda: bk.formula("y ~ x", {"y": TIMES, "x": X}, "weibull", priors="flat"),
        lambda: bk.formula("y ~ x", {"y": TIMES % 3, "x": X}, "ordinal", priors="flat"),
    ],
)
def test_a_proper_posterior_is_not(declare):
    assert declare().to_pymc().free_RVs


def test_jeffreys_is_refused_where_it_has_no_meaning():
    mixed = bk.formula("y ~ x + (1 | g)", groups(6))
    for priors in ("jeffreys", {"sd_g__Intercept": "jeffreys"}):
        with pytest.raises(bk.ImproperPosteriorError, match="1/σ"):
            mixed.with_priors(priors).sample()
    with pytest.raises(bk.NotApplicableError, match="censored"):
        bk.Model(y=bk.Exponential(S).observe(TIMES, event=TIMES < 50)).with_priors("jeffreys").sample()
    with pytest.raises(bk.ModelError, match="Did you mean 'jeffreys'"):
        mixed.with_priors("jeffries")


def test_priors_that_read_other_parameters_are_checked():
    with pytest.raises(bk.ModelError, match=r"'b', which no observation holds.*bk\.latent"):
        bk.Model(y=bk.Normal(bk.real("m", prior=bk.Normal(B, 1)), 1).observe(TIMES))
    with pytest.raises(bk.ModelError, match="circle"):
        bk.Model(y=bk.Normal(A + B * X, 1).observe(TIMES)).with_priors({"a": bk.Normal(B, 1), "b": bk.Normal(A, 1)})


def test_prior_predictive_draws():
    p = bk.probability("p", prior=bk.Beta(2, 5))
    check = bk.Model(y=bk.Binomial(20, p).observe(19)).prior_predictive(4000, seed=1)
    counts = np.bincount(check.tree["prior_predictive"]["y"].values.ravel(), minlength=21)
    expected = 4000 * stats.betabinom.pmf(np.arange(21), 20, 2, 5)
    assert stats.chisquare(*(np.append(each[:15], each[15:].sum()) for each in (counts, expected))).pvalue > 1e-3
    assert "unusual" in repr(check)
    assert check.plot().axes
    with pytest.raises(bk.NotApplicableError, match="proper priors"):
        bk.Model(y=bk.Poisson(S).observe(3)).with_priors("flat").prior_predictive()


def test_prior_predictive_draws_have_new_groups_and_need_no_outcomes():
    effect = bk.latent("u", bk.Normal(bk.real("m", prior=bk.Normal(0, 1)), 2), by="g")
    check = bk.Model({"g": [0, 0, 1]}, y=bk.Normal(effect, 3).observe()).prior_predictive(20_000, seed=1)
    covariance = np.cov(check.tree["prior_predictive"]["y"].values[0].T)
    assert covariance == pytest.approx(np.array([[14, 5, 1], [5, 14, 1], [1, 1, 14]]), abs=0.4)


def test_data_sets_that_overflow_are_counted():
    check = bk.Model(y=bk.Poisson(bk.exp(bk.real("a", prior=bk.Normal(0, 43.7)))).observe([1, 2])).prior_predictive(
        seed=1
    )
    # NumPy draws no count with a mean above exp(43.7).
    assert check.too_extreme == pytest.approx(1000 * stats.norm.sf(1), abs=40)
    assert "too extreme" in repr(check)


def test_arviz_plots_a_prior_predictive_check(births):
    check = bk.formula("lwt ~ age + race", births).prior_predictive(50, seed=1)
    assert az.plot_ppc_dist(check.tree, group="prior_predictive").viz["figure"].item().axes
    plt.close("all")


def bayesian_notes(model, target):
    return model.compare(target, seed=1).table.query("paradigm == 'bayesian'").note.tolist()


def test_a_comparison_says_when_the_prior_has_moved_the_answer():
    model = bk.Model(y=bk.Binomial(20, P).observe(7))
    assert bayesian_notes(model, "p") == ["", ""]
    for prior, words in [
        (bk.Beta(30, 3), "moved the answer up"),
        (bk.Uniform(0, 0.2), "moved the answer down"),
        (bk.Beta(350, 650), "far narrower"),
    ]:
        assert all(words in note for note in bayesian_notes(model.with_priors({"p": prior}), "p"))
    assert "no upper limit" in bayesian_notes(bk.formula("y ~ x", SEPARATED, "bernoulli"), "x")[0]


def test_a_move_by_averaging_is_not_put_down_to_the_prior():
    """With a mean for each pair, the profile's SD is far too small, and the posterior's is not."""
    y, pair = np.random.default_rng(0).normal(size=80), np.arange(80) // 2
    means, sd = bk.real("m", by="pair", prior=bk.Normal(0, 50)), bk.positive("s", prior=bk.HalfNormal(50))
    assert bayesian_notes(bk.Model({"pair": pair}, y=bk.Normal(means, sd).observe(y)), "s") == [""]
