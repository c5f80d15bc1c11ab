"""Equations, empirical likelihood, quasi-likelihood and GEE against statsmodels and R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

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
