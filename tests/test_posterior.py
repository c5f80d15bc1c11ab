"""Using a posterior: intervals, decisions, predictions, LOO, Laplace's approximation and Bayes factors."""

import runpy
import warnings
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bayeskit as bk
from bayeskit.bayes import pointwise
from bayeskit.bayes.evidence import _bridged


def counts(shape=3, rate=2, y=(4, 1)):
    return bk.Model(y=bk.Poisson(bk.positive("rate", prior=bk.Gamma(shape, rate))).observe(list(y)))


@pytest.fixture(scope="module")
def weights():
    model = bk.formula("lwt ~ age + race", bk.example("birthwt"))
    return model, model.posterior(seed=1)


@settings(max_examples=8)
@given(shape=st.floats(1.2, 60), rate=st.floats(0.1, 1e3), share=st.floats(0.05, 0.95))
def test_exact_actions_and_intervals_of_a_gamma(shape, rate, share):
    exact, rate = counts(shape, rate, [0]).conjugate(), rate + 1
    law = stats.gamma(shape, scale=1 / rate)
    assert exact.action("rate") == pytest.approx(shape / rate, rel=1e-9)
    assert exact.action("rate", "absolute") == pytest.approx(law.median())
    assert exact.action("rate", "zero-one") == pytest.approx((shape - 1) / rate, abs=1e-4 * law.std())
    for a in (rate, -rate / 3):
        assert exact.action("rate", "linex", asymmetry=a) == pytest.approx(shape / a * np.log1p(a / rate), rel=1e-8)
    pinball = exact.action("rate", lambda truth, action: (truth - action) * (share - (truth < action)))
    assert pinball == pytest.approx(law.ppf(share), abs=3e-3 * law.std())
    lower, upper = exact.interval("rate", 0.9, "hdi")
    assert law.cdf(upper) - law.cdf(lower) == pytest.approx(0.9)
    assert law.pdf(lower) == pytest.approx(law.pdf(upper), rel=1e-4)
    assert tuple(exact.interval("1 / rate")) == pytest.approx(1 / law.ppf([0.975, 0.025]))
    assert exact.probability("log(rate)", above=np.log(law.isf(1e-9))) == pytest.approx(1e-9, rel=1e-6)


def test_actions_that_do_not_exist_and_a_choice_among_a_few():
    exact = counts(0.8, 1, [0]).conjugate()
    assert exact.interval("rate", kind="hdi").status == ("boundary", "crossed")
    assert exact.action("rate", "zero-one") == 0
    for options in ({"target": "1 / rate"}, {"target": "rate", "loss": "linex", "asymmetry": -2.5}):
        with pytest.raises(bk.NotApplicableError, match="not finite"):
            exact.action(**options)

    def cost(rate, action):
        return 0.39 if action == "insure" else rate

    assert exact.action("rate", cost, actions=["wait", "insure"]) == "insure"
    with pytest.raises(bk.ModelError, match=r"np\.where"):
        exact.action("rate", lambda truth, action: 1 if truth > action else 0)


def test_draws_give_what_the_closed_form_gives():
    model = counts()
    exact, drawn = model.conjugate(), model.posterior(draws=5000, seed=1)
    for kind in ("eti", "hdi"):
        assert tuple(drawn.interval("rate", kind=kind)) == pytest.approx(
            tuple(exact.interval("rate", kind=kind)), abs=0.08
        )
    for options in (
        {},
        {"loss": "absolute"},
        {"loss": "linex", "asymmetry": 1},
        {"loss": lambda t, a: (t - a) ** 2 / t},
    ):
        assert drawn.action("rate", **options) == pytest.approx(exact.action("rate", **options), abs=0.04)
    assert drawn.action("rate", "zero-one") == pytest.approx(7 / 4, abs=0.15)
    assert drawn.probability("rate", above=1, below=3) == pytest.approx(np.diff(exact["rate"].cdf([1, 3]))[0], abs=0.02)
    with pytest.warns(bk.SamplingWarning, match="may not exist"):
        drawn.action("1 / (rate - 2)")
    assert len(drawn.interval("tanh(9 * (rate - 2))", 0.8, "hdi").pieces) == 2


