"""Cox's partial likelihood against its definition, summed risk set by risk set."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import best, efron_loglik

import bayeskit as bk
from bayeskit.numerics.risk_sets import RiskSets


def survival_data(seed, rows=None):
    rng = np.random.default_rng(seed)
    rows = rows or int(rng.integers(8, 40))
    data = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.integers(2, size=rows),
            "centre": rng.integers(rng.integers(1, 4), size=rows),
        }
    )
    data["time"] = np.ceil(rng.exponential(np.exp(-data.x * rng.choice([0, 1, 3]))) * rng.choice([3, 1000]))
    data["died"] = np.append(1, rng.random(rows - 1) < rng.choice([0.3, 0.9]))
    return data.assign(entry=np.floor(data.time * rng.random(rows)) * rng.integers(2), w=rng.integers(1, 3, rows))


def declare(data, **options):
    return bk.formula("time ~ x + z + strata(centre)", data, "cox", event="died", entry="entry", **options)


@given(st.integers(0, 10**6))
def test_limits_with_ties_strata_and_delayed_entry(seed):
    data = survival_data(seed)
    expanded = data.loc[data.index.repeat(data.w)]
    loglik = efron_loglik(
        expanded[["x", "z"]].to_numpy(float),
        *(expanded[name].to_numpy() for name in ("time", "died", "entry", "centre")),
    )
    with warnings.catch_warnings(action="ignore", category=bk.EstimateWarning):
        try:
            fit = declare(data, weights="w").fit()
        except bk.NotEstimableError:
            curvature = [
                [loglik(a + b) - loglik(a) - loglik(b) + loglik(0 * a) for a in 1e-4 * np.eye(2)]
                for b in 1e-4 * np.eye(2)
            ]
            assert np.linalg.matrix_rank(curvature, 1e-11) < 2
            return
    starts = [np.zeros(2), np.nan_to_num(fit.estimates.to_numpy()).clip(-30, 30)]
    assert fit.loglik == pytest.approx(best(loglik, starts), abs=1e-5)
    for index, (_, row) in enumerate(fit.intervals().iterrows()):
        for limit in filter(np.isfinite, (row.lower, row.upper)):
            assert best(loglik, starts, (index, limit)) == pytest.approx(fit.loglik - np.log(8), abs=1e-5)


@given(st.integers(0, 10**6))
def test_risk_sums_lose_nothing_beside_huge_risks(seed):
    data = survival_data(seed, rows=150)
    columns = [data[name].to_numpy() for name in ("time", "died", "entry", "centre")]
    sets = RiskSets(columns[0], columns[1] > 0, columns[2], columns[3], np.ones(len(data)))
    time, _, entry, centre = (column[sets.order] for column in columns)
    at_risk = (
        (entry < sets.slot_times[:, None]) & (sets.slot_times[:, None] <= time) & (centre == sets.slot_strata[:, None])
    )
    rng = np.random.default_rng(seed)
    risks, hazards = np.exp(rng.normal(0, 40, (len(time), 2))), np.exp(rng.normal(0, 40, (sets.slots, 2)))
    assert sets.over_sets(risks) == pytest.approx(at_risk @ risks, rel=1e-12, abs=0)
    assert sets.over_slots(hazards) == pytest.approx(at_risk.T @ hazards, rel=1e-12, abs=0)


def test_splitting_follow_up_changes_nothing_but_needs_clusters():
    data = survival_data(5, rows=80).assign(subject=np.arange(80))
    middle = (data.entry + data.time) / 2
    split = pd.concat([data.assign(time=middle, died=0), data.assign(entry=middle)])
    for kind in ("partial", "robust"):
        whole, parts = (declare(each, cluster="subject").fit(kind=kind).intervals() for each in (data, split))
        assert parts[["lower", "upper"]].to_numpy() == pytest.approx(whole[["lower", "upper"]].to_numpy())


def test_sandwich_errors_match_the_survival_package():
    # R 4.2, survival 3.5: coxph(Surv(time, status) ~ test + karno + strata(celltype), robust = TRUE)
    data = Path(__file__).parent / "reference/data/veteran.csv"
    fit = bk.formula("time ~ test + karno + strata(celltype)", data, "cox", event="status").fit(kind="robust")
    assert fit.se.tolist() == pytest.approx([0.177137996670, 0.005033771259], rel=1e-7)
    assert fit.predict({"test": [1], "karno": [0]}).item() == pytest.approx(np.exp(fit.estimates["test"]))


def test_what_a_cox_model_refuses():
    model = declare(survival_data(1, rows=40))
    assert model.kinds("x").applicable == ["partial", "robust", "penalized"]
    with pytest.raises(bk.NotApplicableError, match="only a partial"):
        model.likelihood("x", kind="profile")
    with pytest.raises(bk.NotApplicableError):
        model.average(z=1)
    with pytest.raises(bk.DataError, match="not after its entry"):
        declare(survival_data(1).assign(entry=lambda data: data.time))
    with pytest.raises(bk.DataError, match="0 or 1"):
        declare(survival_data(1).assign(died=lambda data: data.died + 1))


def test_survival_curves_match_the_survival_package():
    # R 4.2, survival 3.5: summary(survfit(coxph(Surv(time, status) ~ karno + strata(celltype)), new), times)
    data = Path(__file__).parent / "reference/data/veteran.csv"
    fit = bk.formula("time ~ karno + strata(celltype)", data, "cox", event="status").fit()
    curves = fit.survival([0, 30, 100], {"karno": [40, 80], "celltype": ["adeno", "squamous"]})
    assert curves.to_numpy().ravel() == pytest.approx(
        [1.0000000000, 0.5792635910, 0.0173714159, 1.0000000000, 0.8936218965, 0.7992609596], rel=1e-7
    )
    weibull = bk.formula("time ~ karno", data, "weibull", event="status").fit()
    scale = np.exp(weibull.estimates["Intercept"] + 40 * weibull.estimates["karno"])
    expected = np.exp(-((np.array([0, 30]) / scale) ** weibull.estimates["shape"]))
    assert weibull.survival([0, 30], {"karno": [40]}).iloc[0].to_numpy() == pytest.approx(expected)


def test_a_model_with_no_covariates_is_the_null():
    data = survival_data(3, rows=40)
    null, full = (bk.formula(f"time ~ {terms}", data, "cox", event="died").fit() for terms in ("1", "0 + x"))
    loglik = efron_loglik(
        data[["x"]].to_numpy(), data.time.to_numpy(), data.died.to_numpy(), np.zeros(40), np.zeros(40)
    )
    assert null.loglik == pytest.approx(loglik(np.zeros(1))) and "partial" in null.summary()
    assert (full.versus(null).df, full.versus(null).log_ratio) == (1, full.loglik - null.loglik)
    matched = [
        bk.formula(f"z ~ {terms}strata(time)", data.assign(time=np.arange(40) // 4), "bernoulli").fit()
        for terms in ("x + ", "")
    ]
    assert matched[0].versus(matched[1]).df == 1
