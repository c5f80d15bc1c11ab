"""Plans, against closed forms, brute force, and the profiler run on one data set at a time."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayeskit as bk

MU, SIGMA, P, RATE = bk.real("mu"), bk.positive("sigma"), bk.probability("p"), bk.positive("rate")
P0, P1 = bk.probability("p0"), bk.probability("p1")
CHANCES = ["misleading", "weak", "strong"]
KNOWN, UNKNOWN = (bk.Model(y=bk.Normal(MU, sd).observe()) for sd in (1, SIGMA))
COIN, COUNT = bk.Model(y=bk.Bernoulli(P).observe()), bk.Model(y=bk.Poisson(RATE).observe())
ARMS = bk.Model(
    controls=bk.Binomial(20, P0).observe(),
    treated=bk.Binomial(20, P1).observe(),
    odds_ratio=bk.odds(P1) / bk.odds(P0),
    difference=P1 - P0,
)
TWO_ROWS = {"y": [1.0, 2.0], "seen": [1, 1], "arm": [0, 1]}
LOG_8 = np.log(8)


def assert_agree(simulated, exact, columns=CHANCES):
    assert (simulated.attrs["exact"], exact.attrs["exact"]) == (False, True)
    assert (simulated.columns.name, exact.columns.name) == ("simulated", "exact")
    assert not exact["mc_error"].any()
    assert ((simulated[columns] - exact[columns]).abs().max(axis=1) < 4 * simulated["mc_error"]).all()


def test_a_normal_mean():
    plan = KNOWN.plan("mu", null=0, alternative=0.5, k=8)
    table = plan.probabilities(n=25)
    assert (list(table.index), list(table.columns)) == (["null", "alternative"], [*CHANCES, "mc_error"])
    assert table.to_numpy() == pytest.approx(np.tile([0.018681, 0.319210, 0.662108, 0], (2, 1)), abs=1e-6)
    assert (plan.sample_size(strong=0.8), plan.sample_size(strong=0.9)) == (38, 55)
    assert plan.bump(25, np.linspace(0, 1, 1001))["misleading"].max() == pytest.approx(0.02071, abs=1e-5)
    assert plan.bump(400)["misleading"].max() == pytest.approx(0.02071, abs=1e-4)
    assert list(plan.neyman_pearson(25, size=0.05)) == pytest.approx([0.05, stats.norm.cdf(2.5 - stats.norm.isf(0.05))])


@pytest.mark.parametrize(
    ("plan", "n", "under_null", "under_alternative"),
    [
        (COUNT.plan("rate", 1, 2), 1, 0.003660, 0.052653),
        (COUNT.plan("rate", 1, 2), 10, 0.014278, 0.702972),
        (COUNT.plan("rate", 1, 2), 25, 0.003444, 0.935430),
        (COIN.plan("p", 0.5, 0.6), 25, 0.007317, 0.073565),
        (COIN.plan("p", 0.5, 0.6), 100, 0.017600, 0.462075),
        (bk.Model(y=bk.Binomial(7, P).observe(3)).plan("p", 0.5, 0.6), 100, 0.017600, 0.462075),
        (bk.formula("y ~ 1", {"y": [3, 0]}, "poisson").plan("exp(Intercept)", 1, 2), 10, 0.014278, 0.702972),
    ],
)
def test_counts(plan, n, under_null, under_alternative):
    table = plan.probabilities(n)
    assert table.loc["null", "misleading"] == pytest.approx(under_null, abs=1e-6)
    assert table.loc["alternative", "strong"] == pytest.approx(under_alternative, abs=1e-6)
    assert table.attrs["method"] == "enumeration"


def test_a_ratio_of_exactly_k_is_strong_and_each_side_may_have_its_own():
    table = COIN.plan("p", 1 / 3, 2 / 3, k={"null": 2, "alternative": 8}).probabilities(3)
    assert table.loc["alternative", ["misleading", "strong"]].tolist() == pytest.approx([7 / 27, 8 / 27])


def test_the_t_test_stands_beside_the_sample_size():
    """R's power.t.test."""
    n = UNKNOWN.plan("mu", 0, 0.5, truth={"sigma": 1}).sample_size()
    assert (n, n.neyman_pearson["power"], n.mc_error) == (39, pytest.approx(0.8605334965), 0)
    assert f"{n} {n:>3}" == "39  39" and "n = 39 rows" in repr(pickle.loads(pickle.dumps(n)))
    arms = bk.formula("y ~ arm", TWO_ROWS).plan("arm", 0, 0.5, truth={"Intercept": 3, "sigma": 1})
    assert arms.sample_size(power=0.9) == 171


