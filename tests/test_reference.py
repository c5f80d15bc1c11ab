"""Published data, against values computed in R. `reference/README.md` describes the cases."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import bayeskit as bk

FOLDER = Path(__file__).parent / "reference"
CASES = json.loads((FOLDER / "cases.json").read_text())
MEANS = {
    "puromycin_michaelis_menten": lambda Vm, K: Vm * bk.col("conc") / (K + bk.col("conc")),
    "wtloss_decay": lambda b0, b1, half_life: b0 + b1 * 2 ** (-bk.col("days") / half_life),
}


def declare(case):
    path = FOLDER / "data" / case["data"]
    if case["formula"]:
        quadrature = 1 if case["group"] == "glmm_laplace" else None
        return bk.formula(case["formula"], path, family=case["family"], quadrature=quadrature, **case["options"])
    mean = MEANS[case["id"]](**{name: getattr(bk, kind)(name) for name, kind in case["parameters"].items()})
    return bk.Model(path, y=bk.Normal(mean, bk.positive("sigma")).observe(bk.col(case["response"])))


def tolerance(case, target):
    width = float(target["interval8"][1]) - float(target["interval8"][0])
    return case["tolerance"] * (width if np.isfinite(width) else 1)


def has_comparable_errors(case, kind):
    """A singular fit's are not given, and those of REML and of Firth's likelihood are from the plain one."""
    return kind != "penalized" and not (
        "|" in (case["formula"] or "") and (kind == "marginal" or not case["targets"][0]["se"])
    )


def test_every_case_is_run():
    assert len(CASES) == 35


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_curves(case):
    model = declare(case)
    for target in case["targets"]:
        curve, within = model.likelihood(target["name"], kind=target["kind"]), tolerance(case, target)
        assert curve.estimate == pytest.approx(float(target["estimate"]), abs=within)
        if has_comparable_errors(case, curve.kind):
            assert curve.se == pytest.approx(target["se"] or np.nan, rel=1e-6, nan_ok=True)
        for k in (8, 32):
            limits = [float(limit) for limit in target[f"interval{k}"]]
            assert tuple(curve.interval(k)) == pytest.approx(limits, abs=within)
            crossed = [
                limit for limit, status in zip(limits, curve.interval(k).status, strict=True) if status == "crossed"
            ]
            assert crossed == [limit for limit in limits if np.isfinite(limit) and limit]
            assert curve(crossed) == pytest.approx(1 / k, rel=1e-5)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["group"] != "exact_logistic"], ids=lambda case: case["id"]
)
def test_fits(case):
    with warnings.catch_warnings(action="ignore", category=bk.EstimateWarning):
        fit = declare(case).fit(kind=case["targets"][0]["kind"])
    if case["loglik"] is not None:
        assert fit.loglik == pytest.approx(case["loglik"], abs=1e-7)
    table = fit.intervals()
    for target in case["targets"]:
        expected = [float(value) for value in (target["estimate"], *target["interval8"])]
        found = table.loc[target["name"], ["estimate", "lower", "upper"]].tolist()
        assert found == pytest.approx(expected, abs=tolerance(case, target))
        if has_comparable_errors(case, fit.kind):
            assert fit.se[target["name"]] == pytest.approx(target["se"] or np.nan, rel=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["group"] == "conditional"], ids=lambda case: case["id"]
)
def test_conditional_log_likelihoods_keep_their_constants(case):
    stated = float(case["source"].split()[-1].rstrip("."))
    assert declare(case).fit(kind="conditional").loglik == pytest.approx(stated, abs=1e-7)


def test_penalized_log_likelihood():
    (case,) = (case for case in CASES if case["group"] == "penalized")
    assert declare(case).fit(kind="penalized").loglik == pytest.approx(-24.03726780, abs=1e-7)