def test_predictive_draws_follow_the_exact_predictive():
    data = pd.DataFrame({"years": [2.0, 3.0], "y": [4, 1]})
    rate = bk.positive("rate", prior=bk.Gamma(3, 2))
    model = bk.Model(data, y=bk.Poisson(rate * bk.col("years")).observe("y"))
    new = pd.DataFrame({"years": [10, 0.5]}, ["long", "short"])
    drawn, exact = model.posterior(seed=1).predict(new, seed=1), model.conjugate().predictive(data=new)
    assert drawn.row.values.tolist() == ["long", "short"]
    assert drawn.mean(["chain", "draw"]).values == pytest.approx(exact.mean(), rel=0.06)
    assert drawn.std(["chain", "draw"]).values == pytest.approx(exact.std(), rel=0.06)


def test_a_new_group_gets_new_effects_and_a_known_one_keeps_its_own():
    posterior = bk.formula("Reaction ~ Days + (1 | Subject)", bk.example("sleepstudy")).posterior(seed=1)
    means = posterior.predict({"Days": [0, 0, 5], "Subject": [308, 1, 1]}, mean=True, seed=1).values
    draws = posterior.tree["posterior"]
    (effect,) = (draws[name] for name in draws if "Subject_level" in draws[name].dims and not name.endswith("_z"))
    assert means[..., 0] == pytest.approx((draws["Intercept"] + effect[..., 0]).values)
    assert means[..., 2] - means[..., 1] == pytest.approx(5 * draws["Days"].values)
    standard = (means[..., 1] - draws["Intercept"].values) / draws["sd_Subject__Intercept"].values
    assert stats.kstest(standard.ravel(), "norm").pvalue > 1e-3


def test_loo_by_blocks_is_arvizs(weights, monkeypatch):
    model, posterior = weights
    monkeypatch.setattr(pointwise, "BLOCK", 200_000)
    ours, theirs = model.posterior(model.sample(seed=1, log_likelihood=False)).loo(), az.loo(posterior.tree, True)
    assert [ours.elpd, ours.se, ours.p] == pytest.approx([theirs.elpd, theirs.se, theirs.p])
    assert ours.pareto_k.values == pytest.approx(theirs.pareto_k.values)
    assert len(az.compare({"one": ours, "other": theirs})) == 2
    assert posterior.log_likelihood(slice(5, 9))["lwt"].equals(posterior.tree["log_likelihood"]["lwt"][..., 5:9])


def test_loo_leaves_out_one_of_the_rows_that_a_weight_stands_for():
    data = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "w": [40, 5, 30, 0]}
    posterior = bk.formula("y ~ x", data, "bernoulli", weights="w").posterior(seed=1)
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = posterior.loo(), az.loo(posterior.tree)
    assert [ours.elpd, ours.se, ours.p, ours.n_data_points] == pytest.approx([theirs.elpd, theirs.se, theirs.p, 75])


@pytest.mark.parametrize("family", ["bernoulli", "cox"])
def test_strata_by_blocks(family):
    rng = np.random.default_rng(0)
    data = {"s": rng.permutation(60) % 10, "x": rng.normal(size=60), "y": rng.integers(0, 2, 60), "t": rng.random(60)}
    text, options = ("t", {"event": "y"}) if family == "cox" else ("y", {})
    posterior = bk.formula(f"{text} ~ x + strata(s)", data, family, **options).posterior(draws=400, seed=1)
    whole = posterior.tree["log_likelihood"][text].values
    assert posterior.log_likelihood(slice(3, 7))[text].values == pytest.approx(whole[..., 3:7])


