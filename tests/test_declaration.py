"""Different ways to write one model give one answer."""

import pickle

import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import bayeskit as bk

NUMBERS = ["estimate", "lower", "upper"]
SEEDS = st.integers(0, 2**32)


def numbers(model, **options):
    return model.fit().intervals(**options)[NUMBERS].to_numpy()


def test_formula_and_python_declarations_agree(births):
    expected = numbers(bk.formula("low ~ age + lwt", births, "bernoulli"))
    design = births.assign(one=1)[["one", "age", "lwt"]]
    beta = bk.real("beta", size=3)
    linear = beta[0] + beta[1] * bk.col("age") + births.lwt * beta[2]
    for p in (
        bk.expit(design.to_numpy() @ beta),
        bk.expit(bk.dot(design, beta)),
        1 / (1 + bk.exp(-linear)),
        (1 + bk.tanh(linear / 2)) / 2,
    ):
        assert numbers(bk.Model(births, low=bk.Bernoulli(p).observe(bk.col("low")))) == pytest.approx(
            expected, rel=1e-6
        )


def test_every_kind_of_data_agrees(births):
    nullable = births.convert_dtypes().astype({"smoke": "boolean"})
    categorical = pl.from_pandas(births).with_columns(pl.col("race").cast(pl.Categorical))
    sources = [
        births.to_dict("list"),
        pl.from_pandas(births),
        categorical,
        nullable,
        births.astype(object),
        bk.example_path("birthwt"),
    ]
    expected = bk.formula("low ~ age + race + smoke", births, "bernoulli").fit().estimates
    for source in sources:
        pd.testing.assert_series_equal(
            bk.formula("low ~ age + race + smoke", source, "bernoulli").fit().estimates, expected
        )


def test_transforms_keep_their_state_in_prediction_and_pickling(births):
    data = births.rename(columns={"lwt": "last weight"})
    model = bk.formula("np.log(bwt) ~ bs(age, df=4) + scale(`last weight`) * race + poly(ftv, 2) + I(ptl > 0)", data)
    fitted = model.fit().predict()
    assert fitted.mean() == pytest.approx(np.log(data.bwt).mean())
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(model)).fit().predict(data[5:8]), fitted[5:8])


@pytest.mark.parametrize("groups", [4, 60])
@pytest.mark.parametrize("family", ["poisson", "bernoulli", "normal"])
def test_by_parameters_agree_with_a_factor(groups, family):
    rng = np.random.default_rng(groups)
    data = pd.DataFrame({"g": np.arange(6 * groups) % groups, "x": rng.normal(size=6 * groups)})
    data["y"] = rng.binomial(1, special.expit(data.x)) * (data.g != 1) + (family == "normal") * rng.normal(
        size=len(data)
    )
    linear = bk.real("a", by="g") + bk.real("b") * bk.col("x")
    outcome = {
        "poisson": bk.Poisson(bk.exp(linear)),
        "bernoulli": bk.Bernoulli(logit_p=linear),
        "normal": bk.Normal(linear, bk.positive("sigma")),
    }[family]
    ours, theirs = bk.Model(data, y=outcome.observe("y")), bk.formula("y ~ 0 + C(g) + x", data, family)
    with pytest.warns(bk.EstimateWarning) if family != "normal" else np.errstate():
        first, second = ours.fit(), theirs.fit()
    np.testing.assert_allclose(first.intervals()[NUMBERS], second.intervals()[NUMBERS], atol=1e-6)
    np.testing.assert_allclose(first.cov, second.cov, atol=1e-7)
    for target in ("{0} - {2}", "exp({0}) + exp({2})", "exp({0}) - exp({1})"):
        curves = [
            model.likelihood(target.format(*(f"{name}[{level}]" for level in range(3))))
            for model, name in ((ours, "a"), (theirs, "C(g)"))
        ]
        assert tuple(curves[0].interval()) == pytest.approx(tuple(curves[1].interval()), abs=1e-6)


def test_a_derived_vector_has_an_element_for_each_level():
    p = bk.probability("p", by="arm")
    data = {"arm": ["drug", "placebo"], "cured": [12, 8]}
    model = bk.Model(data, y=bk.Binomial(20, p).observe("cured"), odds=bk.odds(p), typical=bk.mean(p))
    table = model.compare(posterior=False).table.query("method == 'profile'").set_index("target").estimate
    assert table.to_dict() == pytest.approx(
        {"p[drug]": 0.6, "p[placebo]": 0.4, "odds[drug]": 1.5, "odds[placebo]": 2 / 3, "typical": 0.5}
    )
    assert model.likelihood("odds[drug] / odds['placebo']", "conditional").estimate == pytest.approx(2.203608)


