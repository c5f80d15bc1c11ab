"""Kinds of fault that users of other packages have met. Those about sampling are in test_sampling.py."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.likelihood.objective import RowObjective


def limits(curve, k=8):
    return pytest.approx(tuple(curve.interval(k)), abs=1e-5)


def test_curve_is_traced_as_far_as_any_k_needs():
    curve = bk.Model(y=bk.Poisson(4 * bk.positive("rate")).observe(12)).likelihood("rate")
    assert limits(curve) == (1.56208, 5.12841)
    assert limits(curve, 32) == (1.25716, 5.89074)
    for k in (1.0001, 1e6, 1e100):
        drops = stats.poisson.logpmf(12, 4 * np.array(list(curve.interval(k)))) - stats.poisson.logpmf(12, 12)
        assert drops == pytest.approx(-np.log(k), rel=1e-5)


def test_nothing_to_profile_out():
    curve = bk.Model(y=bk.Binomial(20, bk.probability("p")).observe(7)).likelihood("p")
    assert limits(curve) == (0.16237, 0.57668)
    assert curve([-0.1, 0, 1, 2]).tolist() == [0, 0, 0, 0]


def test_a_set_in_two_pieces():
    curve = bk.Model(y=bk.Cauchy(bk.real("centre"), 1).observe([-10, 10])).likelihood("centre")
    assert np.ravel(curve.interval().pieces) == pytest.approx([-12.3254, -6.7886, 6.7886, 12.3254], abs=1e-4)
    assert tuple(curve.interval(32)) == pytest.approx((-14.5036, 14.5036), abs=1e-4)
    with pytest.raises(bk.NotApplicableError, match=r"\.pieces"):
        _, _ = curve.interval()


def test_a_ratio_whose_denominator_may_be_zero():
    a, b = bk.real("a"), bk.real("b")
    curve = bk.Model(x=bk.Normal(a, 1).observe(3), y=bk.Normal(b, 1).observe(0.5)).likelihood(a / b)
    interval = curve.interval()
    assert np.ravel(interval.pieces) == pytest.approx([-np.inf, -1.560920, 0.793437, np.inf], abs=1e-6)
    assert interval.status == ("unbounded", "unbounded")
    ratios = np.array([-1e4, -3, -0.2, 0, 2, 1e4])
    assert curve.log(ratios) == pytest.approx(-((3 - 0.5 * ratios) ** 2) / (2 + 2 * ratios**2), abs=1e-7)


def test_editing_the_data_changes_nothing(births):
    values = np.array([1.0, 2.0, 4.0])
    frame = pd.DataFrame({"y": values}, copy=False)
    normal = bk.Normal(bk.real("mu"), 1)
    models = [
        bk.Model(y=normal.observe(values)),
        bk.Model(frame, y=normal.observe("y")),
        bk.formula("y ~ 1", frame),
    ]
    values[0] = 100.0
    lent = models[1].data
    lent.loc[0, "y"] = 100.0
    for model in models:
        assert model.fit().estimates.iloc[0] == pytest.approx(7 / 3)
        assert pickle.loads(pickle.dumps(model)).fit().estimates.iloc[0] == pytest.approx(7 / 3)
    with pytest.raises(AttributeError, match="immutable"):
        models[0].data = births


def test_an_interrupted_profile_changes_nothing(births, monkeypatch):
    def risk_difference():
        model = bk.formula("low ~ age + smoke", births, family="bernoulli")
        return model.likelihood(model.average(smoke=1) - model.average(smoke=0))

    curve, local, calls = risk_difference(), RowObjective.local, iter(range(100))

    def interrupted(*arguments):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return local(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RowObjective, "local", interrupted)
        curve.interval()
    curve([0.5, -0.3])
    assert curve.interval() == risk_difference().interval()


@pytest.mark.parametrize("way", ["formula", "python"])
def test_separation(way):
    if way == "formula":
        table = {"y": [0, 5], "n": [12, 12], "treated": [1, 0]}
        model, name = bk.formula("y ~ treated", table, family="binomial", trials="n"), "treated"
        model = model.derive(ratio="exp(treated)")
    else:
        p0, p1, name = bk.probability("p0"), bk.probability("p1"), "p1"
        arms = {"a": bk.Binomial(12, p0).observe(5), "b": bk.Binomial(12, p1).observe(0)}
        model = bk.Model(**arms, ratio=bk.odds(p1) / bk.odds(p0))
    for kind, upper in (("profile", 0.35924), ("conditional", 0.39051)):
        curve = model.likelihood("ratio", kind)
        assert curve.estimate == 0
        assert curve(0) == 1
        assert limits(curve) == (0, upper)
        assert curve.interval().status == ("boundary", "crossed")
    assert f"'{name}'" in model.likelihood("ratio").method
    with pytest.warns(bk.EstimateWarning, match=name) if way == "formula" else np.errstate():
        fit = model.fit()
    assert f"'{name}'" in fit.summary()
    assert fit.loglik == pytest.approx(stats.binom.logpmf(5, 12, 5 / 12), abs=1e-12)


def test_no_events_at_all():
    model = bk.Model(y=bk.Binomial(15, bk.probability("p")).observe(0))
    assert limits(model.likelihood("p")) == (0, 0.12945)
    row = model.fit().intervals().loc["p"]
    assert (row.estimate, row.lower, row.lower_status) == (0, 0, "boundary")
    assert np.isnan(model.compare(posterior=False).table.set_index("method").lower["wald"])


def test_no_false_alarm_of_separation():
    cells = {"y": [6, 11, 23, 9], "a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
    fit = bk.formula("y ~ a * b", cells, family="poisson").fit()
    assert fit.estimates["a:b"] == pytest.approx(np.log(6 * 9 / (11 * 23)))
    assert not fit.notes


@pytest.mark.parametrize("spread", [1e10, 1e3, 1.0])
def test_bad_scales(spread):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"year": np.arange(1990.0, 2020), "big": 2.5e11 + spread * rng.normal(size=30)})
    data["y"] = rng.poisson(np.exp(2 + 0.03 * (data.year - 2005)))
    scaled = data.assign(year=data.year - 2005, big=(data.big - 2.5e11) / spread)
    raw, standard = (bk.formula("y ~ year + big", each, family="poisson") for each in (data, scaled))
    for name, unit in (("year", 1), ("big", spread)):
        ours, theirs = raw.likelihood(name), standard.likelihood(name)
        assert ours.ratio(0.02 / unit, 0) == pytest.approx(theirs.ratio(0.02, 0), rel=1e-7)
        assert unit * np.array(list(ours.interval())) == pytest.approx(list(theirs.interval()), rel=1e-7)


@pytest.mark.parametrize("way", ["table", "rows"])
def test_one_huge_stratum(way):
    if way == "table":
        table = {"y": [900, 750], "n": [1500, 1500], "x": [1, 0], "g": [1, 1]}
        model = bk.formula("y ~ x + strata(g)", table, family="binomial", trials="n")
    else:
        rows = {"y": np.repeat([1, 0, 1, 0], [900, 600, 750, 750]), "x": np.repeat([1, 0], 1500), "g": 1}
        model = bk.formula("y ~ x + strata(g)", rows, family="bernoulli")
    curve = model.likelihood("exp(x)")
    assert [curve.estimate, *curve.interval()] == pytest.approx([1.499796, 1.290536, 1.743672], abs=1e-6)


def test_matched_sets_that_carry_nothing():
    exposed = np.repeat([[1, 0], [0, 1], [1, 1], [0, 0]], [15, 5, 12, 18], axis=0)
    pair = np.repeat(np.arange(50), 2)
    data = {"case": np.tile([1, 0], 50), "exposed": exposed.ravel(), "pair": pair, "age": 30.1 + pair % 7}
    model = bk.formula("case ~ exposed + age + strata(pair)", data, family="bernoulli")
    curve = model.likelihood("exp(exposed)")
    assert (curve.kind, curve.estimate) == ("conditional", pytest.approx(3))
    assert limits(curve) == (1.12057, 9.70979)
    assert model.likelihood("exp(exposed)", kind="profile").estimate == pytest.approx(9)
    with pytest.raises(bk.NotEstimableError, match=r"'age' is not estimable.*within"):
        model.likelihood("age")
    with pytest.warns(bk.EstimateWarning, match="'age'"):
        assert model.fit().aliased == ["age"]


def test_missing_rows_do_not_misalign():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(
        {
            "y": rng.poisson(5, 20) * 1.0,
            "g": ["a", "b"] * 10,
            "w": rng.integers(1, 4, 20) * 1.0,
            "unused": np.nan,
        },
        index=rng.permutation(20),
    )
    for column, row in (("y", 2), ("g", 5), ("w", 11)):
        data.loc[row, column] = None
    with pytest.raises(bk.DataError, match=r"3 of 20 rows: 'y' in 1, 'g' in 1, 'w' in 1"):
        bk.formula("y ~ g", data, family="poisson", weights="w")
    model = bk.formula("y ~ g", data, family="poisson", weights="w", missing="drop")
    assert "Dropped 3 of 20 rows" in str(model)
    kept = data.drop([2, 5, 11])
    means = (kept.y * kept.w).groupby(kept.g).sum() / kept.w.groupby(kept.g).sum()
    pd.testing.assert_series_equal(model.fit().predict(), kept.g.map(means), check_names=False)
    graph = model.to_pymc()
    assert graph.rvs_to_values[graph["y"]].data.tolist() == kept.y.tolist()


def test_an_offset_holds_everywhere():
    years = np.array([100, 400, 250])
    model = bk.formula("y ~ 1", {"y": [3, 10, 9], "t": np.log(years)}, family="poisson", offset="t")
    curve, fit = model.likelihood("exp(Intercept)"), model.fit()
    assert curve.estimate == pytest.approx(0.029333, abs=1e-6)
    drops = stats.poisson.logpmf(22, 750 * np.array(list(curve.interval()))) - stats.poisson.logpmf(22, 22)
    assert drops == pytest.approx(-np.log(8))
    assert fit.predict({"t": [np.log(1000)]}).tolist() == pytest.approx([22 / 0.75])
    assert model.likelihood(model.average()).estimate == pytest.approx(22 / 3)
    assert model.simulate({"Intercept": 10}, seed=1).data.y.to_numpy() == pytest.approx(years * np.e**10, rel=0.01)


@pytest.mark.parametrize(
    ("family", "y", "terms"),
    [
        ("normal", [1.2, 3.1, 9.0, 2.2, 5.5, 4.1], "x"),
        ("gamma", [1.2, 3.1, 9.0, 2.2, 5.5, 4.1], "x"),
        ("bernoulli", [0, 1, 1, 0, 1, 0], "x"),
        ("bernoulli", [0, 1, 1, 1, 0, 0], "x + strata(g)"),
        ("poisson", [0, 3, 1, 2, 7, 4], "x + strata(g)"),
        ("normal", [1.2, 3.1, 9.0, 2.2, 5.5, 4.1], "x + strata(g)"),
    ],
)
def test_weights_are_frequencies(family, y, terms):
    data = pd.DataFrame({"y": y, "x": [1, 2, 3, 4, 5, 6.5], "g": list("aaabbb"), "w": [2, 1, 0, 3, 1, 1]})
    weighted = bk.formula(f"y ~ {terms}", data, family=family, weights="w")
    expanded = bk.formula(f"y ~ {terms}", data.loc[data.index.repeat(data.w)], family=family)
    pd.testing.assert_frame_equal(*(model.compare(posterior=False).table for model in (weighted, expanded)))
    assert weighted.fit().bic == pytest.approx(expanded.fit().bic)
    assert len({str(model).split("\n\n")[1] for model in (weighted, expanded)}) == 1
    assert len(weighted.simulate(weighted.fit().estimates, seed=1).data) == 8


def test_factor_surprises():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(
        {
            "dose": pd.Categorical(np.repeat(["low", "mid", "high"], 40), ["none", "low", "mid", "high"]),
            "sex": np.where(np.arange(120) < 80, np.tile(["f", "m"], 60), "f"),
            "cured": rng.choice(["yes", "no"], 120),
        }
    )
    model = bk.formula("cured ~ dose * sex", data, family="bernoulli")
    for fact in ("dose = 'low'", "sex = 'f'", "cured = 'yes'", "No row has dose = 'none'"):
        assert fact in str(model)
    with pytest.warns(bk.EstimateWarning, match=r"dose\[T.high\]:sex\[T.m\]"):
        fit = model.fit()
    assert list(fit.estimates.index[1:3]) == ["dose[T.mid]", "dose[T.high]"]
    cell = data[(data.dose == "mid") & (data.sex == "m")]
    assert fit.predict({"dose": ["mid"], "sex": ["m"]}).item() == pytest.approx((cell.cured == "yes").mean())
    with pytest.raises(bk.NotEstimableError, match="position 1"):
        fit.predict({"dose": ["mid", "high"], "sex": ["m", "m"]})
    with pytest.raises(bk.DataError, match=r"'dose'.*'huge'"):
        fit.predict({"dose": ["huge"], "sex": ["m"]})


def test_no_prior_or_jacobian_leaks_into_the_likelihood():
    fit = bk.Model(y=bk.Binomial(20, bk.probability("p", prior=bk.Beta(30, 3))).observe(7)).fit()
    assert (fit.estimates["p"], fit.se["p"]) == pytest.approx((0.35, 0.10665), abs=1e-5)


def test_profiling_finds_a_better_optimum(monkeypatch):
    y = [-9.0, -8.5, 2.0, 2.4, 3.1]
    expected = bk.Model(y=bk.Cauchy(bk.real("centre"), 2.5).observe(y)).likelihood("centre")
    starts = RowObjective.starts
    monkeypatch.setattr(RowObjective, "starts", lambda objective: starts(objective)[:1])
    model = bk.Model(y=bk.Cauchy(bk.real("centre", start=-8.7), 2.5).observe(y))
    curve = model.likelihood("centre")
    assert curve.estimate < -7
    assert np.ravel(curve.interval(1000).pieces) == pytest.approx(np.ravel(expected.interval(1000).pieces))
    assert curve.estimate == pytest.approx(expected.estimate) and curve(-8.0) == pytest.approx(expected(-8.0))


def test_a_negative_binomial_at_its_poisson_limit():
    data = {"y": [3, 4, 5] * 10}
    with pytest.warns(bk.EstimateWarning, match="'alpha'"):
        fit = bk.formula("y ~ 1", data, "negative_binomial").fit()
    poisson, table = bk.formula("y ~ 1", data, "poisson").fit(), fit.intervals()
    assert fit.loglik == pytest.approx(poisson.loglik, abs=1e-8)
    assert table.loc["Intercept"].tolist()[:3] == pytest.approx(poisson.intervals().loc["Intercept"].tolist()[:3])
    assert fit.se["Intercept"] == pytest.approx(poisson.se["Intercept"])
    estimate, lower, upper, *status = table.loc["alpha"]
    assert (estimate, upper, status) == (np.inf, np.inf, ["crossed", "unbounded"])
    assert stats.nbinom.logpmf(data["y"], lower, lower / (lower + 4)).sum() == pytest.approx(fit.loglik - np.log(8))


def test_a_far_censored_tail():
    from test_pymc_graph import our_loglik, pymc_loglik

    shape, rate = (bk.positive(name, prior=bk.HalfNormal(5)) for name in ("shape", "rate"))
    model = bk.Model(y=bk.Gamma(shape, rate).observe(50, event=0))
    for loglik in (our_loglik, pymc_loglik):
        assert loglik(model, {"shape": 2, "rate": 1}) == pytest.approx(np.log(51) - 50, abs=1e-9)