def test_checks_plots_and_sensitivity(weights):
    model, posterior = weights
    table = posterior.check(seed=1).table.loc["lwt"]
    # The weights are skewed, which a normal model misses in their extremes and not in their mean.
    assert 0.4 < table.above["mean"] < 0.6
    assert table.above["max"] < 0.02
    assert set(posterior.sensitivity().diagnosis) == {"✓"}
    conflicted = model.with_priors({"age": bk.Normal(-1, 0.3)}).posterior(seed=1)
    assert "conflict" in conflicted.sensitivity("age").diagnosis["age"]
    assert {"prior", "profile", "posterior"} == set(conflicted.plot("age").get_legend_handles_labels()[1])
    assert conflicted.plot_sensitivity("age").axes
    plt.close("all")
    with pytest.raises(bk.ModelError, match="another model"):
        counts().posterior(posterior.tree)
    with pytest.raises(bk.ModelError, match="another model"):
        bk.formula("lwt ~ age", bk.example("birthwt")).posterior(posterior.tree)


def test_laplaces_approximation_is_exact_for_a_normal_posterior():
    model = bk.formula("lwt ~ age + race", bk.example("birthwt"), sigma=30)
    approximation, exact = model.laplace(seed=1), model.conjugate()
    assert approximation.log_evidence == pytest.approx(exact.log_evidence, abs=1e-7)
    assert approximation.mode["age"] == pytest.approx(exact["age"].mean())
    assert (approximation.efficiency, approximation.problems) == (pytest.approx(1), "")


def test_laplaces_approximation_is_checked_and_corrected():
    approximation = counts().laplace(20_000, seed=1)
    # On the log scale a gamma's mode is its mean, and its curvature is its shape.
    assert approximation.mode["rate"] == pytest.approx(2)
    assert approximation.draws("log(rate)").std() == pytest.approx(8**-0.5, rel=0.02)
    assert counts().laplace(20_000, seed=1, correct=True).action("rate") == pytest.approx(2, abs=0.03)
    with pytest.warns(bk.SamplingWarning, match="Pareto k"):
        assert counts(0.1, 1, [0]).laplace(seed=1).problems


def test_bridge_sampling_against_exact_evidence_and_its_own_error():
    sigma = bk.positive("sigma", prior=bk.ScaledInverseChi(3, 2))
    beta = bk.real("beta", size=2, prior=bk.Normal(0, 3 * sigma))
    design = np.column_stack([np.ones(6), np.arange(6.0)])
    model = bk.Model(
        y=bk.Normal(design @ beta, sigma).observe([1.0, 3, 2, 6, 4, 9]),
        z=bk.Binomial(9, bk.probability("p")).observe(1),
    )
    exact = model.evidence()
    assert (exact.method, exact.error) == ("exact", 0)
    runs = [_bridged(model._declaration, {}, {}, np.random.default_rng(seed)) for seed in range(6)]
    assert 0.3 < np.sqrt(np.mean([((run.log - exact.log) / run.error) ** 2 for run in runs])) < 2.2
    assert max(run.error for run in runs) < 0.03


def agrees(found, expected):
    return found.method == "bridge sampling" and abs(found.log - expected) < 4 * found.error + 1e-4