def test_the_unknown_sd_is_maximised_out():
    y = np.random.default_rng(0).normal(0.2, 2, (400_000, 6))
    ratios = 3 * np.log(((y - 0.2) ** 2).sum(axis=1) / ((y - 2) ** 2).sum(axis=1))
    row = UNKNOWN.plan("mu", 0.2, 2, truth={"sigma": 2}).probabilities(6).loc["null"]
    assert [row.misleading, row.strong] == pytest.approx(
        [np.mean(ratios >= LOG_8), np.mean(ratios <= -LOG_8)], abs=3e-3
    )
    far = UNKNOWN.plan("mu", 0, 0.005, truth={"sigma": 1}).probabilities(250_000)
    assert far.to_numpy() == pytest.approx(KNOWN.plan("mu", 0, 0.5).probabilities(25).to_numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "question", "n"),
    [
        (KNOWN, ("mu", 1, 0.5, 8, None), 20),
        (UNKNOWN, ("mu", 0, 1, 8, {"sigma": 1.5}), 8),
        (UNKNOWN, ("sigma**2", 1, 3, 8, {"mu": 2}), 9),
        (bk.Model(y=bk.Exponential(RATE).observe()), ("1 / rate", 10, 20, 8, None), 12),
        (bk.Model(y=bk.Geometric(P).observe()), ("p", 0.2, 0.4, 8, None), 10),
        (bk.Model(y=bk.NegativeBinomial(RATE, 1.5).observe()), ("rate", 3, 5, 4, None), 15),
        (bk.formula("y ~ arm", TWO_ROWS, "lognormal"), ("exp(arm)", 1, 2, 8, {"Intercept": 0, "sigma": 1}), 31),
        (bk.formula("y ~ arm", TWO_ROWS, "poisson"), ("arm", 0, 0.5, 8, {"Intercept": 0}), 51),
        (ARMS, ("odds_ratio", 1, 3, 8, {"p0": 0.1}), 30),
        (ARMS, ("difference", 0, 0.25, 8, {"p0": 0.1}), 30),
    ],
)
def test_simulation_agrees_with_the_exact_route(model, question, n):
    exact, simulated = model.plan(*question), model.plan(*question, seed=1, simulate=True)
    assert_agree(simulated.probabilities(n), exact.probabilities(n))
    looks = [n // 2, n, 2 * n]
    if (table := exact.sequential(looks, by_look=True)).attrs["exact"]:
        drawn = simulated.sequential(looks, by_look=True)
        assert_agree(drawn, table)
        assert list(drawn["expected_n"]) == pytest.approx(list(table["expected_n"]), rel=0.02)


def test_reml_for_an_sd_has_a_closed_form_too():
    question = {"truth": {"mu": 0}, "kind": "marginal"}
    simulated = UNKNOWN.plan("sigma", 1, 2, seed=1, simulate=True, replicates=300, **question).probabilities(4)
    assert_agree(simulated, UNKNOWN.plan("sigma", 1, 2, **question).probabilities(4))


@pytest.mark.parametrize(
    ("target", "values", "kind"),
    [("odds_ratio", (1, 5), kind) for kind in ("profile", "conditional", "penalized")]
    + [("difference", (0, 0.4), "profile"), ("p1 / p0", (1, 2.5), "profile")],
)
def test_two_arms_by_analysing_every_table(target, values, kind):
    misleading = strong = 0
    for x0, x1 in np.ndindex(5, 9):
        arms = {"controls": bk.Binomial(4, P0).observe(x0), "treated": bk.Binomial(8, P1).observe(x1)}
        model = bk.Model(**arms, odds_ratio=bk.odds(P1) / bk.odds(P0), difference=P1 - P0)
        is_fixed = kind == "conditional" and x0 + x1 in (0, 12)
        ratio = 1 if is_fixed else model.likelihood(target, kind).ratio(values[1], values[0])
        chance = stats.binom.pmf(x0, 4, 0.3) * stats.binom.pmf(x1, 8, 0.3)
        misleading, strong = misleading + chance * (ratio >= 3), strong + chance * (ratio <= 1 / 3)
    plan = ARMS.plan(target, *values, k=3, truth={"p0": 0.3}, kind=kind, design={"treated": 2})
    assert plan.probabilities(4).loc["null", ["misleading", "strong"]].tolist() == pytest.approx([misleading, strong])


@given(st.floats(0.02, 0.6), st.floats(0.4, 1.5), st.sampled_from([0.7, 0.8, 0.9]))
@settings(max_examples=12)
def test_a_sample_size_is_past_the_last_tooth(p0, shift, wanted):
    p1 = special.expit(special.logit(p0) + shift)
    found = COIN.plan("p", p0, p1).sample_size(wanted)
    n, failure = np.arange(1, 3 * found + 50), np.log((1 - p1) / (1 - p0))
    under_null = stats.binom.cdf(np.floor((-LOG_8 - n * failure) / shift + 1e-9), n, p0)
    under_alternative = stats.binom.sf(np.ceil((LOG_8 - n * failure) / shift - 1e-9) - 1, n, p1)
    assert found == n[np.minimum(under_null, under_alternative) < wanted].max() + 1


def test_a_sample_size_for_rare_events_and_for_power():
    found, n = COUNT.plan("rate", 0.002, 0.004).sample_size(), np.arange(1, 20_000)
    under_null = stats.poisson.cdf(np.floor((0.002 * n - LOG_8) / np.log(2)), 0.002 * n)
    under_alternative = stats.poisson.sf(np.ceil((0.002 * n + LOG_8) / np.log(2)) - 1, 0.004 * n)
    assert found == n[np.minimum(under_null, under_alternative) < 0.8].max() + 1
    powers = stats.binom.sf(stats.binom.isf(0.05, n[:400], 0.2), n[:400], 0.35)
    assert COIN.plan("p", 0.2, 0.35).sample_size(power=0.8, size=0.05) == n[:400][powers < 0.8].max() + 1


def test_with_a_nuisance_the_power_is_that_of_the_likelihood_ratio_test():
    n, (x0, x1) = 2000, np.ogrid[:70, :70]
    pooled = (x0 + x1) / 2
    with np.errstate(all="ignore"):
        roots = np.sign(x1 - x0) * np.sqrt(
            2 * np.nan_to_num(special.xlogy(x0, x0 / pooled) + special.xlogy(x1, x1 / pooled))
        )
    expected = [(stats.poisson.pmf(x0, 20) * stats.poisson.pmf(x1, mean))[roots <= -1.959964].sum() for mean in (20, 6)]
    plan = bk.formula("y ~ arm", TWO_ROWS, "poisson").plan("exp(arm)", 1, 0.3, truth={"Intercept": np.log(0.01)})
    assert list(plan.neyman_pearson(2 * n)) == pytest.approx(expected)


def test_a_correlation_and_a_refusal_of_clusters():
    pair = bk.MvNormal(bk.real("mu", size=2), sigma=bk.positive("sd", size=2), corr=bk.correlation("rho", 2)).observe()
    plan = bk.Model(y=pair).plan("rho[0,1]", 0, 0.6, truth={"mu": 0, "sd": 1}, seed=1, replicates=40)
    assert plan.probabilities(100)["strong"].min() > 0.9
    with pytest.raises(bk.NotApplicableError, match="random effect"):
        bk.formula("y ~ 1", TWO_ROWS, cluster="arm").plan("Intercept", 0, 1, truth={"sigma": 1})


def test_a_simulated_sample_size_is_within_its_error():
    n = UNKNOWN.plan("mu", 0, 0.3, truth={"sigma": 1}, seed=1, simulate=True).sample_size()
    assert n == pytest.approx(UNKNOWN.plan("mu", 0, 0.3, truth={"sigma": 1}).sample_size(), abs=4 * n.mc_error)
    assert 0 < n.mc_error < 0.02 * n and (n.probabilities["strong"] >= 0.8).all()


def test_looking_at_every_toss_is_a_gamblers_ruin():
    table = COIN.plan("p", 1 / 3, 2 / 3).sequential(range(1, 301))
    assert table.loc["null", ["misleading", "expected_n", "bound"]].tolist() == pytest.approx([1 / 9, 7, 1 / 8])
    assert UNKNOWN.plan("mu", 0, 1, truth={"sigma": 1}, replicates=50).sequential([5, 9])["bound"].isna().all()


def test_two_normal_looks_by_a_bivariate_integral():
    law = stats.multivariate_normal([-1.25, -3.75], [[2.5, 2.5], [2.5, 7.5]])
    later = law.cdf([LOG_8, 60], lower_limit=[-LOG_8, LOG_8])
    found = KNOWN.plan("mu", 0, 0.5).sequential([10, 30]).loc["null", "misleading"]
    assert found == pytest.approx(stats.norm.sf(LOG_8, -1.25, 2.5**0.5) + later, abs=1e-5)


@given(st.integers(0, 10**6))
@settings(max_examples=20)
def test_a_true_likelihood_never_misleads_more_often_than_one_in_k(seed):
    rng = np.random.default_rng(seed)
    k, n, (null, alternative) = rng.uniform(1.2, 10), int(rng.integers(2, 15)), rng.uniform(0.05, 0.95, 2)
    cauchy = bk.Model(y=bk.Cauchy(MU, 0.3).observe())
    plan = [
        lambda: COIN.plan("p", null, alternative, k),
        lambda: COUNT.plan("rate", 3 * null, 3 * alternative, k),
        lambda: KNOWN.plan("mu", null, alternative, k),
        lambda: UNKNOWN.plan("sigma", null, alternative, k, {"mu": 0}, seed, kind="marginal", replicates=60),
        lambda: ARMS.plan("odds_ratio", null, 1 / alternative, k, {"p0": 0.4}, kind="conditional"),
        lambda: cauchy.plan("mu", null, alternative, k, seed=seed, replicates=30),
    ][seed % 6]()
    assert plan.is_true
    for table in (plan.probabilities(n), plan.sequential([n, n + 1, n + 4])):
        limit = table["bound"].fillna(1) if "bound" in table else 1 / k
        assert (table["misleading"] <= limit + 3 * table["mc_error"]).all()


def batched_cases():
    births, gehan = bk.example("birthwt"), bk.example("gehan").assign(age=np.arange(42) % 5)
    logistic, fits = bk.formula("low ~ age + race + smoke", births, "bernoulli"), {}
    fits["logistic, often separated"] = logistic, "smoke", (0, 1), 14, {}
    fits["marginal risk"] = logistic, "average(smoke=1) - average(smoke=0)", (0, 0.2), 60, {}
    fits["cloglog"] = bk.formula("low ~ lwt + smoke", births, "bernoulli", link="cloglog"), "smoke", (0, 1), 40, {}
    fits["gamma"] = bk.formula("bwt ~ smoke", births, "gamma"), "shape", (5, 20), 6, {}
    counts = bk.formula("days ~ male", bk.example("quine"), "negative_binomial")
    fits["negative binomial"] = counts, "male", (0, 0.5), 80, {}
    censored = {"censoring": bk.Uniform(0, 30)}
    weibull = bk.formula("time ~ treated", gehan, "weibull", event="relapsed")
    fits["Weibull"] = weibull, "treated", (0, 1), 20, censored
    cox = bk.formula("time ~ treated + age", gehan, "cox", event="relapsed")
    fits["Cox"] = cox, "treated", (0, -1), 20, censored | {"baseline": bk.Exponential(0.1)}
    return fits


@pytest.mark.parametrize("name", batched_cases())
def test_a_batch_gives_the_profilers_ratios(name):
    model, target, values, n, options = batched_cases()[name]
    truth = model.fit().estimates.drop("smoke", errors="ignore") if "average" in target else model.fit().estimates
    planner = model.plan(target, *values, truth=truth, **options)._planner
    analysis, values = planner.analysis(n), np.array(values, dtype=float)
    outcomes = analysis.study.draw(planner.hypotheses.truths[1], 40, np.random.SeedSequence(1))
    sums, start = analysis.batch.with_outcomes(outcomes), analysis.problem.layout.free(analysis.start)
    with np.errstate(all="ignore"):
        together = analysis.batch.curves(sums, 40, start, values, True)
    shapes = [analysis.shape(analysis.study.holding(outcomes, index)) for index in range(40)]
    alone = np.array([[*shape.log(values), shape.estimate] for shape in shapes])
    assert np.isfinite(together[:, :2]).mean() > 0.9
    with np.errstate(all="ignore"):
        together[:, -1] = analysis.batch.curves(sums, 40, start, values[:0], True)[:, 0]
    assert np.where(np.isnan(together), alone, together) == pytest.approx(alone, rel=1e-5, abs=1e-6, nan_ok=True)


def test_n_is_shared_among_the_declared_rows():
    def information(plan, n):
        """From the chance of strong evidence, with an SD of one and hypotheses one apart."""
        z = special.ndtri(plan.probabilities(n).loc["null", "strong"])
        return (z + np.sqrt(z**2 + 2 * LOG_8)) ** 2

    mean = bk.real("a") + MU * bk.col("arm")
    model = bk.Model({"arm": [0, 0, 0, 1]}, y=bk.Normal(mean, 1).observe())
    question = ("mu", 0, 1, 8, {"a": 0})
    assert information(model.plan(*question), 40) == pytest.approx(30 * 10 / 40)
    assert information(model.plan(*question, design=pd.DataFrame({"arm": [0, 1]})), 40) == pytest.approx(10)
    assert information(model.plan(*question, design=[1, 0, 0, 4]), 40) == pytest.approx(8 * 32 / 40)
    apart = bk.Model(x=bk.Normal(bk.real("a"), 1).observe(), y=bk.Normal(bk.real("a") + MU, 1).observe())
    assert information(apart.plan(*question), 40) == pytest.approx(10)
    assert information(apart.plan(*question, design={"y": 3}), 40) == pytest.approx(7.5)
    # A sorted pilot whose rows all differ: a part of it must still be balanced.
    data = {"arm": np.repeat([0, 1], 100), "x": np.random.default_rng(0).normal(size=200)}
    pilot = bk.Model(data, y=bk.Normal(mean + bk.real("b") * bk.col("x"), 1).observe())
    assert information(pilot.plan("mu", 0, 1, truth={"a": 0, "b": 1}), 40) == pytest.approx(10, rel=0.03)


def test_n_counts_the_groups_of_a_grouped_model():
    data = {"clinic": np.repeat([0, 1], 3), "arm": np.repeat([0, 1], 3)}
    mean = bk.real("a") + MU * bk.col("arm") + bk.latent("u", bk.Normal(0, 0.5), by="clinic")
    plan = bk.Model(data, y=bk.Normal(mean, 1).observe()).plan("mu", 0, 1, truth={"a": 0}, seed=1, replicates=200)
    alike = bk.Model(y=bk.Normal(MU, 2 * np.sqrt(0.25 + 1 / 3)).observe()).plan("mu", 0, 1)
    assert plan.unit == "groups of clinic"
    assert_agree(plan.probabilities(12), alike.probabilities(12))


def test_matched_pairs_are_a_coin_tossed_for_each_discordant_one():
    pairs = {"case": [1, 0], "exposed": [1, 0], "pair": [1, 1]}
    plan = bk.formula("case ~ exposed + strata(pair)", pairs, "bernoulli").plan(
        "exp(exposed)", 1, 3, seed=1, replicates=200
    )
    assert_agree(plan.probabilities(20), COIN.plan("p", 0.5, 0.75).probabilities(20))


def test_a_cox_trial_follows_its_events():
    model = bk.formula("y ~ arm", TWO_ROWS, "cox", event="seen")
    with pytest.raises(bk.ModelError, match="baseline="):
        model.plan("arm", 0, -0.3, censoring=10)
    with pytest.raises(bk.ModelError, match="censoring="):
        model.plan("arm", 0, -0.3, baseline=bk.Exponential(1))
    plan = model.plan("arm", 0, -0.3, censoring=np.log(2), baseline=bk.Exponential(1), seed=1, replicates=2000)
    schoenfeld = bk.Model(y=bk.Normal(MU, 2).observe()).plan("mu", 0, -0.3).probabilities(300)
    assert plan.probabilities(600).loc["null", "strong"] == pytest.approx(schoenfeld.loc["null", "strong"], abs=0.035)


def slow_plan(**options):
    model = bk.Model(y=bk.Laplace(MU, 1).observe())
    return model.plan("mu", 0, 1, seed=4, replicates=50, **options).probabilities(7)


def test_the_workers_change_nothing(capsys):
    from distributed import Client, LocalCluster

    alone = slow_plan(workers=1, progress=True)
    assert "replicates" in capsys.readouterr().err
    pd.testing.assert_frame_equal(slow_plan(workers=2), alone)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(slow_plan(), alone)
        assert cluster.scheduler.n_tasks > 0


def test_failures_are_counted_as_weak_evidence():
    model = bk.Model(y=bk.Bernoulli(logit_p=bk.real("a") + MU * np.arange(4)).observe())
    with pytest.warns(bk.ReplicateWarning, match="no ratio"):
        table = model.plan("mu", 0, 1, truth={"a": -1}, kind="robust", seed=1, replicates=60).probabilities(8)
    assert 0 < table.attrs["failed"] <= table["weak"].max()


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda: UNKNOWN.plan("mu", 0, 1), "true value of 'sigma'"),
        (lambda: UNKNOWN.plan("mu", 0, 1, truth={"sigma": 1, "sd": 2}), "no parameter 'sd'"),
        (lambda: KNOWN.plan("mu", 1, 1), "two different numbers"),
        (lambda: KNOWN.plan("mu", 0, 1, k=1), "above 1"),
        (lambda: COIN.plan("p", 0.5, 1.5), r"in \[0, 1\]"),
        (lambda: ARMS.plan("difference", 0, 0.2), "all of them but one"),
        (lambda: ARMS.plan("difference", 0, 0.5, truth={"p0": 0.7}), "no value of 'p1'"),
        (lambda: KNOWN.plan("mu**2", 1, 4), "several values"),
        (lambda: KNOWN.plan("mu", 0, 1).probabilities(10**9), "from 1 to 10,000,000"),
        (lambda: KNOWN.plan("mu", 0, 1).probabilities(2.5), "whole number"),
        (lambda: KNOWN.plan("mu", 0, 1).sequential([20, 10]), "rising"),
        (lambda: KNOWN.plan("mu", 0, 1).sequential(range(1, 10**9)), "2,000 looks"),
        (lambda: KNOWN.plan("mu", 0, 1).sample_size(80), "between 0 and 1"),
        (lambda: ARMS.plan("p1", 0.1, 0.2, truth={"p0": 0.7}, design=[1, 2]), "by name"),
    ],
)
def test_bad_questions(ask, words):
    with pytest.raises(bk.ModelError, match=words):
        ask()


def test_a_kind_that_does_not_apply_is_refused_at_once():
    with pytest.raises(bk.NotApplicableError):
        KNOWN.plan("mu", 0, 1, kind="conditional")


def test_a_table_of_counts_is_planned_at_the_size_that_it_counts():
    table = {"y": [1, 0, 1, 0], "x": [0, 0, 1, 1], "w": [6, 14, 12, 8]}
    plan = bk.formula("y ~ x", table, "bernoulli", weights="w").plan("x", 0, 1.2, truth={"Intercept": -0.5}, seed=1)
    pd.testing.assert_frame_equal(plan.probabilities(), plan.probabilities(np.int64(40)))
    with pytest.raises(bk.ModelError, match="other than the null"):
        plan.bump(40, [0])
