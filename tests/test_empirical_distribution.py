"""The empirical distribution, its band and its quantiles."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import bayeskit as bk

SHARES = st.sampled_from([0.05, 0.1, 0.25, 0.3, 0.5, 0.9])


@given(st.integers(1, 400), SHARES, st.sampled_from([0.8, 0.95, 0.99]))
def test_the_interval_is_the_shortest_with_small_enough_tails(size, share, level):
    lower, upper = bk.empirical(np.arange(size, 0, -1)).interval(share, level)
    # The values are their own ranks, and the count below the true quantile is binomial.
    below, tail = stats.binom(size, share), (1 - level) / 2
    assert below.cdf(max(lower, 0) - 1) <= tail < below.cdf(max(lower, 0)) + 1e-12
    assert below.sf(min(upper, size + 1) - 1) <= tail < below.sf(min(upper, size + 1) - 2) + 1e-12


@given(st.integers(1, 2000), st.sampled_from([0.5, 0.9, 0.95]))
def test_the_band_holds_kolmogorovs_exact_one(size, level):
    values = np.random.default_rng(size).normal(size=size)
    band = bk.empirical(values).band(level)
    assert band.cdf[1:].to_numpy() == pytest.approx(stats.ecdf(values).cdf.probabilities)
    margin = max((band.upper - band.cdf).max(), (band.cdf - band.lower).max())
    assert 1 - level > stats.kstwo.sf(margin, size) > (1 - level) * 0.85 * (size > 200) - 1e-12


@given(st.lists(st.integers(0, 8), min_size=1, max_size=25), SHARES)
def test_a_quantiles_likelihood_is_that_of_the_best_weights(values, share):
    y, sample = np.array(values), bk.empirical(values)
    curve = sample.likelihood(share)
    assert curve.estimate == sample.quantile(share) == np.quantile(y, share, method="inverted_cdf")
    for value in np.arange(-0.5, 9, 0.5):
        counts = np.array([np.sum(y < value), np.sum(y == value), np.sum(y > value)])
        if not (counts[:2].any() and counts[1:].any()):
            assert curve(value) == 0
            continue

        def loss(weights, counts=counts):
            return -counts @ np.log(weights * counts.sum() / np.maximum(counts, 1))

        bounds = [(1e-9, most * bool(count) or 1e-9) for most, count in zip((share, 1, 1 - share), counts, strict=True)]
        whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
        best = optimize.minimize(loss, [share / 2, 0.5, (1 - share) / 2], bounds=bounds, constraints=whole, tol=1e-12)
        assert curve.log(value) == pytest.approx(-best.fun, abs=1e-5)


@given(st.integers(2, 300), st.sampled_from([0.1, 1, 3]), st.sampled_from([1.001, 8, 1e3, 1e8]))
def test_the_means_curve_is_the_profilers(size, skew, k):
    values = np.random.default_rng(size).lognormal(0, skew, size)
    curve, profiled = bk.empirical(values).likelihood("mean"), bk.equations(mean=values - bk.real("mu"))
    limits = np.array(list(curve.interval(k)))
    assert curve.log(limits) == pytest.approx([-np.log(k)] * 2, rel=1e-5)
    assert list(curve.interval()) == pytest.approx(list(profiled.likelihood("mu", kind="empirical").interval()))
    assert curve([values.min(), values.max(), values.max() + 1]).tolist() == [0, 0, 0]


def test_it_prints_plots_and_saves(tmp_path):
    sample = bk.empirical(bk.example_path("birthwt"), "LWT")
    assert "189 values" in repr(sample) and sample.cdf([79, 250]).tolist() == [0, 1]
    assert sample.plot().lines[0].get_ydata()[[0, -1]].tolist() == [0, 1]
    result = sample.compare(["mean", 0.5, 0.999])
    assert result.table.upper.iloc[-1] == np.inf
    again = bk.load(result.save(tmp_path / "quantiles.nc"))
    pd.testing.assert_frame_equal(again.table, result.table)
    assert "median of LWT" in again.save(tmp_path / "quantiles.html").read_text()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: bk.empirical([]), "no values"),
        (lambda: bk.empirical([1, np.nan, 2]), "1 missing value, at row 1"),
        (lambda: bk.empirical([1, "two"]), "'two'"),
        (lambda: bk.empirical(bk.example("birthwt")), "column's name"),
        (lambda: bk.empirical([1, 2]).quantile(50), "between 0 and 1"),
        (lambda: bk.combine([bk.empirical([1, 2]).likelihood()] * 2), "step function"),
    ],
)
def test_bad_input_is_named(ask, message):
    with pytest.raises(bk.BayeskitError, match=message):
        ask()
