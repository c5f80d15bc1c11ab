"""Scores, information, sufficient statistics, and one fit against another."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeskit as bk

TIMES = np.array([70, 11, 66, 5, 20, 4, 35, 40, 29, 8.0])
a, b, m, p = bk.positive("a"), bk.positive("b"), bk.real("m"), bk.probability("p")


def test_a_binomial_on_its_own_scale():
    fit = bk.Model(y=bk.Binomial(20, p).observe(7)).fit()
    assert fit.score()["p"] == pytest.approx(0, abs=1e-9) and fit.score({"p": 0.5})["p"] == pytest.approx(-12)
    assert fit.information(at={"p": 0.2}).loc["p", "p"] == pytest.approx(7 / 0.04 + 13 / 0.64)
    assert fit.information("expected", at={"p": 0.2}).loc["p", "p"] == pytest.approx(20 / 0.16)
    assert fit.cramer_rao("p") == pytest.approx(0.35 * 0.65 / 20)
    assert fit.cramer_rao("odds(p)", at={"p": 0.2}) == pytest.approx(0.2 / 0.8**3 / 20)


EULER = 1 - np.euler_gamma
EXPECTED = {
    "normal": (bk.Normal(m, b), {"m": 1, "b": 2}, [[1 / 4, 0], [0, 2 / 4]]),
    "cauchy": (bk.Cauchy(m, b), {"m": 1, "b": 2}, np.eye(2) / 8),
    "laplace": (bk.Laplace(m, b), {"m": 1, "b": 2}, np.eye(2) / 4),
    "logistic": (bk.Logistic(m, b), {"m": 1, "b": 2}, np.diag([1 / 3, (3 + np.pi**2) / 9]) / 4),
    "gamma": (bk.Gamma(a, b), {"a": 0.7, "b": 2}, [[special.polygamma(1, 0.7), -1 / 2], [-1 / 2, 0.7 / 4]]),
    "weibull": (bk.Weibull(a, b), {"a": 3, "b": 2}, [[(EULER**2 + np.pi**2 / 6) / 9, -EULER / 2], [-EULER / 2, 9 / 4]]),
    "negative binomial": (bk.NegativeBinomial(a, 0.5), {"a": 30}, [[1 / (30 + 1800)]]),
    "geometric": (bk.Geometric(p), {"p": 0.1}, [[1 / 0.009]]),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_expected_information_against_closed_forms(name):
    distribution, values, expected = EXPECTED[name]
    fit = bk.Model(y=distribution.observe(TIMES)).fit()
    assert fit.information("expected", at=values).to_numpy() == pytest.approx(
        10 * np.array(expected), rel=1e-7, abs=1e-9
    )


def test_information_of_outcomes_with_several_parts():
    shares = bk.Model(y=bk.Multinomial(50, bk.simplex("s", 3)).observe([10, 15, 25])).fit()
    assert shares.cramer_rao().to_numpy() == pytest.approx(np.array([[0.16, -0.06], [-0.06, 0.21]]) / 50)
    y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 2]], 30)
    fit = bk.Model(y=bk.MvNormal(bk.real("m", size=2), sigma=[a, b], corr=bk.correlation("r", 2)).observe(y)).fit()
    assert fit.cramer_rao("r") == pytest.approx((1 - fit.estimates["r[0,1]"] ** 2) ** 2 / 30)
    assert fit.information("expected").to_numpy() == pytest.approx(fit.information().to_numpy(), abs=1e-7)


def test_information_lost_to_nuisance_parameters(births):
    assert bk.formula("y ~ 1", {"y": TIMES}, "gamma").fit().information_lost("shape") == pytest.approx(0, abs=1e-8)
    fit = bk.Model(y=bk.Gamma(a, b).observe(TIMES)).fit()
    shape = fit.estimates["a"]
    assert fit.information_lost("a") == pytest.approx(1 / (shape * special.polygamma(1, shape)))
    centred = births.assign(age=births.age - births.age.mean(), lwt=births.lwt - births.lwt.mean())
    assert bk.formula("smoke ~ age + lwt", centred).fit().information_lost("age") == pytest.approx(
        births.age.corr(births.lwt) ** 2
    )
    probit = bk.formula("low ~ lwt + smoke", births, "bernoulli", link="probit").fit()
    design = np.column_stack([np.ones(189), births.lwt, births.smoke])
    eta = design @ probit.estimates
    weights = stats.norm.pdf(eta) ** 2 / (stats.norm.cdf(eta) * stats.norm.sf(eta))
    assert probit.information("expected").to_numpy() == pytest.approx(design.T * weights @ design)
    assert np.linalg.inv(probit.information()) == pytest.approx(probit.cov.to_numpy())


def test_where_there_is_no_expected_information():
    censored = bk.Model(y=bk.Exponential(a).observe(TIMES, event=TIMES < 50)).fit()
    assert censored.information().iloc[0, 0] == pytest.approx(TIMES.sum() ** 2 / 8)
    with pytest.raises(bk.NotApplicableError, match="censored"):
        censored.cramer_rao()
    with pytest.raises(bk.NotApplicableError, match="depends on the parameters"):
        bk.Model(y=bk.Uniform(0, a).observe(TIMES)).fit().cramer_rao(at={"a": 80})


def test_sufficient_statistics(births):
    def of(observation):
        return sorted(bk.Model(y=observation).sufficient().values())

    assert of(bk.Normal(m, b).observe(TIMES)) == pytest.approx([10, TIMES.sum(), TIMES @ TIMES])
    assert of(bk.Gamma(a, b).observe(TIMES)) == pytest.approx([10, np.log(TIMES).sum(), TIMES.sum()])
    assert of(bk.Poisson(a).observe(TIMES)) == [10, TIMES.sum()]
    assert of(bk.Uniform(0, a).observe(TIMES)) == [10, 70]
    assert of(bk.Categorical(bk.simplex("s", 3)).observe([0, 2, 2, 1, 2])) == [1, 1, 3, 5]
    assert of(bk.Poisson(a).observe(TIMES, truncated=(1, None))) == [10, TIMES.sum()]
    censored = bk.formula("y ~ 1", {"y": TIMES, "seen": TIMES < 50}, "exponential", event="seen").sufficient()
    assert sorted(censored.values()) == [8, 10, 136, 152]
    by_race = bk.formula("race ~ age", births, "categorical").sufficient()
    assert by_race["sum(race = white) for age[white]"] == births.age[births.race == "white"].sum() and len(by_race) == 5
    assert "no short summary" in repr(bk.Model(y=bk.Cauchy(m, 1).observe(TIMES)).sufficient())
    assert bk.formula("low ~ age + smoke", births, "bernoulli").sufficient() == {
        "count(low)": 189,
        "sum(low) for Intercept": births.low.sum(),
        "sum(low) for age": births.low @ births.age,
        "sum(low) for smoke": births.low @ births.smoke,
    }


def test_one_fit_against_another(births):
    small, large = (bk.formula(f"low ~ {terms}", births, "bernoulli").fit() for terms in ("1", "race"))
    contest = large.versus(small)
    statistic = stats.chi2_contingency(pd.crosstab(births.low, births.race), lambda_="log-likelihood").statistic
    assert (contest.deviance, contest.df, contest.aic) == pytest.approx((statistic, 2, 4 - statistic))
    assert contest.ratio == pytest.approx(np.exp(statistic / 2))
    shuffled = bk.formula("low ~ 1", births.sample(frac=1, random_state=0), "bernoulli").fit()
    assert large.versus(shuffled).log_ratio == pytest.approx(contest.log_ratio)
    weibull, lognormal = (bk.formula("y ~ 1", {"y": TIMES}, family).fit() for family in ("weibull", "lognormal"))
    assert weibull.versus(lognormal).log_ratio == weibull.loglik - lognormal.loglik


def test_fits_that_cannot_be_compared(births):
    def fit(text, family="bernoulli", data=births, kind=None, **options):
        return bk.formula(text, data, family, **options).fit(kind)

    gaps = births.assign(age=births.age.mask(births.index == 0), lwt=births.lwt.mask(births.index == 1))
    pairs = {
        "different rows": (fit("low ~ age"), fit("low ~ age", data=births[1:])),
        "dropped different": [fit(f"low ~ {term}", data=gaps, missing="drop") for term in ("age", "lwt")],
        "responses": (fit("lwt ~ age", "normal"), fit("np.log(lwt) ~ age", "normal")),
        "densities": (fit("lwt ~ age", "normal"), fit("lwt ~ age", "poisson")),
        "kinds differ": (fit("low ~ age"), fit("low ~ age + strata(race)")),
        "strata": (fit("low ~ age + strata(ui)"), fit("low ~ age + strata(race)")),
        "residuals": [fit(f"lwt ~ {term}", "normal", kind="marginal") for term in ("age", "smoke")],
        "penalty": [fit(f"low ~ {term}", kind="penalized") for term in ("age", "smoke")],
    }
    for message, (first, second) in pairs.items():
        with pytest.raises(bk.NotApplicableError, match=message):
            first.versus(second)
