"""Small, awkward data sets: every limit must lie on the cut-off of a likelihood maximised independently."""

import warnings

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import bayeskit as bk

CUTOFF = -np.log(8)
# For tests that run in many variants.
HALF_AS_MANY = settings(max_examples=settings().max_examples // 2 + 1)
SEEDS = st.integers(0, 2**32)
BINARY_LINKS = ["logit", "probit", "cloglog", "log", "identity"]
GLMS = [
    *(("bernoulli", link) for link in BINARY_LINKS),
    *(("binomial", link) for link in BINARY_LINKS),
    *(("poisson", link) for link in ("log", "identity")),
    *(("gamma", link) for link in ("log", "identity", "inverse")),
    *(("normal", link) for link in ("identity", "log")),
    ("exponential", "log"),
    ("beta", "logit"),
]


def quiet_fit(model):
    with warnings.catch_warnings(action="ignore", category=bk.EstimateWarning):
        return model.fit()


def check_interval(lower, upper, statuses, profile, far, accuracy=2e-5):
    """`profile` is the oracle's relative log-likelihood. `far` is a long way for this target."""
    middle = np.mean([limit for limit in (lower, upper) if np.isfinite(limit)] or [0.0])
    for limit, status, side in zip((lower, upper), statuses, (-1, 1), strict=True):
        if status == "crossed":
            assert profile(limit) == pytest.approx(CUTOFF, abs=accuracy)
        elif status == "unbounded":
            assert limit == side * np.inf
            assert profile(middle + side * far) > CUTOFF
        else:
            assert profile(limit - side * 1e-6) > CUTOFF


def awkward_glm(rng, family, link):
    rows = rng.integers(8, 30)
    data = pd.DataFrame({"x": rng.normal(size=rows).round(1), "g": np.arange(rows) < rng.integers(2, rows - 2)})
    data["n"] = rng.integers(1, 6, rows) if family == "binomial" else 1
    eta = rng.normal(-0.5, 1) + data.x * rng.normal(0, 1.2) + data.g * rng.normal(0, 1.5)
    data["y"] = {
        "bernoulli": lambda: rng.binomial(1, special.expit(eta)),
        "binomial": lambda: rng.binomial(data.n, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta.clip(None, 4))),
        "normal": lambda: 3 + np.tanh(eta) + rng.normal(0, 0.4, rows),
        "beta": lambda: special.expit(eta / 2 + rng.normal(0, 0.7, rows)),
        "gamma": lambda: rng.gamma(6, (2 + np.tanh(eta)) / 6),
        "exponential": lambda: rng.exponential(np.exp(eta)),
    }[family]()
    return data


@pytest.mark.parametrize(("family", "link"), GLMS)
@HALF_AS_MANY
@given(seed=SEEDS)
def test_regressions(family, link, seed):
    data = awkward_glm(np.random.default_rng(seed), family, link)
    model = bk.formula("y ~ x + g", data, family, link=link, trials="n" if family == "binomial" else None)
    fit, full = quiet_fit(model), model._problem.full
    design = np.column_stack([np.ones(len(data)), data.x, data.g])
    loglik = oracles.glm_loglik(family, link, design, data.y.to_numpy(), data.n.to_numpy())
    walls = oracles.walls(family, link, design)
    has_extra = len(fit.estimates) > 3
    neutral = np.array([{"identity": 0.5, "inverse": 0.5, "log": -0.7}.get(link, 0.0), 0, 0] + [0.0] * has_extra)
    # SciPy cannot find its own way towards an infinite estimate along a wall, so it also starts from our point.
    with np.errstate(all="ignore"):
        ours = full.objective.free(full.summits[0].point)
    top = oracles.best(loglik, [neutral, ours], inequalities=walls)
    assert fit.loglik == pytest.approx(top, abs=1e-5)
    table = fit.intervals()
    index = seed % len(table)
    row = table.iloc[index]

    def profile(value):
        fixed = (index, np.log(value) if index == 3 else value)
        return oracles.best(loglik, [ours, neutral], fixed, walls) - top

    check_interval(row.lower, row.upper, (row.lower_status, row.upper_status), profile, far=12, accuracy=1e-4)
    if row.lower_status == "boundary":
        assert profile(row.lower - 1e-3) == -np.inf