def test_a_point_null_by_bridge_sampling_against_quadrature():
    data = pd.DataFrame({"x": [0, 1], "y": [3, 9], "n": 14})
    model = bk.formula(
        "y ~ x", data, "binomial", trials="n", priors={"Intercept": bk.Normal(0, 2), "x": bk.HalfNormal(1)}
    )
    a, b = np.linspace(-7, 5, 601), np.linspace(0, 7, 701)

    def given_slope(b):
        rows = stats.binom.pmf(3, 14, special.expit(a)) * stats.binom.pmf(9, 14, special.expit(a + b))
        return integrate.simpson(rows * stats.norm.pdf(a, 0, 2), x=a)

    whole = integrate.simpson([given_slope(each) * stats.halfnorm.pdf(each) for each in b], x=b)
    factor = model.bayes_factor("x", seed=1, prior_null=0.8)
    assert agrees(factor, np.log(whole / given_slope(0)))
    assert factor.null_probability == pytest.approx(0.8 / (0.8 + 0.2 * factor.factor))
    smaller = bk.formula("y ~ 1", data, "binomial", trials="n", priors={"Intercept": bk.Normal(0, 2)})
    assert agrees(model.bayes_factor(smaller, seed=2), np.log(whole / given_slope(0)))
    with pytest.raises(bk.NotApplicableError, match="responses"):
        model.bayes_factor(model.with_data(data.assign(y=4)))
    with pytest.raises(bk.NotApplicableError, match="proper priors"):
        model.with_priors({"x": "flat"}).bayes_factor("x")
    with pytest.raises(bk.NotApplicableError, match="model of its own"):
        model.bayes_factor("exp(x)", 1)


def test_exact_point_nulls():
    arms = bk.Model({"arm": ["a", "b"]}, y=bk.Binomial(20, bk.probability("p", by="arm")).observe([7, 15]))
    assert arms.bayes_factor("p[b]", 0.5).factor == pytest.approx(1 / 21 / stats.binom.pmf(15, 20, 0.5))
    die = bk.Model(y=bk.Multinomial(9, bk.simplex("p", 3)).observe([1, 2, 6])).bayes_factor("p", [1 / 3] * 3)
    assert die.factor == pytest.approx(1 / 55 / stats.multinomial.pmf([1, 2, 6], 9, [1 / 3] * 3))
    y, sigma = np.array([0.3, 1.9, 1.1, 2.4]), bk.positive("sigma", prior=bk.ScaledInverseChi(3, 2))
    model = bk.Model(y=bk.Normal(bk.real("mu", prior=bk.Normal(0, sigma)), sigma).observe(y))
    logs = [stats.multivariate_t(np.zeros(4), 4 * (np.eye(4) + extra), 3).logpdf(y) for extra in (1, 0)]
    assert (model.bayes_factor("mu").log, model.bayes_factor("mu").method) == (
        pytest.approx(logs[0] - logs[1]),
        "exact",
    )


def test_the_evidence_for_a_random_effect():
    model = runpy.run_path(str(Path(__file__).parents[1] / "models/coaching_meta_analysis.py"))["model"]
    data, taus = model.data, np.linspace(0, 90, 901)
    given = [
        stats.multivariate_normal(np.zeros(8), np.diag(data.se**2 + tau**2) + 25**2).pdf(data.gain) for tau in taus
    ]
    whole = integrate.simpson(given * stats.halfnorm.pdf(taus, scale=15), x=taus)
    assert agrees(model.bayes_factor("tau", 0, seed=1), np.log(whole / given[0]))


@pytest.mark.parametrize("means", [0.0, [-1.0, 0.5]])
def test_the_evidence_allows_for_an_ordered_prior(means):
    cut = bk.ordered("cut", 2, prior=bk.Normal(means, 2))
    model = bk.Model(y=bk.OrderedLogistic(0, cut).observe([0, 1, 2], weights=[3, 4, 2]))
    draws = np.random.default_rng(0).normal(means, 2, (2_000_000, 2))
    low, high = special.expit(draws[draws[:, 0] < draws[:, 1]].T)
    assert agrees(model.evidence(seed=1), np.log(np.mean(low**3 * (high - low) ** 4 * (1 - high) ** 2)))


def test_shrinkage_beats_each_players_own_average():
    script = runpy.run_path(str(Path(__file__).parents[1] / "models/stein_shrinkage.py"))
    errors = (script["predictions"]().sub(script["later"], axis=0) ** 2).sum()
    assert errors["own average"] > 3 * max(errors["James–Stein"], errors["posterior mean"])
