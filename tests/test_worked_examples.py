"""Textbook problems (Rohde, 2014; Royall, 1997), with answers computed separately in SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeskit as bk

TIMES = [70, 11, 66, 5, 20, 4, 35, 40, 29, 8]


def answer(curve, k=8):
    return pytest.approx([curve.estimate, *curve.interval(k)], abs=1e-6)


def test_poisson_count():
    curve = bk.Model(y=bk.Poisson(bk.positive("rate")).observe(4)).likelihood("rate")
    assert answer(curve) == [4, 1.173198, 9.567933]
    assert answer(curve, 32) == [4, 0.745441, 11.789342]
    assert curve.ratio(0.76, 0.25) == pytest.approx(51.28663, abs=1e-5)
    assert curve.is_true


@pytest.mark.parametrize("way", ["rate", "mean", "formula"])
def test_exponential_mean(way):
    if way == "rate":
        curve = bk.Model(y=bk.Exponential(bk.positive("rate")).observe(TIMES)).likelihood("1 / rate")
    elif way == "mean":
        curve = bk.Model(y=bk.Exponential(1 / bk.positive("mean")).observe(TIMES)).likelihood("mean")
    else:
        curve = bk.formula("t ~ 1", {"t": TIMES}, family="exponential").likelihood("exp(Intercept)")
    assert answer(curve) == [28.8, 16.086133, 59.305088]


def test_normal_mean_and_sd():
    model = bk.Model(y=bk.Normal(bk.real("mu"), bk.positive("sigma")).observe(TIMES))
    assert answer(model.likelihood("mu")) == [28.8, 12.339840, 45.260160]
    assert answer(model.likelihood("mu", kind="estimated")) == [28.8, 14.018556, 43.581444]
    assert answer(model.likelihood("sigma")) == [22.920733, 15.425292, 39.221734]
    assert answer(model.likelihood("sigma", kind="marginal")) == [24.160574, 15.961737, 42.793926]
    kinds = ["profile", "estimated", "marginal"]
    assert [model.likelihood("sigma", kind).is_true for kind in kinds] == [False, False, True]


def two_arms():
    p0, p1 = bk.probability("p0"), bk.probability("p1")
    model = bk.Model(controls=bk.Binomial(20, p0).observe(8), treated=bk.Binomial(20, p1).observe(12))
    return model, p0, p1


@pytest.mark.parametrize(
    "written",
    [
        "odds(p1) / odds(p0)",
        "p1 * (1 - p0) / (p0 * (1 - p1))",
        "exp(logit(p1) - logit(p0))",
        "formula",
        "rows",
    ],
)
def test_odds_ratio(written):
    model, target = two_arms()[0], written
    if written == "formula":
        table = {"y": [8, 12], "n": [20, 20], "x": [0, 1]}
        model, target = bk.formula("y ~ x", table, family="binomial", trials="n"), "exp(x)"
    elif written == "rows":
        rows = {"y": np.repeat([1, 0, 1, 0], [8, 12, 12, 8]), "x": np.repeat([0, 1], 20)}
        model, target = bk.formula("y ~ x", rows, family="bernoulli"), "exp(x)"
    assert answer(model.likelihood(target)) == [2.25, 0.613647, 8.745830]
    conditional = model.likelihood(target, kind="conditional")
    assert answer(conditional) == [2.203608, 0.611239, 8.395364]
    assert conditional.is_true
    exact = stats.nchypergeom_fisher.pmf(12, 40, 20, 20, [1.0, 5.0])
    assert conditional.ratio(1.0, 5.0) == pytest.approx(exact[0] / exact[1], rel=1e-8)


def test_risk_difference():
    model, p0, p1 = two_arms()
    assert answer(model.likelihood(p1 - p0)) == [0.2, -0.121481, 0.494609]
    with pytest.raises(bk.NotApplicableError, match="contrast"):
        model.likelihood(p1 - p0, kind="conditional")


@pytest.mark.parametrize("kind", ["profile", "conditional"])
def test_share_of_two_poisson_means(kind):
    first, second = bk.positive("first"), bk.positive("second")
    model = bk.Model(a=bk.Poisson(first).observe(7), b=bk.Poisson(second).observe(13))
    assert answer(model.likelihood(first / (first + second), kind)) == [0.35, 0.162373, 0.576677]
    assert answer(model.likelihood(1 - second / (second + first), kind)) == [0.35, 0.162373, 0.576677]


@pytest.mark.parametrize("way", ["strata", "by"])
def test_neyman_scott(way):
    rng, pairs = np.random.default_rng(1), 100_000
    y = rng.normal(rng.normal(0, 10, (pairs, 1)), 2, (pairs, 2))
    data = pd.DataFrame({"y": y.ravel(), "pair": np.repeat(np.arange(pairs), 2)})
    if way == "strata":
        model = bk.formula("y ~ strata(pair)", data)
        assert model.likelihood("sigma").kind == "marginal"
    else:
        model = bk.Model(data, y=bk.Normal(bk.real("mu", by="pair"), bk.positive("sigma")).observe("y"))
        assert model.fit().estimates["mu[7]"] == pytest.approx(y[7].mean())
    unbiased = np.mean(np.diff(y) ** 2) / 2
    marginal, profile = (model.likelihood("sigma ** 2", kind) for kind in ("marginal", "profile"))
    assert marginal.estimate == pytest.approx(unbiased, rel=1e-9)
    assert profile.estimate == pytest.approx(unbiased / 2, rel=1e-9)
    for curve, count in ((marginal, pairs), (profile, 2 * pairs)):
        shares = curve.estimate / np.array(list(curve.interval()))
        assert count / 2 * (np.log(shares) + 1 - shares) == pytest.approx(-np.log(8), abs=1e-5)


def test_linear_model_profile_has_its_closed_form():
    data = bk.example("stackloss")
    curve = bk.formula("stack_loss ~ .", data).likelihood("water_temp")
    others = np.column_stack([np.ones(len(data)), data.air_flow, data.acid_conc])
    projection = np.eye(len(data)) - others @ np.linalg.pinv(others)
    z, y = projection @ data.water_temp, projection @ data.stack_loss
    estimate = z @ y / (z @ z)
    values = np.array([-50, 0, 1, 1.3, 4, 1e4])
    expected = (1 + (values - estimate) ** 2 * (z @ z) / np.sum((y - estimate * z) ** 2)) ** (-len(data) / 2)
    assert curve.log(values) == pytest.approx(np.log(expected), abs=1e-7)


def test_an_integer_count_of_diseased():
    model = bk.Model(y=bk.HyperGeometric(100, bk.integer("D", 0, 100), 20).observe(5))
    curve = model.likelihood("D")
    assert (curve.estimate, *curve.interval(), *curve.interval(32)) == (25, 11, 44, 9, 50)
    assert curve.is_true and model.fit().intervals().loc["D"].tolist() == [25, 11, 44, "crossed", "crossed"]
    exact = model.conjugate()
    assert exact["D"].mean() == pytest.approx(26.81818, abs=1e-5)
    assert exact.log_evidence == pytest.approx(-np.log(21))
    chances = exact["D"].pmf(np.arange(101))
    order = np.argsort(-chances)
    assert sorted(order[: np.searchsorted(np.cumsum(chances[order]), 0.95) + 1]) == list(range(12, 44))
    row = model.compare(seed=1).table.set_index("paradigm").loc["bayesian"]
    assert [row.estimate, row.lower, row.upper] == exact["D"].ppf([0.5, 0.025, 0.975]).tolist()


def test_a_uniform_upper_end():
    model = bk.Model(y=bk.Uniform(0, bk.positive("theta")).observe(TIMES))
    curve = model.likelihood("theta")
    assert answer(curve) == [70, 70, 86.180109] and curve.estimate == curve.interval().lower == 70
    assert (
        curve.interval().status == ("boundary", "crossed") and np.isnan(curve.se) and np.isnan(model.fit().se["theta"])
    )
    assert curve([69.99, 70, 140]) == pytest.approx([0, 1, 2.0**-10])


def test_the_stopping_rule_changes_no_likelihood():
    p = bk.probability("p")
    waits = [3, 1, 2, 6, 1, 4, 3]
    for observation in (
        bk.Binomial(20, p).observe(7),
        bk.NegativeBinomial(n=7, p=p).observe(13),
        bk.Geometric(p).observe(waits),
    ):
        assert answer(bk.Model(y=observation).likelihood("p")) == [0.35, 0.162373, 0.576677]


@pytest.mark.parametrize("seed", range(4))
def test_a_profile_that_rises_without_bound(seed):
    rng, n = np.random.default_rng(seed), 10
    theta = bk.real("theta")
    model = bk.Model(
        x=bk.Normal(theta, 1).observe(np.abs(rng.normal(size=n)) * 0.3**seed),
        y=bk.Normal(bk.real("lam"), bk.exp(-n * theta**2 / 2)).observe(rng.normal()),
    )
    with pytest.raises(bk.UnboundedLikelihoodError):
        model.likelihood("theta").interval()


def test_independent_normal_estimates_combine_by_their_precisions():
    estimates, errors = np.array([0.3, -0.2, 1.1, 0.6]), np.array([0.2, 0.5, 0.9, 0.1])
    combined = bk.combine(
        bk.Model(y=bk.Normal(bk.real("mu"), se).observe(y)).likelihood("mu")
        for y, se in zip(estimates, errors, strict=True)
    )
    mean, se = np.average(estimates, weights=errors**-2), np.sum(errors**-2) ** -0.5
    assert answer(combined) == [mean, *(mean + se * np.sqrt(2 * np.log(8)) * np.array([-1, 1]))]
    assert (
        combined.se == pytest.approx(se)
        and combined.is_true
        and combined.log(0) == pytest.approx(-((mean / se) ** 2) / 2)
    )


def test_the_posterior_of_an_integer_count():
    exact = bk.Model(y=bk.HyperGeometric(100, bk.integer("D", 0, 100), 20).observe(5)).conjugate()
    assert exact["D"].mean() == pytest.approx(26.81818, abs=1e-5) == exact.action("D")
    assert tuple(exact.interval("D", kind="hdi")) == (12, 43)


def test_the_stopping_rule_changes_no_posterior_under_one_prior():
    p = bk.probability("p", prior=bk.Beta(2, 3))
    models = [bk.Model(y=bk.Binomial(20, p).observe(7)), bk.Model(y=bk.NegativeBinomial(n=7, p=p).observe(13))]
    assert [model.conjugate()["p"].args for model in models] == [(9, 16)] * 2
    # Jeffreys's prior depends on the design, so it is not one prior.
    assert [model.with_priors("jeffreys").conjugate()["p"].args for model in models] == [(7.5, 13.5), (7, 13.5)]


def test_lindleys_paradox():
    model = bk.Model(mean=bk.Normal(bk.real("theta", prior=bk.Normal(0, 1)), 0.01).observe(0.0196))
    assert model.bayes_factor("theta", 0).null_probability == pytest.approx(0.936113, abs=1e-6)


def test_jeffreys_priors():
    assert bk.Model(y=bk.Binomial(20, bk.probability("p")).observe(7)).with_priors("jeffreys").conjugate()[
        "p"
    ].args == (7.5, 13.5)
    rate = bk.Model(y=bk.Poisson(bk.positive("rate")).observe([4, 0, 7])).with_priors("jeffreys").conjugate()["rate"]
    assert rate.ppf([0.1, 0.9]) == pytest.approx(stats.gamma(11.5, scale=1 / 3).ppf([0.1, 0.9]))
