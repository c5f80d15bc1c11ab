"""Nonlinear targets where the maximum is at infinity, at a pole, or one of several."""

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import bayeskit as bk

CUTOFF = -np.log(8)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize(("y", "estimate"), [([0, 2, 5, 5], 20), ([0, 0, 4, 5], 30), ([5, 1, 0, 0], 20)])
def test_median_dose_under_separation(link, y, estimate):
    dose, y = np.array([10.0, 20, 30, 40]), np.array(y)
    model = bk.formula("y ~ dose", {"y": y, "n": 5, "dose": dose}, "binomial", link=link, trials="n")
    curve = model.likelihood("-Intercept / dose")
    assert curve.estimate == pytest.approx(estimate)
    assert np.isnan(curve.se)
    top = np.sum(special.xlogy(y, y / 5) + special.xlogy(5 - y, 1 - y / 5) + np.log(special.comb(5, y)))
    for limit in curve.interval():
        loglik = oracles.glm_loglik("binomial", link, (dose - limit)[:, None], y, 5)
        assert oracles.best(loglik, [np.zeros(1)]) - top == pytest.approx(CUTOFF, abs=1e-5)


def test_median_dose_lies_anywhere_in_the_gap_of_a_complete_separation():
    data = {"y": [0, 0, 5, 5], "n": 5, "dose": [10, 20, 30, 40]}
    curve = bk.formula("y ~ dose", data, "binomial", trials="n").likelihood("-Intercept / dose")
    assert np.isnan(curve.estimate)
    assert tuple(curve.interval()) == pytest.approx((20, 30))
    assert curve([21, 29]) == pytest.approx(1)


@pytest.mark.parametrize(("y", "highest_below"), [([0, 0, 0, 0, 0], 1), ([12, 12, 12, 12, 11], 0)])
def test_median_dose_beyond_the_doses_given(y, highest_below):
    model = bk.formula("y ~ dose", {"y": y, "n": 12, "dose": [1, 2, 3, 4, 5]}, "binomial", trials="n")
    (_, below), above = model.likelihood("-Intercept / dose").interval().pieces
    assert above == (5, np.inf)
    assert below <= highest_below


def test_a_monotone_function_of_a_ratio_maps_its_set():
    model = bk.formula("y ~ x", {"y": [2, 3, 5], "n": 20, "x": [0, 1, 2]}, "binomial", trials="n")
    ratio = np.ravel(model.likelihood("Intercept / x").interval().pieces)
    assert len(ratio) == 4
    interval = model.likelihood("2 ** -(Intercept / x)").interval()
    assert np.ravel(interval.pieces) == pytest.approx(2 ** -ratio[::-1])
    assert interval.status == ("boundary", "unbounded")


def test_a_finite_coefficient_over_an_infinite_one():
    curve = bk.formula("y ~ x", {"y": [3, 4, 0, 0], "x": [0, 0, 1, 1]}, "poisson").likelihood("Intercept / x")
    assert curve.estimate == 0
    assert np.isfinite(tuple(curve.interval())).all()


@given(
    events=st.tuples(st.integers(0, 10), st.integers(0, 10)), equal=st.booleans(), size=st.sampled_from([10, 12, 100])
)
def test_number_needed_to_treat_is_the_reciprocal_of_the_risk_difference(events, equal, size):
    a, b = bk.probability("a"), bk.probability("b")
    model = bk.Model(
        u=bk.Binomial(10, a).observe(events[0]),
        v=bk.Binomial(size, b).observe(events[0] * size // 10 if equal else events[1]),
    )
    difference, needed = model.likelihood(b - a), model.likelihood(1 / (b - a))
    lower, upper = difference.interval()
    expected = [-np.inf, 1 / lower, 1 / upper, np.inf] if lower < 0 < upper else [1 / upper, 1 / lower]
    assert np.ravel(needed.interval().pieces) == pytest.approx(expected, rel=1e-5)
    values = np.array([-20, -2, -0.5, 0.5, 2, 20])
    assert needed(values) == pytest.approx(difference(1 / values), abs=1e-6)


def test_the_reciprocal_of_a_slope_estimated_at_zero():
    model = bk.formula("y ~ x", {"y": [0, 1, 1, 0, 1, 0, 0, 1], "x": [1, 1, 2, 2, 3, 3, 4, 4]}, "bernoulli")
    lower, upper = model.likelihood("x").interval()
    assert np.ravel(model.likelihood("1 / x").interval().pieces) == pytest.approx(
        [-np.inf, 1 / lower, 1 / upper, np.inf]
    )


def test_absorption_and_elimination_can_swap():
    # The first subject of R's Theoph data (Boeckmann, Sheiner and Beal, 1994).
    hours = np.array([0, 0.25, 0.57, 1.12, 2.02, 3.82, 5.1, 7.03, 9.05, 12.12, 24.37])
    level = [0.74, 2.84, 6.57, 10.5, 9.66, 8.58, 8.36, 7.47, 6.89, 5.94, 3.28]
    ka, ke, volume, sigma = map(bk.positive, ["ka", "ke", "volume", "sigma"])
    mean = 4.02 * ka / (volume * (ka - ke)) * (bk.exp(-ke * hours) - bk.exp(-ka * hours))
    model = bk.Model(y=bk.Normal(mean, sigma).observe(level))
    absorption, elimination = (np.ravel(model.likelihood(name).interval().pieces) for name in ("ka", "ke"))
    assert absorption == pytest.approx([0.0380, 0.0734, 1.334, 2.396], rel=2e-3)
    assert elimination == pytest.approx(absorption)


def test_an_average_that_must_give_up_separated_rows():
    x = np.array([1.0, 2, 3, 4, 1, 2, 3, 4, 5, 6, 2, 3])
    group, y = np.repeat(list("abc"), [4, 6, 2]), np.array([0, 0, 0, 0, 1, 1, 0, 1, 0, 0, 1, 1])
    model = bk.formula("y ~ x + g", {"y": y, "x": x, "g": group}, "bernoulli")
    curve = model.likelihood(model.average(x=5))
    design = np.column_stack([group[:, None] == np.array(list("abc")), x - 5])
    loglik = oracles.glm_loglik("bernoulli", "logit", design, y, 1)

    def profile(value):
        level = {"type": "eq", "fun": lambda beta: special.expit(design[:, :3] @ beta[:3]).mean() - value}
        starts = np.random.default_rng(0).normal(0, 2, (12, 4))
        found = [optimize.minimize(lambda b: -loglik(b), start, constraints=level, tol=1e-11) for start in starts]
        return max(-each.fun for each in found if each.success) - oracles.best(loglik, starts[:1])

    values = [0.03, 0.1, 0.16, 0.3, 0.66, 0.7, 0.9]
    assert curve.log(values) == pytest.approx([profile(value) for value in values], abs=1e-3)
    for k in (8, 1000):
        assert [profile(limit) for limit in curve.interval(k)] == pytest.approx([-np.log(k)] * 2, abs=1e-3)