def test_a_bound_of_the_range_cuts_the_curve():
    values = [1.0, 2.0, 3.0, 4.0]
    inside, outside = (
        bk.Model(y=bk.Normal(bk.bounded("mu", low, 9), 1).observe(values)).likelihood("mu") for low in (2, 3)
    )
    assert [inside.estimate, *inside.interval()] == pytest.approx([2.5, 2, 2.5 + np.sqrt(np.log(8) / 2)])
    assert [outside.estimate, *outside.interval()] == pytest.approx([3, 3, 2.5 + np.sqrt(np.log(8) / 2 + 0.25)])
    assert inside.interval().status == outside.interval().status == ("boundary", "crossed")
    assert inside([1.9, 2]) == pytest.approx([0, np.exp(-0.5)])
    assert np.isnan(outside.se)


def test_a_dose_of_zero_raised_to_an_unknown_power():
    dose = np.repeat([0, 0.5, 1, 2, 4, 8], 3)
    y = 1 + 4 * dose**1.5 / (2**1.5 + dose**1.5) + np.random.default_rng(0).normal(0, 0.2, 18)
    hill, half = bk.positive("hill"), bk.positive("half")
    mean = bk.real("base") + bk.real("rise") * dose**hill / (half**hill + dose**hill)
    fit = bk.Model(y=bk.Normal(mean, bk.positive("sigma")).observe(y)).fit()
    expected, _ = optimize.curve_fit(lambda x, a, b, h, m: a + b * x**h / (m**h + x**h), dose, y, [1, 4, 1.5, 2])
    assert fit.estimates[["base", "rise", "hill", "half"]].to_numpy() == pytest.approx(expected, rel=1e-5)


def test_an_average_against_a_constrained_optimiser(births):
    model = bk.formula("low ~ lwt + smoke", births, "bernoulli")
    design = np.column_stack([np.ones(189), births.lwt / 100, births.smoke])
    loglik = oracles.glm_loglik("bernoulli", "logit", design, births.low.to_numpy(), 1)

    def difference(beta):
        unexposed = design[:, :2] @ beta[:2]
        return np.mean(special.expit(unexposed + beta[2]) - special.expit(unexposed))

    for limit in model.likelihood("average(smoke=1) - average(smoke=0)").interval():
        level = {"type": "eq", "fun": lambda beta, limit=limit: difference(beta) - limit}
        found = optimize.minimize(lambda beta: -loglik(beta), np.zeros(3), constraints=level, tol=1e-12)
        assert -found.fun - model.fit().loglik == pytest.approx(-np.log(8), abs=1e-6)


@given(seed=SEEDS, family=st.sampled_from(["normal", "poisson", "gamma", "bernoulli"]), power=st.integers(-9, 9))
def test_row_order_units_and_priors_change_no_likelihood(seed, family, power):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60), "y": 1})
    truth = {"Intercept": 0.2, "x": 0.4, "z": -0.3} | {"normal": {"sigma": 2}, "gamma": {"shape": 3}}.get(family, {})
    model = bk.formula("y ~ x + z", data, family).simulate(truth, seed=rng)
    changed = model.data.sample(frac=1, random_state=rng).assign(x=lambda rows: (rows.x + 50) * 10.0**power)
    other = model.with_priors({"x": bk.Normal(3, 0.01)}).with_data(changed)
    assert numbers(other)[1] * 10.0**power == pytest.approx(numbers(model)[1], abs=1e-7)
    assert numbers(other)[2:] == pytest.approx(numbers(model)[2:], rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_large_data_are_reduced_without_changing_the_answer(family, monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.poisson(2, 20_000), "a": rng.integers(0, 4, 20_000), "b": rng.integers(0, 2, 20_000)})
    if family == "normal":
        data["y"] += rng.normal(size=20_000)
    reduced = bk.formula("y ~ C(a) * b", data, family).fit()
    monkeypatch.setattr("bayeskit.likelihood.sufficiency.WORTH_REDUCING", 10**9)
    whole = bk.formula("y ~ C(a) * b", data, family).fit()
    assert reduced.loglik == pytest.approx(whole.loglik, abs=1e-7)
    np.testing.assert_allclose(reduced.intervals()[NUMBERS], whole.intervals()[NUMBERS], atol=1e-9)


@given(seed=SEEDS, size=st.sampled_from([3, 30, 1000, 10**6]))
def test_conditional_tables_of_any_size_against_scipy(seed, size):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, size, 2)
    y = np.clip(rng.binomial(n, rng.random() ** 3), 1, n - 1)
    curve = bk.formula("y ~ x", {"y": y, "n": n, "x": [1, 0]}, "binomial", trials="n").likelihood("x", "conditional")
    support = np.arange(max(0, y.sum() - n[1]), min(n[0], y.sum()) + 1)
    central = stats.binom.logpmf(support, n[0], 0.5) + stats.binom.logpmf(y.sum() - support, n[1], 0.5)

    def loglik(log_ratio):
        return -special.logsumexp(central + (support - y[0]) * log_ratio)

    for limit in curve.interval():
        assert loglik(limit) - loglik(curve.estimate) == pytest.approx(-np.log(8), abs=1e-6)


