"""Exact and large-sample confidence methods, against SciPy, R 4.2 and brute force."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import bayeskit as bk

TIMES = np.array([70, 11, 66, 5, 20, 4, 35, 40, 29, 8])
P, RATE, MU, SIGMA = bk.probability("p"), bk.positive("rate"), bk.real("mu"), bk.positive("sigma")


def limits(model, target, method="exact", level=0.95):
    return list(model.confidence(target, method).interval(level))


def rows_of(model, target=None, **options):
    table = model.compare(target, posterior=False, **options).table
    return table[table.paradigm == "frequentist"].set_index("method")


def two_arms(x0, n0, x1, n1):
    p0, p1 = bk.probability("p0"), bk.probability("p1")
    arms = {"controls": bk.Binomial(n0, p0).observe(x0), "treated": bk.Binomial(n1, p1).observe(x1)}
    return bk.Model(**arms, odds_ratio=bk.odds(p1) / bk.odds(p0), difference=p1 - p0)


@pytest.mark.parametrize(
    ("observation", "target", "expected"),
    [
        (bk.HyperGeometric(100, bk.integer("D", 0, 100), 20).observe(5), "D", [10, 46]),
        (bk.Poisson(RATE).observe(4), "rate", [1.089865, 10.241589]),
        (bk.Exponential(scale=bk.positive("mean")).observe(TIMES), "mean", [16.857086, 60.057697]),
        (bk.Exponential(RATE).observe(TIMES), "1 / rate", [16.857086, 60.057697]),
    ],
)
def test_the_exact_row_of_the_worked_examples(observation, target, expected):
    row = rows_of(bk.Model(y=observation), target).loc["exact"]
    assert [row.lower, row.upper] == pytest.approx(expected, abs=1e-6)


def test_the_stopping_rule_changes_the_exact_limits_and_not_the_likelihood():
    fixed, stopped = bk.Model(y=bk.Binomial(20, P).observe(7)), bk.Model(y=bk.NegativeBinomial(n=7, p=P).observe(13))
    assert list(fixed.likelihood("p").interval()) == pytest.approx(list(stopped.likelihood("p").interval()))
    assert limits(fixed, "p") == pytest.approx([stats.beta.ppf(0.025, 7, 14), stats.beta.ppf(0.975, 8, 13)])
    assert limits(stopped, "p") == pytest.approx([stats.beta.ppf(0.025, 7, 14), stats.beta.ppf(0.975, 7, 13)])
    waits = bk.Model(y=bk.Geometric(P).observe([1, 2, 3, 4, 5, 1, 4]))
    assert limits(waits, "p") == pytest.approx(limits(stopped, "p"))


def test_severity():
    def confidence(mean):
        return bk.Model(y=bk.Normal(MU, 2).observe(np.full(100, mean))).confidence("mu")

    assert confidence(11.8).severity(below=12.2) == pytest.approx(0.97725, abs=1e-5)
    assert confidence(12.6).severity(above=12.2) == pytest.approx(0.97725, abs=1e-5)
    counted = bk.Model(y=bk.Poisson(RATE).observe(4)).confidence("rate")
    assert counted.severity(above=[1, 2]) == pytest.approx(stats.poisson.cdf(3, [1, 2]))


@given(st.integers(1, 10**6), st.floats(0, 1), st.floats(0.5, 0.9999))
def test_a_proportion_agrees_with_scipy(n, share, level):
    x = round(share * n)
    model, theirs = bk.Model(y=bk.Binomial(n, P).observe(x)), stats.binomtest(x, n, 0.3, "greater")
    for ours, method in [("exact", "exact"), ("score", "wilson")]:
        expected = stats.binomtest(x, n).proportion_ci(level, method)
        assert limits(model, "p", ours, level) == pytest.approx(list(expected), rel=1e-5, abs=1e-11)
    assert model.test("p", 0.3, alternative="greater").p_value == pytest.approx(theirs.pvalue, rel=1e-8)


@given(st.lists(st.integers(1, 300), min_size=4, max_size=4), st.integers(0, 4))
def test_an_odds_ratio_agrees_with_scipy(cells, emptied):
    a, b, c, d = (0 if index == emptied else each for index, each in enumerate(cells))
    model, table = two_arms(c, c + d, a, a + b), [[a, b], [c, d]]
    expected = stats.contingency.odds_ratio(table).confidence_interval()
    assert limits(model, "odds_ratio") == pytest.approx(list(expected), rel=1e-7)
    for side in ("less", "greater"):
        ours = model.test("odds_ratio", 1, alternative=side).p_value
        assert ours == pytest.approx(stats.fisher_exact(table, side).pvalue, rel=1e-8)
    pearson = stats.chi2_contingency(table, correction=False).statistic
    assert model.test("difference", 0, "score").statistic == pytest.approx(pearson, rel=1e-6, abs=1e-9)


def test_a_far_tail_keeps_its_digits():
    for table in ([[0, 1000], [500, 500]], [[300, 700], [1000, 0]], [[2, 900], [450, 500]]):
        (a, b), (c, d) = table
        ours = two_arms(c, c + d, a, a + b).test("odds_ratio", 1, alternative="less").p_value
        assert ours == pytest.approx(stats.fisher_exact(table, "less").pvalue, rel=1e-6, abs=0)


def test_edges_that_large_sample_methods_must_not_gloss_over():
    assert two_arms(8, 20, 12, 20).test("odds_ratio").hypothesis == "odds_ratio = 1"
    assert np.isnan(rows_of(two_arms(0, 10, 0, 10), "difference").loc["wald", "lower"])
    # The score of 9 failures before 3 successes never falls below −√3, so it sets no lower limit.
    lower, upper = limits(bk.Model(y=bk.NegativeBinomial(n=3, p=P).observe(9)), "p", "score")
    assert (lower, stats.nbinom.mean(3, upper) + stats.norm.ppf(0.975) * stats.nbinom.std(3, upper)) == pytest.approx(
        (0, 9)
    )
    ratio = bk.formula("y ~ t", {"y": [1, 2, 3, 2, 1.5, 3.5, 2, 2.5], "t": [0] * 4 + [1] * 4})
    with pytest.raises(bk.NotApplicableError, match="in pieces"):
        limits(ratio, "Intercept / t", "score")
    urn = bk.Model(y=bk.HyperGeometric(100, bk.integer("D", 0, 100), 20).observe(5))
    drawn = urn.test("D", 10, "bootstrap", "greater", seed=1)
    assert drawn.p_value == pytest.approx(stats.hypergeom.sf(4, 100, 10, 20), abs=4 * drawn.mc_error)


def test_mid_p_holds_half_of_the_observed_chance():
    lower, upper = limits(bk.Model(y=bk.Poisson(RATE * np.array([1, 2.5])).observe([3, 6])), "rate", "mid_p")
    assert stats.poisson.sf(9, 3.5 * lower) + stats.poisson.pmf(9, 3.5 * lower) / 2 == pytest.approx(0.025)
    assert stats.poisson.cdf(8, 3.5 * upper) + stats.poisson.pmf(9, 3.5 * upper) / 2 == pytest.approx(0.025)
    law = stats.nchypergeom_fisher(40, 20, 20, limits(two_arms(8, 20, 12, 20), "odds_ratio", "mid_p")[0])
    assert law.sf(12) + law.pmf(12) / 2 == pytest.approx(0.025)


@pytest.mark.parametrize("term", ["strata(department)", "department"])
def test_a_common_odds_ratio_agrees_with_r(term):
    """R's mantelhaen.test(UCBAdmissions, exact = TRUE), whose roots are good to about 1e-4."""
    admitted = [512, 89, 353, 17, 120, 202, 138, 131, 53, 94, 22, 24]
    rejected = [313, 19, 207, 8, 205, 391, 279, 244, 138, 299, 351, 317]
    data = {"y": admitted, "n": np.add(admitted, rejected), "male": [1, 0] * 6, "department": np.repeat([*"ABCDEF"], 2)}
    model = bk.formula(f"y ~ male + {term}", data, "binomial", trials="n")
    row = rows_of(model, "exp(male)").loc["exact"]
    assert [row.estimate, row.lower, row.upper] == pytest.approx([0.9050762, 0.7697140, 1.0634170], rel=1e-4)
    assert model.test("male", alternative="less").p_value == pytest.approx(0.1159936690, rel=1e-8)


