"""Equations, empirical likelihood, quasi-likelihood and GEE against statsmodels, R and brute force."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import empirical_limits
from scipy import optimize, stats

import bayeskit as bk

REFERENCE = Path(__file__).parent / "reference"
R, STATSMODELS = (json.loads((REFERENCE / f"estimating_{name}.json").read_text()) for name in ("r", "statsmodels"))


def read(name):
    return pd.read_csv(REFERENCE / "data" / f"{name}.csv")


def limits(fit):
    return fit.intervals()[["lower", "upper"]].to_numpy()


def wage_equations(link=lambda x: x):
    data = read("griliches")
    mean = bk.real("Intercept") + sum(bk.real(name) * bk.col(name) for name in ("s", "iq", "expr", "tenure"))
    instruments = [1, "s", "expr", "tenure", "med", "kww", "age", "mrt"]
    return bk.equations(data, wage=link(bk.col("lw")) - link(mean), instruments=instruments)


def gamma_equations():
    y, shape, rate = read("engel").income / 1000, bk.positive("shape"), bk.positive("rate")
    return bk.equations(
        mean=y - shape / rate, square=y**2 - shape * (shape + 1) / rate**2, inverse=1 / y - rate / (shape - 1)
    )


@pytest.mark.parametrize(
    ("name", "model"),
    [("linear", wage_equations), ("exponential", lambda: wage_equations(bk.exp)), ("gamma", gamma_equations)],
)
def test_two_step_gmm_is_statsmodels(name, model):
    fit, expected = model().fit(), STATSMODELS["gmm"][name]
    assert_allclose(fit.estimates, expected["estimates"], rtol=1e-6)
    assert_allclose(fit.se, expected["se"], rtol=1e-6)
    assert_allclose(fit.overidentification().statistic, expected["J"], rtol=1e-6)


def test_the_empirical_likelihood_of_a_mean_and_a_variance_is_statsmodels():
    data, expected = read("engel"), STATSMODELS["empirical"]
    y, mu = bk.col("foodexp"), bk.real("Intercept")
    moments = bk.equations(data, mean=y - mu, spread=(y - mu) ** 2 - bk.positive("sigma") ** 2)
    for model in (bk.formula("foodexp ~ 1", data), moments):
        curve = model.likelihood("Intercept", kind="empirical")
        assert_allclose(list(curve.interval()), expected["mean"], rtol=1e-7)
        values, statistics = zip(*expected["mean_statistics"].items(), strict=True)
        assert_allclose(-2 * curve.log(np.array(values, dtype=float)), statistics, rtol=1e-6)
        assert_allclose(
            list(model.likelihood("sigma**2", kind="empirical").interval()), expected["variance"], rtol=1e-6
        )


@pytest.mark.parametrize(
    ("name", "formula"),
    [("engel", "log(foodexp) ~ log(income)"), ("stackloss", "stack_loss ~ air_flow + water_temp + acid_conc")],
)
def test_the_empirical_likelihood_of_coefficients_is_statsmodels(name, formula):
    assert_allclose(limits(bk.formula(formula, read(name)).fit("empirical")), STATSMODELS["empirical"][name], rtol=1e-6)


@pytest.mark.parametrize("case", R["gee"], ids=lambda case: f"{case['family']}-{case['link']}-{case['correlation']}")
def test_gee_is_geepacks(case):
    data = read(case["data"])
    data = data if case["keep"] == "TRUE" else data.query(case["keep"].replace("%%", "%"))
    options = {name: case[name] for name in ("family", "link", "cluster", "correlation")}
    options["time"] = case["time"] if case["correlation"] == "ar1" else None
    fit = bk.formula(case["formula"], data.sample(frac=1, random_state=1), **options).fit()
    assert fit.kind == "gee"
    assert_allclose(fit.estimates, case["estimates"], rtol=1e-6)
    assert_allclose(fit.se, case["se"], rtol=1e-6)
    assert_allclose([fit.dispersion, fit.correlation], [case["dispersion"], case["alpha"] or np.nan], rtol=1e-6)


@pytest.mark.parametrize("case", R["quasi"], ids=lambda case: case["data"])
def test_quasi_likelihood_is_rs(case):
    fit = bk.formula(case["formula"], read(case["data"]), case["family"], trials=case["trials"]).fit("quasi")
    assert_allclose(fit.estimates, case["estimates"], rtol=1e-6)
    assert_allclose(fit.dispersion, case["dispersion"], rtol=1e-6)
    assert_allclose(limits(fit), case["interval8"], rtol=1e-6)
    if case["family"] != "gamma":  # R's errors are from the expected information, which then differs.
        assert_allclose(fit.se, case["se"], rtol=1e-6)


@example(1060, 1.0)  # This and the next have their limit on a second ridge.
@example(49832, 1.0)
@given(st.integers(0, 10**6), st.sampled_from([1e-6, 1.0, 1e7]))
def test_empirical_limits_are_the_extremes_over_the_weights(seed, unit):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(12, 25))
    x = rng.normal(size=count)
    y = x + rng.gamma(2, size=count)
    slope = bk.formula("y ~ x", {"x": x / unit, "y": y * unit}).likelihood("x", kind="empirical").interval()
    slope = np.array(list(slope)) / unit**2
    expected = empirical_limits(lambda w: np.cov(x, y, aweights=w)[0, 1] / np.cov(x, aweights=w), count, 8, slope)
    assert_allclose(slope, expected, atol=1e-5)
    z, shape, rate = np.exp(y / 4), bk.positive("shape"), bk.positive("rate")
    moments = bk.equations(mean=z * unit - shape / rate, square=(z * unit) ** 2 - shape * (shape + 1) / rate**2)
    assert moments.fit().estimates["shape"] == pytest.approx(z.mean() ** 2 / z.var())
    logs = np.log(list(moments.likelihood("shape", kind="empirical").interval()))
    expected = empirical_limits(lambda w: np.log((w @ z) ** 2 / (w @ (z - w @ z) ** 2)), count, 8, logs)
    assert_allclose(logs, expected, atol=1e-5)


def test_the_empirical_likelihood_is_zero_outside_the_hull_and_says_so():
    y = np.array([1.2, 3.4, 0.5, 7.9, 2.2, 1.1, 0.3, 4.0])
    model = bk.formula("y ~ 1", {"y": y})
    curve = model.likelihood("Intercept", kind="empirical")
    assert list(curve([-5, 0.3, 7.9, 8, np.inf])) == [0] * 5
    tilt = optimize.brentq(lambda t: np.sum((y - 0.31) / (1 + t * (y - 0.31))), 0, 99)
    assert curve.log(0.31) == pytest.approx(-np.log1p(tilt * (y - 0.31)).sum())
    assert 0.3 < curve.interval(1e12).lower < curve.interval(1e12).upper < 7.9
    assert "convex hull" in curve.method and not curve.is_true
    assert "convex hull" in model.compare("Intercept", kinds="empirical", posterior=False).table.note[0]


def test_over_identified_empirical_likelihood_is_a_search_over_the_weights():
    y, rate = np.random.default_rng(4).poisson(3, 30), bk.positive("rate")
    fit = bk.equations(mean=y - rate, spread=(y - rate) ** 2 - rate).fit("empirical")
    held = [lambda w: w.sum() - 1, lambda w: w @ (y - w @ y) ** 2 - w @ y]
    constraints, bounds = [{"type": "eq", "fun": each} for each in held], [(1e-6, 1)] * 30
    best = optimize.minimize(
        lambda w: -np.log(30 * w).sum(), np.full(30, 1 / 30), constraints=constraints, bounds=bounds, tol=1e-13
    )
    assert_allclose([fit.estimates["rate"], fit.overidentification().statistic], [best.x @ y, 2 * best.fun], rtol=1e-5)


@pytest.mark.parametrize("cluster", [None, "id"])
def test_a_models_scores_written_as_equations_give_the_same(cluster):
    data = bk.example("ohio")[1200:]
    model = bk.formula("resp ~ age + smoke", data, "bernoulli", cluster=cluster)
    risk = bk.expit(bk.real("Intercept") + bk.real("age") * bk.col("age") + bk.real("smoke") * bk.col("smoke"))
    written = bk.equations(data, score=bk.col("resp") - risk, instruments=[1, "age", "smoke"], cluster=cluster)
    written = pickle.loads(pickle.dumps(written.with_data(data)))
    for fit in (written.fit(), written.fit("empirical"), model.fit("gee")):
        assert_allclose(fit.estimates, model.fit().estimates, rtol=1e-7)
        assert_allclose(fit.cov, model.fit("robust").cov, rtol=1e-6)
    assert_allclose(limits(written.fit("empirical")), limits(model.fit("empirical")), rtol=1e-7)
    assert_allclose(limits(model.fit("gee")), limits(model.fit("robust")), rtol=1e-7)
    assert written.test(["age", "smoke"]).statistic == pytest.approx(
        model.test(["age", "smoke"], kind="robust").statistic
    )


@pytest.mark.parametrize("kind", ["empirical", "quasi", "gee"])
def test_weights_are_repeated_rows(kind):
    data = bk.example("quine").assign(times=np.arange(146) % 3)
    repeated = data.loc[data.index.repeat(data.times)]
    weighted = bk.formula("days ~ aboriginal + age", data, "quasipoisson", weights="times").fit(kind)
    assert_allclose(
        limits(weighted), limits(bk.formula("days ~ aboriginal + age", repeated, "poisson").fit(kind)), 1e-7
    )


def test_the_quasi_interval_of_a_normal_model_is_students():
    table = bk.formula("stack_loss ~ air_flow", read("stackloss")).confidence
    assert_allclose(
        list(table("air_flow", "wald", kind="quasi").interval()), list(table("air_flow", "exact").interval())
    )


@pytest.mark.parametrize(("correlation", "sign"), [("exchangeable", 1), ("ar1", 1), ("ar1", -1)])
def test_gee_solves_its_equations_with_dense_matrices(correlation, sign):
    """On long, unequal clusters with gaps, an offset and trials, for which there are no stored values."""
    rng = np.random.default_rng(5)
    data = pd.DataFrame(
        {"id": np.repeat(np.arange(12), 70), "t": np.tile(np.arange(70), 12), "x": rng.normal(size=840)}
    )
    data = data.assign(n=rng.integers(1, 30, 840), o=rng.normal(0, 0.2, 840))
    data["y"] = rng.binomial(data.n, stats.logistic.cdf(data.x / 2 + data.o + sign**data.t * np.sin(data.id)))
    data = data[(rng.random(840) < 0.8) & (data.t < 1 + 7 * data.id) | (data.id == 11)]
    options = {"correlation": correlation, "time": "t" if correlation == "ar1" else None}
    fit = bk.formula("y ~ x", data[::-1], "binomial", trials="n", offset="o", cluster="id", **options).fit()
    p, same = fit.predict(data).to_numpy(), np.equal.outer(*[data.id.to_numpy()] * 2)
    spreads = np.sqrt(data.n.to_numpy() * p * (1 - p))
    residuals = (data.y - data.n * p).to_numpy() / spreads
    lags = np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2))
    lags = lags if correlation == "ar1" else np.sign(lags)
    products = np.outer(residuals, residuals)[same] / np.mean(residuals**2)
    best = optimize.minimize_scalar(
        lambda a: np.sum((products - a ** lags[same]) ** 2), bounds=(-1, 1), options={"xatol": 1e-10}
    )
    assert fit.correlation == pytest.approx(best.x, abs=1e-6)
    design = np.column_stack([np.ones(len(data)), data.x]) * spreads[:, None]
    weighted = np.linalg.solve(same * fit.correlation**lags, design)
    scores = pd.DataFrame(weighted * residuals[:, None]).groupby(data.id.to_numpy()).sum().to_numpy()
    influences = scores @ np.linalg.inv(design.T @ weighted)
    assert_allclose(influences.sum(axis=0), 0, atol=1e-8)
    assert_allclose(fit.cov, influences.T @ influences, rtol=1e-6)


def test_results_print_plot_and_save(tmp_path):
    wheeze = bk.formula(
        "resp ~ age + smoke", bk.example("ohio"), "quasibinomial", cluster="id", correlation="exchangeable"
    )
    for model, target, methods in ((gamma_equations(), "shape", "gmm empirical wald"), (wheeze, "smoke", "gee wald")):
        result = model.compare(target)
        assert " ".join(result.table.method) == methods and result.posterior is None
        again = bk.load(result.save(tmp_path / "result.nc"))
        pd.testing.assert_frame_equal(again.table, result.table)
        assert "best support" in again.save(tmp_path / "result.html").read_text()
        curve = model.likelihood(target)
        assert bk.load(curve.save(tmp_path / "curve.nc")).interval(20).upper == pytest.approx(curve.interval(20).upper)
        assert curve.se == pytest.approx(model.fit().se[target])
        assert np.isnan(model.fit().aic) and "sandwich" in repr(model.fit())


def test_other_roots_are_mentioned_and_a_start_chooses():
    y = np.array([3.0, 5.0, 4.5, 3.5])
    for start in (-1.0, 1.0):
        fit = bk.equations(square=y - bk.real("root", start=start) ** 2).fit()
        assert fit.estimates["root"] == pytest.approx(2 * start)
        assert "other roots" in " ".join(fit.notes)
    assert not bk.equations(centre=y - 4 - bk.expm1(bk.real("zero"))).fit().notes


def test_normal_equations_need_no_start():
    data, top, half = bk.example("puromycin"), bk.positive("top"), bk.positive("half")
    share = bk.col("conc") / (half + bk.col("conc"))
    residual = bk.col("rate") - top * share
    fit = bk.equations(data, by_top=residual * share, by_half=residual * top * share / (half + bk.col("conc"))).fit()
    model = bk.Model(data, rate=bk.Normal(top * share, bk.positive("sigma")).observe("rate"))
    assert_allclose(fit.estimates, model.fit().estimates[:2], rtol=1e-6)
    assert_allclose(fit.se, model.fit("robust").se[:2], rtol=1e-5)


def test_a_bootstrap_of_equations_is_that_of_the_model(births):
    written = bk.equations(births, mean=bk.col("lwt") - bk.real("Intercept"))
    found = [each.bootstrap("Intercept", replicates=20, seed=1).se for each in (written, bk.formula("lwt ~ 1", births))]
    assert found[0] == pytest.approx(found[1])


def test_likely_slips_are_pointed_out():
    data = bk.example("ohio").assign(day=lambda d: 30 * d.age + d.id, first=lambda d: 1 * (d.id == 400), share=0.3)
    with pytest.warns(bk.DataWarning, match="visit's number"):
        bk.formula("resp ~ smoke", data, "bernoulli", cluster="id", correlation="ar1", time="day")
    with pytest.warns(bk.DataWarning, match="number of successes"):
        bk.formula("share ~ smoke", data, "quasibinomial", weights="id")
    for kind in ("gee", "robust"):
        for term, is_lone in (("first", True), ("smoke", False)):
            fit = bk.formula(f"resp ~ {term}", data, cluster="id", correlation="exchangeable").fit(kind)
            assert ("rests on one cluster" in repr(fit).replace("\n   ", "")) == is_lone


def test_what_cannot_be_done_is_refused_with_its_cause():
    y, a, b, ohio = np.array([1.0, 4, 2, 8, 5]), bk.real("a"), bk.real("b"), bk.example("ohio")
    clustered = {"family": "bernoulli", "cluster": "id"}
    for ask, message in [
        (lambda: bk.equations(), "Give each equation a name"),
        (lambda: bk.equations(mean=y), "holds a parameter"),
        (lambda: bk.equations(mean=y - a, log=bk.log(a) - b), "derive"),
        (lambda: bk.equations(mean=y - a, instruments=[b]), "must be data"),
        (lambda: bk.equations(mean=y - a * b).fit(), "2 parameters need"),
        (lambda: bk.equations(mean=y - a, again=2 * (y - a)).fit(), "One may repeat"),
        (lambda: bk.equations(mean=y + bk.positive("a")).fit(), "No solution"),
        (lambda: bk.equations(median=(y < a) - 0.5).fit(), "bk.empirical"),
        (lambda: bk.equations(median=abs(y - a) - 1).fit(), "bk.empirical"),
        (lambda: bk.equations(mean=y - a).fit().overidentification(), "more equations than"),
        (lambda: bk.equations(mean=y - a).fit("profile"), "needs a distribution"),
        (lambda: bk.equations(low=y - a, high=y - a + 20 + y**2).fit("empirical"), "outside the convex hull"),
        (lambda: bk.formula("y ~ g", {"y": y, "g": [*"aaaab"]}).fit("empirical"), "rest on one unit"),
        (lambda: bk.formula("y ~ x", {"y": y > 3, "x": y}, "bernoulli").fit("empirical"), "Separation"),
        (lambda: bk.formula("y ~ x", {"y": y > 3, "x": y}, "bernoulli").fit("gee"), "Separation"),
        (lambda: bk.formula("y ~ 1", {"y": y}, "weibull").fit("quasi"), "Try kind='robust'"),
        (lambda: bk.formula("y ~ 1", {"y": y}).likelihood("sigma", kind="quasi"), "fit.dispersion"),
        (lambda: bk.formula("y ~ 1", {"y": y}, "quasipoisson").sample(), "only moments"),
        (lambda: bk.formula("resp ~ age", ohio, "bernoulli", correlation="ar1"), "cluster="),
        (lambda: bk.formula("resp ~ age", ohio, correlation="exchangable", **clustered), "Did you mean"),
        (lambda: bk.formula("resp ~ age", ohio, correlation="ar1", time="smoke", **clustered), "two rows .* row 1"),
    ]:
        with pytest.raises(bk.BayeskitError, match=message):
            ask()