def test_marginal_likelihood_of_two_samples_with_known_precisions():
    sigma, first, second = bk.positive("sigma"), np.array([1.0, 4, 2]), np.array([7.0, 9, 12, 8])
    model = bk.Model(
        a=bk.Normal(bk.real("m"), sigma).observe(first), b=bk.Normal(bk.real("n"), 2 * sigma).observe(second)
    )
    pooled = (2 * first.var(ddof=1) + 3 * second.var(ddof=1) / 4) / 5
    assert model.fit("marginal").estimates.to_dict() == pytest.approx({"sigma": np.sqrt(pooled)})
    assert model.kinds("sigma").applicable == ["profile", "marginal", "modified", "estimated", "robust", "empirical"]
    assert "depends on the mean" in model.kinds("m")["marginal"].reason


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "normal"])
def test_simulation_keeps_stratum_totals_and_recovers_the_truth(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=6000),
            "a": np.arange(6000) % 50,
            "b": np.arange(6000) % 21,
            "y": rng.integers(0, 2, 6000),
        }
    )
    truth = {"x": 0.7} | ({"sigma": 2} if family == "normal" else {})
    simulated = bk.formula("y ~ x + strata(a, b)", data, family).simulate(truth, seed=1)
    totals = [each.groupby(["a", "b"]).y.sum() for each in (data, simulated.data)]
    np.testing.assert_allclose(*totals, atol=1e-9)
    fit = simulated.fit()
    assert (abs(fit.estimates - pd.Series(truth)) < 4 * fit.se).all()


def test_simulation_is_seeded_and_keeps_the_outcomes_words():
    model = bk.formula("y ~ 1", {"y": ["no", "yes"] * 500}, "bernoulli")
    first, again, other = (model.simulate({"Intercept": 2}, seed=seed).data.y for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)
    assert (first == "yes").mean() == pytest.approx(special.expit(2), abs=0.04)


def test_predictions_under_separation_and_their_intervals():
    data = {"y": [0, 0, 0, 1, 1, 1], "x": [1, 2, 3, 5, 6, 7]}
    with pytest.warns(bk.EstimateWarning, match="Separation"):
        fit = bk.formula("y ~ x", data, "bernoulli").fit()
    np.testing.assert_array_equal(fit.predict({"x": [0, 3, 4, 9]}), [0, 0, np.nan, 1])
    table = bk.formula("y ~ g", {"y": [7, 0], "n": [20, 15], "g": ["a", "b"]}, "binomial", trials="n")
    with pytest.warns(bk.EstimateWarning):
        limits = table.fit().predict(k=8)[NUMBERS]
    np.testing.assert_allclose(limits, [[0.35, 0.162373, 0.576677], [0, 0, 0.129449]], atol=1e-6)


def test_print_shows_the_model_and_its_priors():
    p = bk.probability("p", prior=bk.Beta(2, 3))
    text = str(bk.Model(y=bk.Binomial(20, p).observe(7), contrast=(1 - p) / (p - (p - 2) ** 2)))
    for line in (
        "y ~ Binomial(n=20, p=p)",
        "p ~ Beta(alpha=2, beta=3)",
        "(1 − p) / (p − (p − 2)^2)",
        "observed 7",
    ):
        assert line in text


def test_what_was_left_out_is_told_with_the_results(births):
    model = bk.formula(
        "low ~ age + site", births.assign(site="a", age=births.age.mask(births.age > 40)), "bernoulli", missing="drop"
    )
    for text in (str(model), model.fit().summary(), repr(model.compare(posterior=False))):
        assert "Dropped 1 of 189 rows" in text
        assert "'site' is not estimable" in text


def test_a_name_is_one_target_even_as_a_keyword_or_a_numpy_string():
    model = bk.Model(y=bk.Normal(bk.real("yield"), 1).observe([1.0, 2.0]))
    assert model.likelihood("exp(yield)").estimate == pytest.approx(np.exp(1.5))
    assert model.test(np.str_("yield"), 0).p_value == model.test("yield", 0).p_value


def test_a_family_of_ones_own_is_fitted_over_its_whole_range():
    class Shifted(bk.Distribution):
        domains, support, location = {"mu": (-10, 10)}, "real", "mu"

        def log_density(y, mu):
            return -((y - mu) ** 2) / 2

    assert bk.formula("y ~ 1", {"y": [-3.0, -5.0]}, Shifted).fit().estimates["Intercept"] == pytest.approx(-4)