def test_a_rate_ratio_agrees_with_r():
    data = {"y": [11, 23], "x": [1, 0], "log_years": np.log([800, 3011])}
    model = bk.formula("y ~ x", data, "poisson", offset="log_years")
    assert limits(model, "exp(x)") == pytest.approx([0.79220508583, 3.84386274039])
    assert model.test("x", alternative="greater").p_value == pytest.approx(0.08292991279)
    assert limits(model, "exp(Intercept)") == pytest.approx(stats.gamma.ppf([0.025, 0.975], [23, 24]) / 3011)


@pytest.mark.parametrize("others", ["1", "z", "strata(g)", "z + strata(g)"])
@given(seed=st.integers(0, 10**6))
def test_exact_logistic_tails_by_listing_every_outcome(others, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.integers(0, 4, 12) / 2, "z": rng.integers(0, 3, 12), "g": np.arange(12) % 3})
    y = rng.permutation(np.arange(12) % 2)
    given = [np.ones(12), *[data.z] * ("z" in others), *[data.g == 0, data.g == 1] * ("g" in others)]
    every, given = np.array(list(product([0, 1], repeat=12))), np.array(given, dtype=float).T
    statistics = every[(every @ given == y @ given).all(axis=1)] @ data.x.to_numpy() - y @ data.x
    model = bk.formula(f"y ~ x + {others}", data.assign(y=y), "bernoulli")
    if not np.ptp(statistics):
        with pytest.raises(bk.BayeskitError):
            model.confidence("x", "exact")
        return
    chances, confidence = special.softmax(0.7 * statistics), model.confidence("x", "exact")
    assert confidence.p_value(0.7, "greater") == pytest.approx(chances[statistics >= 0].sum())
    assert confidence.p_value(0.7, "less") == pytest.approx(chances[statistics <= 0].sum())