MEASURES = {
    "difference": (lambda p0, p1: p1 - p0, (-1, 1)),
    "ratio": (lambda p0, p1: p1 / p0, (0, np.inf)),
    "odds": (lambda p0, p1: bk.odds(p1) / bk.odds(p0), (0, np.inf)),
}


@st.composite
def tables(draw):
    trials = np.array([draw(st.integers(1, 15) | st.integers(100, 5000)) for _ in range(2)])
    return np.array([draw(st.sampled_from([0, 1, n]) | st.integers(0, n)) for n in trials]), trials


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("way", ["python", "logit", "identity", "log"])
@HALF_AS_MANY
@given(table=tables())
def test_two_risks(measure, way, table):
    events, trials = table
    # Two odds that are both infinite on a wall have a ratio that rounding hides, and may be refused.
    assume(not (measure == "odds" and way in ("identity", "log") and (events == trials).all()))
    if way == "python":
        risks = bk.probability("p0"), bk.probability("p1")
        model = bk.Model(**{f"y{i}": bk.Binomial(trials[i], risks[i]).observe(events[i]) for i in range(2)})
    else:
        model = bk.formula("y ~ x", {"y": events, "n": trials, "x": [0, 1]}, "binomial", link=way, trials="n")
        risks = model.average(x=0), model.average(x=1)
    define, ends = MEASURES[measure]
    curve = model.likelihood(define(*risks))
    with np.errstate(all="ignore"):
        first, second = events / trials
        expected = {"difference": second - first, "ratio": second / first}
        expected["odds"] = second * (1 - first) / (first * (1 - second))
    assert curve.estimate == pytest.approx(expected[measure], rel=1e-6, abs=1e-7, nan_ok=True)
    interval = curve.interval()
    assert len(interval.pieces) == 1
    for limit, status, end in zip(interval, interval.status, ends, strict=True):
        if status == "crossed":
            assert oracles.two_arm_profile(events, trials, measure, limit) == pytest.approx(CUTOFF, abs=1e-5)
        else:
            assert (limit, status) == (end, "boundary" if np.isfinite(end) else "unbounded")
            assert expected[measure] == end or np.isnan(expected[measure])
    value = 0.3 if measure == "difference" else 1.7
    assert curve.log(value) == pytest.approx(
        oracles.two_arm_profile(events, trials, measure, value), rel=1e-6, abs=1e-6
    )


@pytest.mark.parametrize("family", ["bernoulli", "binomial", "poisson"])
@given(seed=SEEDS)
def test_conditional_likelihoods(family, seed):
    rng = np.random.default_rng(seed)
    strata = np.repeat(np.arange(5), rng.integers(1, 8 if family == "bernoulli" else 4, 5))
    design = np.column_stack([rng.normal(size=len(strata)).round(1), rng.random(len(strata)) < 0.4])
    eta = design @ rng.normal(0, 1.2, 2) + rng.normal(size=5)[strata]
    trials = {"bernoulli": np.ones(len(strata), int), "binomial": rng.integers(1, 6, len(strata))}.get(family)
    y = rng.poisson(np.exp(eta.clip(None, 1.2))) if trials is None else rng.binomial(trials, special.expit(eta))
    data = {"y": y, "a": design[:, 0], "b": design[:, 1], "s": strata, "n": 0 if trials is None else trials}
    model = bk.formula("y ~ a + b + strata(s)", data, family, trials="n" if family == "binomial" else None)
    loglik = oracles.enumerated_conditional(design, y, trials, strata)
    top = oracles.best(loglik, [np.zeros(2)])
    for index, name in enumerate("ab"):

        def profile(value, index=index):
            return oracles.best(loglik, np.outer([0, -20, 20], np.ones(2)) * (1 + abs(value)), (index, value)) - top

        try:
            interval = model.likelihood(name).interval()
        except bk.NotEstimableError:
            assert (profile(-2), profile(2)) == pytest.approx((0, 0), abs=1e-5)
        else:
            check_interval(*interval, interval.status, profile, far=10)
            assert quiet_fit(model).loglik == pytest.approx(top, abs=1e-5)


