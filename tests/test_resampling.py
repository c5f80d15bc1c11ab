"""Bootstraps, permutation tests and calibration, against SciPy and sums over every outcome."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeskit as bk

TIMES = np.array([70, 11, 66, 5, 20, 4, 35, 40, 29, 8.0])
MU, P = bk.real("mu"), bk.probability("p")


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_intervals_agree_with_scipy(method):
    first, second = np.random.default_rng(1).exponential([[1], [2]], (2, 25))
    a, b = bk.positive("a"), bk.positive("b")
    model = bk.Model(x=bk.Exponential(scale=a).observe(first), y=bk.Exponential(scale=b).observe(second[:15]))
    ours = model.bootstrap("b / a", replicates=40_000, seed=1)

    def ratio(x, y, axis):
        return y.mean(axis) / x.mean(axis)

    theirs = stats.bootstrap((first, second[:15]), ratio, n_resamples=100_000, method=method, rng=1)
    assert list(ours.interval(method)) == pytest.approx(list(theirs.confidence_interval), abs=0.07 * ours.se)
    assert (ours.resample, ours.se) == ("rows", pytest.approx(theirs.standard_error, rel=0.02))


def test_the_parametric_bca_interval_is_all_but_exact():
    model = bk.Model(y=bk.Exponential(scale=bk.positive("mean")).observe(TIMES))
    found = model.bootstrap("mean", "parametric", 100_000, seed=1)
    assert found.acceleration == pytest.approx(1 / (3 * np.sqrt(10)), abs=0.005)
    assert list(found.interval("bca", 0.9)) == pytest.approx(list(model.confidence("mean").interval(0.9)), rel=0.02)
    assert list(found.interval("normal")) == pytest.approx(28.8 * (1 + np.array([-1.96, 1.96]) / np.sqrt(10)), rel=0.01)


def test_weights_are_frequencies_and_clusters_move_whole():
    values, counts = np.array([1.0, 2, 4, 9]), np.array([10, 20, 5, 5])
    each = np.repeat(values, counts)
    weighted = bk.Model(y=bk.Normal(MU, 1).observe(values, weights=counts)).bootstrap("mu", seed=1)
    assert weighted.se == pytest.approx(each.std() / np.sqrt(40), rel=0.06)
    assert weighted.acceleration == pytest.approx(stats.skew(each) / (6 * np.sqrt(40)))
    sleep = bk.example("sleepstudy")
    means = sleep.groupby("Subject").Reaction.mean()
    plain = bk.formula("Reaction ~ 1", sleep).bootstrap("Intercept", cluster=sleep.Subject, replicates=200, seed=1)
    assert plain.se == pytest.approx(means.std(ddof=0) / np.sqrt(18), rel=0.15)
    assert plain.acceleration == pytest.approx(stats.skew(means) / (6 * np.sqrt(18)))
    # In a balanced design the mixed model's intercept is the same mean, one resample at a time.
    mixed = bk.formula("Reaction ~ 1 + (1 | Subject)", sleep).bootstrap("Intercept", "clusters", 20, seed=1)
    assert mixed.replicates == pytest.approx(plain.replicates[:20])


def test_a_group_that_is_drawn_twice_counts_as_two():
    model = bk.formula("Reaction ~ Days + (1 | Subject)", bk.example("sleepstudy"))
    for resample in ("clusters", "parametric"):
        found = model.bootstrap("sd_Subject__Intercept", resample, 60, seed=1)
        assert 4 < found.se < 9 and abs(found.bias) < 5
    matched = bk.formula("case ~ spontaneous + strata(stratum)", bk.example("infert"), "bernoulli")
    found = matched.bootstrap("spontaneous", replicates=100, seed=1)
    assert found.resample == "clusters" and found.se == pytest.approx(matched.fit("robust").se.iloc[0], rel=0.25)


def test_failed_and_infinite_replicates_are_counted():
    data = {"y": [0, 1, 0, 1, 1, 0, 1, 0, 0, 1, 1, 0], "x": [0] * 9 + [1] * 3}
    with pytest.warns(bk.ReplicateWarning, match="of 200 replicates failed"):
        found = bk.formula("y ~ x", data, "bernoulli").bootstrap("x", replicates=200, seed=1)
    assert found.failed == np.isnan(found.replicates).sum() == pytest.approx(200 * 0.75**12, abs=9)
    assert f"{found.failed} failed" in repr(found) and "are infinite" in found.note
    assert list(found.interval("percentile")) == [-np.inf, np.inf]
    with pytest.raises(bk.NotApplicableError, match="finite estimates"):
        found.interval("normal")
    with pytest.raises(bk.NotApplicableError, match="no spread"):
        bk.Model(y=bk.Binomial(20, P).observe(0)).bootstrap("p", replicates=10).interval("percentile")


def test_a_comparison_shows_the_bootstrap(births):
    model = bk.formula("low ~ smoke + lwt", births, "bernoulli")
    row = model.compare("smoke", seed=3, posterior=False, methods=["bootstrap_bca"]).table.iloc[-1]
    assert (row.method, row.lower, row.upper) == ("bootstrap_bca", *model.bootstrap("smoke", seed=3).interval())


@pytest.mark.parametrize("alternative", ["greater", "less", "two-sided"])
def test_a_small_permutation_test_is_complete(alternative):
    first, second = TIMES[:4], TIMES[4:]

    def difference(x, y):
        return abs(y.mean() - x.mean()) if alternative == "two-sided" else y.mean() - x.mean()

    side = "less" if alternative == "less" else "greater"
    expected = stats.permutation_test((first, second), difference, alternative=side).pvalue
    sigma = bk.positive("sigma")
    apart = bk.Model(x=bk.Normal(bk.real("a"), sigma).observe(first), y=bk.Normal(bk.real("b"), sigma).observe(second))
    for model, target in [(bk.formula("y ~ g", {"y": TIMES, "g": [0] * 4 + [1] * 6}), "g"), (apart, "b - a")]:
        test = model.test(target, 0, "permutation", alternative)
        assert (test.p_value, test.mc_error) == (pytest.approx(expected), 0) and "all 210" in test.note


def test_exchanging_within_strata_is_the_exact_conditional_test(births):
    model = bk.formula("low ~ ht + race", births, "bernoulli")
    test = model.test("ht", 0, "permutation", "greater", replicates=20_000, seed=1)
    assert test.p_value == pytest.approx(model.test("ht", 0, "exact", "greater").p_value, abs=4 * test.mc_error)
    pairs = {"y": TIMES, "after": [0, 1] * 5, "pair": np.repeat(range(5), 2)}
    paired = bk.formula("y ~ after + strata(pair)", pairs).test("after", method="permutation")
    signs = stats.permutation_test((TIMES[1::2] - TIMES[::2],), np.mean, permutation_type="samples")
    assert paired.p_value == pytest.approx(signs.pvalue)


def test_a_column_is_shuffled_where_no_rows_are_alike():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=40), "arm": rng.permutation(40) % 2, "g": np.arange(40) // 4})
    data["y"] = 3 * data.x + 0.4 * data.arm + rng.normal(size=40)
    model = bk.formula("y ~ x + arm", data)
    test = model.test("arm", method="permutation", replicates=300, seed=1)
    assert "shuffles of 'arm'" in test.note
    assert test.p_value == pytest.approx(model.test("arm").p_value, abs=4 * test.mc_error)
    with pytest.raises(bk.NotApplicableError, match="no effect"):
        model.test("arm", 1, "permutation")
    whole = bk.formula("y ~ arm", data.assign(arm=data.g % 2), cluster="g").test("arm", 0, "permutation", replicates=20)
    assert "among g" in whole.note


def test_a_censored_permutation_test_and_a_bootstrap_one():
    data = bk.example("gehan").iloc[::3]
    model = bk.formula("time ~ treated", data.assign(time=data.time + np.arange(14) / 100), "cox", event="relapsed")
    exchanged = model.test("treated", method="permutation", replicates=3000, seed=1)
    shuffled = model.test("treated", method="permutation", replicates=200, seed=1, shuffle="treated")
    assert exchanged.p_value == pytest.approx(shuffled.p_value, abs=4 * shuffled.mc_error)
    sample = bk.Model(y=bk.Normal(MU, bk.positive("sigma")).observe(TIMES))
    drawn = sample.test("mu", 15, "bootstrap", replicates=20_000, seed=1)
    assert drawn.p_value == pytest.approx(stats.ttest_1samp(TIMES, 15).pvalue, abs=4 * drawn.mc_error)
    sleep = bk.example("sleepstudy").query("Days < 3")
    mixed = bk.formula("Reaction ~ Days + (Days | Subject)", sleep)
    drawn = mixed.test("sd_Subject__Days", method="bootstrap", replicates=40, seed=1)
    assert drawn.p_value == pytest.approx(mixed.test("sd_Subject__Days").p_value, abs=0.15)


def test_calibration_of_a_proportion_by_summing_over_every_count():
    with pytest.warns(bk.ReplicateWarning, match="no wald interval"):
        found = bk.Model(y=bk.Binomial(20, P).observe()).calibrate(
            "p", {"p": 0.1}, against=0.3, replicates=20_000, seed=1
        )
    table, x = found.table.set_index("method"), np.arange(21)
    assert list(table["paradigm"]) == ["likelihood", "bayesian", "frequentist", "frequentist"]
    chances, posterior = stats.binom.pmf(x, 20, 0.1), stats.beta(x + 1, 21 - x)
    covered = {
        "profile": chances >= stats.binom.pmf(x, 20, x / 20) / 8,
        "conjugate": np.abs(posterior.cdf(0.1) - 0.5) <= 0.475,
        "exact": np.minimum(stats.binom.cdf(x, 20, 0.1), stats.binom.sf(x - 1, 20, 0.1)) > 0.025,
    }
    for method, covers in covered.items():
        assert table.loc[method, "coverage"] == pytest.approx(chances @ covers, abs=4 * table.loc[method, "mc_error"])
    assert table.loc["conjugate", "bias"] == pytest.approx(chances @ posterior.median() - 0.1, abs=0.002)
    assert table.loc["profile", "mse"] == pytest.approx(0.09 / 20, rel=0.05)
    assert table.loc["exact", "width"] == pytest.approx(np.ptp(stats.binomtest(2, 20).proportion_ci()))
    misleading = chances @ (stats.binom.pmf(x, 20, 0.3) >= 8 * chances)
    assert table.loc["profile", "misleading"] == pytest.approx(misleading, abs=0.004)
    assert table.loc["wald", "failed"] == pytest.approx(20_000 * 0.9**20, rel=0.08)


def test_calibration_samples_a_posterior_that_has_no_closed_form(births):
    model = bk.formula("low ~ smoke + race", births, "bernoulli")
    found = model.calibrate(
        "smoke", model.fit().estimates, n=300, methods="score", kinds="profile", replicates=6, seed=1
    )
    table = found.table.set_index("method")
    assert list(table.index) == ["profile", "mcmc", "score"]
    assert table.loc["mcmc", ["bias", "width"]].tolist() == pytest.approx(
        table.loc["score", ["bias", "width"]].tolist(), abs=0.1
    )