def test_normal_pivots(births):
    sample = bk.Model(y=bk.Normal(MU, SIGMA).observe(TIMES), other=bk.Poisson(RATE).observe(3))
    theirs, squares = stats.ttest_1samp(TIMES, 20), 9 * TIMES.var(ddof=1)
    assert limits(sample, "mu") == pytest.approx(list(theirs.confidence_interval()))
    assert (ours := sample.test("mu", 20)).p_value == pytest.approx(theirs.pvalue)
    assert (ours.statistic, ours.df) == pytest.approx((theirs.statistic, 9))
    assert limits(sample, "sigma**2") == pytest.approx(squares / stats.chi2.ppf([0.975, 0.025], 9))
    fiducial = stats.t(9, TIMES.mean(), stats.sem(TIMES))
    assert sample.confidence("mu").cdf([10, 30]) == pytest.approx(fiducial.cdf([10, 30]))
    assert sample.confidence("mu").quantile(0.1) == pytest.approx(fiducial.ppf(0.1))
    assert sample.confidence("mu").curve(fiducial.ppf(0.1)) == pytest.approx(0.8)
    model = bk.formula("bwt ~ race + smoke", births)
    assert limits(model, "smoke") == pytest.approx([-643.8562211, -213.6031340])
    test = model.test("race")
    assert (test.method, test.df) == ("f", (2, 185))
    assert (test.statistic, test.p_value) == pytest.approx((9.1963971164, 0.0001557203329))


def test_an_unknown_population_size():
    model = bk.Model(y=bk.HyperGeometric(bk.integer("N", 1, 5000), 60, 50).observe(12))
    sizes = np.arange(98, 5001)
    kept = sizes[(stats.hypergeom.cdf(12, sizes, 60, 50) > 0.025) & (stats.hypergeom.sf(11, sizes, 60, 50) > 0.025)]
    assert limits(model, "N") == [kept[0], kept[-1]]