@given(seed=SEEDS)
def test_median_effective_dose(seed):
    rng = np.random.default_rng(seed)
    dose, trials = np.arange(1.0, 6), np.full(5, rng.integers(3, 15))
    y = rng.binomial(trials, special.expit(rng.normal(0, 0.6) * (dose - rng.normal(3, 2))))
    model = bk.formula("y ~ dose", {"y": y, "n": trials, "dose": dose}, "binomial", trials="n")
    curve, top = model.likelihood("-Intercept / dose"), quiet_fit(model).loglik

    def profile(value):
        column = (dose - value)[:, None] / (1 + abs(value))
        return oracles.best(oracles.glm_loglik("binomial", "logit", column, y, trials), [np.zeros(1)]) - top

    interval = curve.interval()
    values = np.array([-1e4, -50, -5, -1, 0.5, 1.5, 2.5, 3.5, 4.5, 6, 10, 50, 1e4])
    expected = np.array([profile(value) for value in values])
    assert [value in interval for value in values] == list(expected > CUTOFF)
    assert curve.log(values) == pytest.approx(expected, abs=1e-5)
    for limit in np.ravel(interval.pieces):
        if limit in dose:  # Under separation the profile jumps at a dose that was given.
            assert (profile(limit - 0.01) > CUTOFF) != (profile(limit + 0.01) > CUTOFF)
        elif np.isfinite(limit):
            assert profile(limit) == pytest.approx(CUTOFF, abs=1e-5)


# Each mean is linear in all its parameters but `scale`, so that the oracle needs only a fine search in one.
CURVES = {
    "saturating": (lambda x, scale, _: [x / (scale + x)], [1.0]),
    "decaying": (lambda x, scale, exp: [1 + 0 * x, exp(-x / scale)], [0.3, 1.0]),
    "sigmoid": (lambda x, scale, _: [1 + 0 * x, x**2 / (scale**2 + x**2)], [-0.2, 1.0]),
}


@pytest.mark.parametrize("shape", CURVES)
@given(seed=SEEDS)
def test_nonlinear_means_in_any_units(shape, seed):
    rng = np.random.default_rng(seed)
    columns, truth = CURVES[shape]
    x_unit, y_unit = 10.0 ** rng.integers(-4, 5, 2)
    x = np.linspace(0.2, 3, rng.integers(7, 20)) * x_unit
    y = np.array(truth) @ columns(x, x_unit * rng.lognormal(0, 0.7), np.exp)
    y = y_unit * (y + rng.normal(0, rng.choice([0.01, 0.05, 0.15]), len(x)))
    parts = columns(bk.col("x"), bk.positive("scale"), bk.exp)
    mean = sum(bk.real(f"b{index}") * part for index, part in enumerate(parts))
    model = bk.Model({"x": x, "y": y}, y=bk.Normal(mean, bk.positive("sigma")).observe("y"))

    def loglik(scale):
        design = np.column_stack(columns(x, scale, np.exp))
        design /= np.maximum(np.abs(design).max(axis=0), 1e-300)
        squares = np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2)
        return -len(y) / 2 * (np.log(2 * np.pi * squares / len(y)) + 1)

    grid = x_unit * np.geomspace(2e-3, 1e4, 300)
    heights = np.array([loglik(scale) for scale in grid])
    around = grid[np.clip(heights.argmax() + np.array([-1, 1]), 0, len(grid) - 1)]
    top = -optimize.minimize_scalar(lambda u: -loglik(np.exp(u)), bounds=np.log(around)).fun
    try:
        interval, ours = model.likelihood("scale").interval(), quiet_fit(model).loglik
    except bk.ConvergenceError:
        # A refusal is allowed only where the best fit is a limiting curve, with a scale of zero or infinity.
        assert heights[[0, -1]].max() > top - 1e-3
        return
    assert ours == pytest.approx(top, abs=1e-3)
    top = ours
    assert [scale in interval for scale in grid] == list(heights - top > CUTOFF)
    for limit in np.ravel(interval.pieces):
        assert limit in (0, np.inf) or loglik(limit) - top == pytest.approx(CUTOFF, abs=1e-5)