def test_there_is_no_exact_row_where_there_is_no_exact_method(births):
    gehan = bk.example("gehan")
    for model in [
        bk.formula("low ~ smoke + np.log(lwt)", births, "bernoulli"),
        bk.formula("time ~ 1", gehan, "exponential", event="relapsed"),
        bk.formula("time ~ 1", gehan, "gamma"),
        bk.formula("bwt ~ smoke", births, cluster="age"),
        bk.formula("Reaction ~ 1 + (1 | Subject)", bk.example("sleepstudy")),
        bk.formula("days ~ 1", bk.example("quine"), "negative_binomial"),
    ]:
        assert "exact" not in rows_of(model).index
        with pytest.raises(bk.NotApplicableError, match="no exact"):
            model.confidence("Intercept", "exact")
    with pytest.raises(bk.NotApplicableError, match="no exact interval of 'difference'"):
        rows_of(two_arms(8, 20, 12, 20), "difference", methods="exact")


def test_the_three_classical_tests_agree_with_r(births):
    model = bk.formula("low ~ age + lwt + race + smoke", births, "bernoulli")
    for method, statistic in [("likelihood_ratio", 8.30211844), ("score", 8.19950927), ("wald", 7.84258198)]:
        test = model.test("race", method=method)
        assert (test.statistic, test.df) == pytest.approx((statistic, 2), rel=1e-5)
        assert test.p_value == pytest.approx(stats.chi2.sf(statistic, 2), rel=1e-4)
    probit = bk.formula("low ~ age + race + smoke", births, "bernoulli", link="probit")
    assert probit.test("smoke", method="score").statistic == pytest.approx(9.385095744, rel=1e-6)
    cox = bk.formula("time ~ treated", bk.example("gehan"), "cox", event="relapsed")
    assert cox.test("treated", method="score").statistic == pytest.approx(17.2465368)
    assert cox.test("treated").statistic == pytest.approx(16.35169084)


@pytest.mark.parametrize("method", ["wald", "score", "likelihood_ratio", "r_star"])
def test_an_interval_ends_where_its_test_rejects(births, method):
    model = bk.formula("bwt ~ smoke + lwt", births, "gamma")
    for target in ("exp(smoke)", "shape", "average(smoke=1) - average(smoke=0)"):
        lower, upper = limits(model, target, method, 0.9)
        assert model.test(target, lower, method, "greater").p_value == pytest.approx(0.05, abs=1e-6)
        assert model.test(target, upper, method).p_value == pytest.approx(0.1, abs=1e-6)


def test_a_clustered_model_is_tested_by_its_sandwich(births):
    model = bk.formula("low ~ race + smoke", births, "bernoulli", cluster="age")
    fit, names = model.fit("robust"), ["race[T.other]", "race[T.white]"]
    expected = fit.estimates[names] @ np.linalg.solve(fit.cov.loc[names, names], fit.estimates[names])
    assert model.test("race").statistic == pytest.approx(expected)
    assert model.test("smoke", method="wald").statistic == pytest.approx(fit.estimates["smoke"] / fit.se["smoke"])


def test_a_value_at_the_end_of_its_range_has_a_mixture_for_its_law():
    sleep = bk.formula("Reaction ~ Days + (Days | Subject)", bk.example("sleepstudy")).test("sd_Subject__Days")
    assert sleep.statistic == pytest.approx(42.13929852, abs=1e-4)
    assert sleep.p_value == pytest.approx(stats.chi2.sf(sleep.statistic, [1, 2]).mean())
    for y in (1.3, -0.4):
        test = bk.Model(y=bk.Normal(bk.positive("mu"), 1).observe(y)).test("mu", 0, "likelihood_ratio")
        assert test.p_value == pytest.approx(stats.norm.sf(y) if y > 0 else 1)
    data = bk.example("warpbreaks").head(9)
    counts, poisson = (bk.formula("breaks ~ 1", data, family) for family in ("negative_binomial", "poisson"))
    deviance = counts.fit().versus(poisson.fit()).deviance
    assert counts.test("alpha", np.inf).p_value == pytest.approx(stats.chi2.sf(deviance, 1) / 2, rel=1e-4)
    with pytest.raises(bk.NotApplicableError, match="end of a range"):
        counts.test("alpha", np.inf, "wald")


def test_two_values_at_ends_are_referred_to_a_simulation():
    first, second = bk.positive("a"), bk.positive("b")
    model = bk.Model(x=bk.Normal(first, 1).observe(1.2), y=bk.Normal(second, 1).observe(1.1))
    test, statistic = model.test(["a", "b"], 0, replicates=99, seed=1), 1.2**2 + 1.1**2
    expected = stats.chi2.sf(statistic, [1, 2]) @ [0.5, 0.25]
    assert test.statistic == pytest.approx(statistic, abs=1e-5)
    assert test.replicates == 99 and test.p_value == pytest.approx(expected, abs=3 * test.mc_error)


def test_r_star_is_all_but_exact_in_a_pivotal_model():
    for model, target in [
        (bk.Model(y=bk.Exponential(RATE).observe(TIMES[:3])), "rate"),
        (bk.formula("y ~ x", {"y": TIMES, "x": np.arange(10)}), "x"),
        (bk.formula("y ~ x", {"y": TIMES, "x": np.arange(10)}), "sigma"),
    ]:
        values = [*limits(model, target), model.likelihood(target).estimate]
        methods = ("exact", "r_star", "likelihood_ratio")
        exact, ours, plain = (special.ndtri(model.confidence(target, method).cdf(values)) for method in methods)
        assert np.abs(ours - exact).max() < np.abs(plain - exact).max() / 8


def test_r_star_of_a_gamma_shape_by_its_formula():
    n, model = len(TIMES), bk.formula("y ~ 1", {"y": TIMES}, "gamma")

    def profile(shape):
        return stats.gamma.logpdf(TIMES, shape, scale=TIMES.mean() / shape).sum()

    best = optimize.minimize_scalar(lambda shape: -profile(shape), (0.5, 2), tol=1e-12).x
    r = np.sqrt(2 * (profile(best) - profile(0.6)))
    q = (best - 0.6) * np.sqrt(n * (special.polygamma(1, best) - 1 / best)) * np.sqrt(0.6 / best)
    assert model.test("shape", 0.6, "r_star").statistic == pytest.approx(r + np.log(q / r) / r, abs=1e-5)


def test_r_star_covers_where_wald_does_not():
    model = bk.formula("y ~ 1", {"y": TIMES[:5]}, "gamma")
    rejected = []
    for seed in range(500):
        drawn = model.simulate({"Intercept": 0, "shape": 2}, seed)
        rejected.append([drawn.test("shape", 2, method).p_value < 0.1 for method in ("r_star", "wald")])
    r_star, wald = np.mean(rejected, axis=0)
    assert r_star == pytest.approx(0.1, abs=3 * np.sqrt(0.09 / 500))
    assert wald > 0.2


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("bonferroni", [0.05, 0.2, 0.15, 0.025, 1]),
        ("holm", [0.04, 0.09, 0.09, 0.025, 0.2]),
        ("bh", [0.025, 0.05, 0.05, 0.025, 0.2]),
        ("by", [0.05708333, 0.11416667, 0.11416667, 0.05708333, 0.45666667]),
    ],
)
def test_adjustments_agree_with_r(method, expected):
    assert list(bk.adjust([0.01, 0.04, 0.03, 0.005, 0.2], method)["adjusted"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda m: m.test("p0"), "as null="),
        (lambda m: m.test("p0", 2), "between 0 and 1"),
        (lambda m: m.test("p0", 0.5, "fisher"), "no test named"),
        (lambda m: m.test("p0", 0.5, alternative="more"), "no alternative named"),
        (lambda m: m.test(["p0", "p1"], [0.1, 0.2, 0.3]), "one for each"),
        (lambda m: m.test(["p0", "p1"], 0.5, alternative="less"), "no one direction"),
        (lambda m: m.test(["p0", "p1", "difference"], [0.5, 0.5, 0]), "functions of each other"),
        (lambda m: m.test("p0", 0.5, "exact", kind="modified"), "Leave kind= out"),
        (lambda m: m.compare(methods=["scores"], posterior=False), "Did you mean 'score'"),
        (lambda m: m.confidence("p0").severity(), "one claim"),
        (lambda m: bk.adjust([0.1, 2]), "from 0 to 1"),
    ],
)
def test_bad_questions(ask, words):
    with pytest.raises(bk.ModelError, match=words):
        ask(two_arms(8, 20, 12, 20))
