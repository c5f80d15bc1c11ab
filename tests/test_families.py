"""Each family, censoring and truncation against SciPy's densities and optimisers, or against a closed form."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import best
from scipy import optimize, special, stats

import bayeskit as bk

TIMES = np.array([70, 11, 66, 5, 20, 4, 35, 40, 29, 8.0])
DROP = np.log(8)


def check(model, loglik, names, start, transforms=None):
    """`loglik` takes the parameters in the order of `names`, each after its transform (the log, by default)."""
    fit, transforms = model.fit(), transforms or {}
    top = best(loglik, [np.array(start, dtype=float)])
    assert fit.loglik == pytest.approx(top, abs=1e-6)
    free = {name: transforms.get(name, np.log) for name in names}
    centre = np.array([free[name](fit.estimates[name]) for name in names])
    table = fit.intervals()
    for index, name in enumerate(names):
        for side in ("lower", "upper"):
            assert table.loc[name, f"{side}_status"] == "crossed"
            held = best(loglik, [centre], (index, free[name](table.loc[name, side])))
            assert held == pytest.approx(top - DROP, abs=2e-6)


def same(value):
    return value


a, b, m, p = bk.positive("a"), bk.positive("b"), bk.real("m"), bk.probability("p")
ONE_SAMPLE = {
    "normal": (bk.Normal(m, b), lambda m, b: stats.norm(m, b), {"m": 3, "b": 2}),
    "lognormal": (bk.LogNormal(m, b), lambda m, b: stats.lognorm(b, scale=np.exp(m)), {"m": 1, "b": 0.6}),
    "logistic": (bk.Logistic(m, b), lambda m, b: stats.logistic(m, b), {"m": 3, "b": 1}),
    "laplace": (bk.Laplace(3.2, b), lambda b: stats.laplace(3.2, b), {"b": 1.5}),
    "cauchy": (bk.Cauchy(m, b), lambda m, b: stats.cauchy(m, b), {"m": 3, "b": 1}),
    "student": (bk.StudentT(3, m, b), lambda m, b: stats.t(3, m, b), {"m": 3, "b": 1}),
    "student_nu": (bk.StudentT(a, 3, 1), lambda a: stats.t(a, 3, 1), {"a": 1.5}),
    "weibull": (bk.Weibull(a, b), lambda a, b: stats.weibull_min(a, scale=b), {"a": 1.7, "b": 4}),
    "gamma": (bk.Gamma(a, b), lambda a, b: stats.gamma(a, scale=1 / b), {"a": 4, "b": 1.2}),
    "inverse_gamma": (bk.InverseGamma(a, b), lambda a, b: stats.invgamma(a, scale=b), {"a": 4, "b": 10}),
    "exponential": (bk.Exponential(b), lambda b: stats.expon(scale=1 / b), {"b": 0.3}),
    "beta": (bk.Beta(a, b), lambda a, b: stats.beta(a, b), {"a": 3, "b": 5}),
    "poisson": (bk.Poisson(a), lambda a: stats.poisson(a), {"a": 4}),
    "binomial": (bk.Binomial(12, p), lambda p: stats.binom(12, p), {"p": 0.4}),
    "geometric": (bk.Geometric(p), lambda p: stats.geom(p), {"p": 0.2}),
    "negative_binomial": (bk.NegativeBinomial(a, b), lambda a, b: stats.nbinom(b, b / (a + b)), {"a": 6, "b": 2}),
}


@pytest.mark.parametrize("scheme", ["whole", "right", "general", "truncated", "both"])
@pytest.mark.parametrize("family", ONE_SAMPLE)
def test_censoring_and_truncation(family, scheme):
    distribution, frozen, truth = ONE_SAMPLE[family]
    rng, law = np.random.default_rng(1), frozen(**truth)
    is_whole, (least, low, high, most) = hasattr(law, "pmf"), law.ppf([0.15, 0.35, 0.7, 0.97])
    y = law.rvs(150 if family == "beta" else 300, random_state=rng).astype(float)
    least, most = (
        (least, most if scheme == "truncated" else np.inf) if scheme in ("truncated", "both") else (-np.inf, np.inf)
    )
    y = y[(least <= y) & (y <= most)]
    lower, upper = y.copy(), y.copy()
    if scheme in ("right", "general", "both"):
        lower[y > high], upper[y > high] = high + is_whole, np.inf
    if scheme in ("general", "both"):
        vague = rng.random(len(y)) < 0.5
        lower[vague & (y <= low)], upper[vague & (y <= low)] = -np.inf, low
        middle = vague & (y > low) & (y <= high)
        lower[middle], upper[middle] = low + is_whole, high
    given = (
        {"values": np.minimum(y, high), "event": y <= high} if scheme == "right" else {"lower": lower, "upper": upper}
    )
    model = bk.Model(y=distribution.observe(**given, truncated=(least, most)))
    forward = {"m": same, "p": special.logit}
    backward = {"m": same, "p": special.expit}

    def loglik(theta):
        law = frozen(*(backward.get(name, np.exp)(value) for name, value in zip(truth, theta, strict=True)))
        exact = lower == upper
        chances = law.cdf(upper[~exact]) - law.cdf(np.maximum(lower[~exact], least) - is_whole)
        densities = (law.logpmf if is_whole else law.logpdf)(y[exact])
        return densities.sum() + np.log(chances).sum() - len(y) * np.log(law.cdf(most) - law.cdf(least - is_whole))

    check(model, loglik, list(truth), [forward.get(name, np.log)(value) for name, value in truth.items()], forward)


@pytest.mark.parametrize(
    ("family", "value", "expected"),
    [
        (lambda s: bk.Gamma(2, s), 2000.0, np.log(2001) - 2000),
        (lambda s: bk.Normal(0, s), 300.0, special.log_ndtr(-300)),
        (lambda s: bk.Poisson(s), 400.0, special.logsumexp(stats.poisson.logpmf(np.arange(401, 500), 1))),
        (
            lambda s: bk.NegativeBinomial(s, 3),
            900.0,
            special.logsumexp(stats.nbinom.logpmf(np.arange(901, 1100), 3, 0.75)),
        ),
    ],
)
def test_tails_far_past_underflow(family, value, expected):
    from test_pymc_graph import our_loglik, pymc_loglik

    model = bk.Model(y=family(bk.positive("s", prior=bk.HalfNormal(3))).observe(value, event=0))
    assert our_loglik(model, {"s": 1}) == pytest.approx(expected, rel=1e-11)
    assert pymc_loglik(model, {"s": 1}) == pytest.approx(expected, rel=1e-9)


def test_beta_binomial_and_zero_inflation():
    rng = np.random.default_rng(2)
    n = rng.integers(5, 20, 50)
    y = rng.binomial(n, rng.beta(2, 4, 50))
    check(
        bk.Model(y=bk.BetaBinomial(n, a, b).observe(y)),
        lambda t: stats.betabinom.logpmf(y, n, *np.exp(t)).sum(),
        ["a", "b"],
        [1, 1],
    )
    y = rng.poisson(3, 80) * (rng.random(80) < 0.7)

    def loglik(theta):
        psi = special.expit(theta[0])
        return np.log(psi * stats.poisson.pmf(y, np.exp(theta[1])) + (1 - psi) * (y == 0)).sum()

    check(bk.Model(y=bk.ZeroInflatedPoisson(p, a).observe(y)), loglik, ["p", "a"], [0, 1], {"p": special.logit})


@pytest.mark.parametrize("count", [9, 10])
def test_laplace_has_a_closed_profile(count):
    y = TIMES[:count]
    curve = bk.formula("y ~ 1", {"y": y}, "laplace").likelihood("Intercept")
    assert np.sort(y)[(count - 1) // 2] - 1e-6 <= curve.estimate <= np.sort(y)[count // 2] + 1e-6
    values = np.array([*curve.interval(), 0, 22.5, 35, 100])
    expected = -count * np.log(np.abs(y - values[:, None]).sum(axis=1) / np.abs(y - np.median(y)).sum())
    assert curve.log(values) == pytest.approx(expected, abs=1e-7)
    assert expected[:2] == pytest.approx(-DROP, abs=1e-7) and np.isnan(curve.se)


@pytest.mark.parametrize("unit", [1.0, np.pi * 1e-6, np.e * 1e7])
def test_ranges_that_depend_on_a_parameter(unit):
    y, n = TIMES * unit, len(TIMES)
    low, high, shift = bk.real("low"), bk.real("high"), bk.real("shift")
    both = bk.Model(y=bk.Uniform(low, high).observe(y)).fit()
    reach = np.ptp(y) * (8 ** (1 / n) - 1)
    table = both.intervals()
    assert table[["estimate", "lower", "upper"]].to_numpy() == pytest.approx(
        np.array([[y.min(), y.min() - reach, y.min()], [y.max(), y.max(), y.max() + reach]]), rel=1e-9
    )
    assert table.lower_status.tolist() == ["crossed", "boundary"] and both.se.isna().all()
    for observation in (
        bk.ShiftedExponential(b, shift).observe(y),
        bk.Exponential(b).observe(y, truncated=(shift, None)),
    ):
        curve = bk.Model(y=observation).likelihood("shift")
        expected = y.mean() - (y.mean() - y.min()) * 8 ** (1 / n), y.min()
        assert tuple(curve.interval()) == pytest.approx(expected, rel=1e-8)
        assert curve([y.min(), y.min() * (1 + 1e-5)]) == pytest.approx([1, 0], abs=1e-7)
    window = bk.Model(y=bk.Uniform(m - 40 * unit, m + 40 * unit).observe(y)).likelihood("m")
    assert tuple(window.interval()) == pytest.approx((30 * unit, 44 * unit), rel=1e-9)
    assert window.interval().status == ("boundary", "boundary") and window.estimate in window.interval()
    doubled = bk.Model(y=bk.Uniform(b, 2 * b).observe(y + 65 * unit)).likelihood("b")
    assert (doubled.estimate, *doubled.interval()) == pytest.approx(np.array([67.5, 67.5, 69]) * unit, rel=1e-9)


def test_integer_parameters_with_and_without_others():
    tanks = bk.Model(y=bk.DiscreteUniform(1, bk.integer("N", 1, 500)).observe([19, 40, 42, 60])).likelihood("N")
    assert (tanks.estimate, *tanks.interval(), tanks.interval().status) == (60, 60, 100, ("boundary", "crossed"))
    assert tanks([59, 60.5, 120]) == pytest.approx([0, 0, 1 / 16]) and tanks.is_true

    counts, sizes = np.array([16, 18, 22, 25, 27, 20, 21, 19]), np.arange(27, 151)
    model = bk.Model(y=bk.Binomial(bk.integer("n", 1, 150), p).observe(counts))
    logliks = stats.binom.logpmf(counts, sizes[:, None], counts.mean() / sizes[:, None]).sum(axis=1)
    fit = model.fit()
    assert fit.estimates.tolist() == pytest.approx([sizes[logliks.argmax()], counts.mean() / sizes[logliks.argmax()]])
    assert fit.aic == pytest.approx(4 - 2 * logliks.max())
    assert model.likelihood("n").log(sizes) == pytest.approx(logliks - logliks.max(), abs=1e-9)
    assert model.likelihood("n").interval().status == ("crossed", "boundary")
    for limit in np.ravel(model.likelihood("p").interval().pieces):
        assert stats.binom.logpmf(counts, sizes[:, None], limit).sum(axis=1).max() == pytest.approx(
            logliks.max() - DROP
        )


def test_a_change_point():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"year": np.arange(1950, 1990), "y": rng.poisson(np.repeat([5, 2], [15, 25]))})
    rate = bk.where(bk.col("year") < bk.integer("change", 1951, 1989), a, b)
    model, years = bk.Model(data, y=bk.Poisson(rate).observe("y")), np.arange(1951, 1990)
    logliks = np.array(
        [stats.poisson.logpmf(data.y, data.y.groupby(data.year < year).transform("mean")).sum() for year in years]
    )
    assert model.likelihood("change").log(years) == pytest.approx(logliks - logliks.max(), abs=1e-8)
    inside = [year for year in years if year in model.likelihood("change").interval(32)]
    assert inside == years[logliks > logliks.max() - np.log(32)].tolist()
    with pytest.raises(bk.NotApplicableError, match=r"bk\.integer"):
        bk.Model(data, y=bk.Poisson(bk.where(bk.col("year") < m, a, b)).observe("y")).fit()


def test_multinomial_shares_are_binomial_ones():
    counts, shares = np.array([12, 30, 0, 8]), bk.simplex("share", 4)
    for seen in (counts + 1, counts):
        model = bk.Model(y=bk.Multinomial(seen.sum(), shares).observe(seen))
        fit = model.fit()
        assert fit.loglik == pytest.approx(stats.multinomial.logpmf(seen, seen.sum(), seen / seen.sum()), abs=1e-7)
        for (_, row), count in zip(fit.intervals().iterrows(), seen, strict=True):
            alone = bk.Model(y=bk.Binomial(seen.sum(), p).observe(count)).likelihood("p")
            assert row[["estimate", "lower", "upper"]].tolist() == pytest.approx(
                [alone.estimate, *alone.interval()], abs=1e-7
            )
        pair = bk.Model(y=bk.Binomial(seen[:2].sum(), p).observe(seen[0])).likelihood("odds(p)")
        assert tuple(model.likelihood("share[0] / share[1]").interval()) == pytest.approx(
            tuple(pair.interval()), rel=1e-6
        )
    one_by_one = bk.Model(y=bk.Categorical(shares).observe(np.repeat(np.arange(4), counts + 1))).fit()
    assert one_by_one.se.to_numpy() == pytest.approx(np.sqrt((counts + 1) * (53 - counts) / 54**3))

    genotypes = bk.Model(y=bk.Multinomial(50, [(1 - p) ** 2, 2 * p * (1 - p), p**2]).observe([20, 22, 8]))
    alleles = bk.Model(y=bk.Binomial(100, p).observe(38))
    assert tuple(genotypes.likelihood("p").interval()) == pytest.approx(tuple(alleles.likelihood("p").interval()))


def categorical_data(rows=120):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.integers(2, size=rows)})
    utilities = np.outer(data.x, [0, 1, -0.5]) + np.outer(data.z, [0, 0.3, 0.8]) + rng.gumbel(size=(rows, 3))
    return data.assign(y=np.array(list("abc"))[utilities.argmax(axis=1)])


def test_categorical_regression():
    data = categorical_data()
    design, y = np.column_stack([np.ones(len(data)), data.x, data.z]), pd.factorize(data.y, sort=True)[0]

    def logs(theta):
        return special.log_softmax(design @ np.append(np.zeros(3), theta).reshape(3, 3).T, axis=1)

    model, names = (
        bk.formula("y ~ x + z", data, "categorical"),
        [f"{t}[{c}]" for c in "bc" for t in ("Intercept", "x", "z")],
    )
    check(model, lambda theta: logs(theta)[np.arange(len(y)), y].sum(), names, np.zeros(6), dict.fromkeys(names, same))
    fit = model.fit()
    assert fit.predict().to_numpy() == pytest.approx(np.exp(logs(fit.estimates[names].to_numpy())))
    assert list(fit.predict(data.head(2)).columns) == list("abc")
    assert model.likelihood(model.average(category="b")).estimate == pytest.approx(np.mean(y == 1))


def test_an_empty_cell_of_a_categorical_regression():
    data = categorical_data().query("not (z == 1 and y == 'b')")
    with pytest.warns(bk.EstimateWarning, match=r"z\[b\]"):
        fit = bk.formula("y ~ z", data, "categorical").fit()
    table = pd.crosstab(data.z, data.y)
    assert fit.loglik == pytest.approx(special.xlogy(table, table.div(table.sum(axis=1), axis=0)).sum().sum())
    for category in "bc":
        pair = bk.formula("y ~ z", data[data.y.isin(["a", category])], "bernoulli").likelihood("z")
        found = fit.intervals().loc[f"z[{category}]", ["estimate", "lower", "upper"]].tolist()
        assert found == pytest.approx([pair.estimate, *pair.interval()], abs=1e-7)
    assert fit.predict({"z": [1]}).to_numpy()[0] == pytest.approx(table.loc[1] / table.loc[1].sum(), abs=1e-9)


def test_ordinal_outcomes():
    data = categorical_data()
    data["grade"] = pd.cut(
        data.x + np.random.default_rng(5).logistic(size=len(data)),
        [-99, -1, 0, 1.5, 99],
        labels=["none", "mild", "bad", "dire"],
    )
    fit = bk.formula("grade ~ x + z", data, "ordinal").fit()
    chances = fit.predict()
    assert list(chances.columns) == ["none", "mild", "bad", "dire"]
    assert np.log(chances.to_numpy()[np.arange(len(data)), data.grade.cat.codes]).sum() == pytest.approx(fit.loglik)
    two = data.assign(grade=1 * (data.grade > "mild"))
    binary, logistic = (bk.formula("grade ~ x", two, family).fit().intervals() for family in ("ordinal", "bernoulli"))
    assert binary.loc["x"].tolist()[:3] == pytest.approx(logistic.loc["x"].tolist()[:3])
    with pytest.raises(bk.DataError, match="order is unknown"):
        bk.formula("grade ~ x", data.astype({"grade": str}), "ordinal")
    with pytest.warns(bk.EstimateWarning, match="'z'"):
        top = bk.formula("grade ~ x + z", data.assign(grade=data.grade.where(data.z == 0, "dire")), "ordinal").fit()
    rest = bk.formula("grade ~ x", data[data.z == 0], "ordinal").fit()
    assert top.estimates["z"] == np.inf and top.intervals().loc["x"].tolist() == pytest.approx(
        rest.intervals().loc["x"].tolist()
    )


def test_an_ordered_vector_pools_its_violators():
    data = {"g": [0, 0, 1, 1, 2, 2], "y": [1.0, 3, 0, 2, 6, 8]}
    fit = bk.Model(data, y=bk.Normal(bk.ordered("mean", 3)[bk.col("g")], 1).observe("y")).fit()
    assert fit.estimates.tolist() == pytest.approx([1.5, 1.5, 7], abs=1e-6)
    assert fit.intervals().loc["mean[2]", "upper"] == pytest.approx(7 + np.sqrt(DROP), abs=1e-6)


@pytest.mark.parametrize("size", [2, 4])
def test_multivariate_normal(size):
    rng = np.random.default_rng(size)
    y = rng.normal(size=(25, size)) @ rng.normal(size=(size, size)) + 100
    law = bk.MvNormal(bk.real("mu", size=size), sigma=bk.positive("sd", size=size), corr=bk.correlation("rho", size))
    model = bk.Model(y=law.observe(y))
    fit, r = model.fit(), np.corrcoef(y.T)[0, -1]
    assert fit.loglik == pytest.approx(stats.multivariate_normal(y.mean(axis=0), np.cov(y.T, ddof=0)).logpdf(y).sum())
    table, alone = fit.intervals(), bk.formula("y ~ 1", {"y": y[:, 1]}).fit().intervals()
    assert table.loc[["mu[1]", "sd[1]"], ["lower", "upper"]].to_numpy() == pytest.approx(
        alone[["lower", "upper"]].to_numpy()
    )
    rho = table.loc[f"rho[0,{size - 1}]", ["estimate", "lower", "upper"]].to_numpy(float)
    profile = 25 * (np.log(1 - rho**2) / 2 - np.log(1 - rho * r))
    assert rho[0] == pytest.approx(r) and profile[1:] - profile[0] == pytest.approx(-DROP)
    paired = bk.formula("d ~ 1", {"d": y[:, 0] - y[:, 1]}).likelihood("Intercept")
    assert tuple(model.likelihood("mu[0] - mu[1]").interval()) == pytest.approx(tuple(paired.interval()))


def test_a_formula_for_a_second_parameter():
    rng = np.random.default_rng(6)
    data = pd.DataFrame(
        {
            "g": np.repeat(["a", "b"], [12, 20]),
            "y": rng.normal(np.repeat([0, 2], [12, 20]), np.repeat([1, 3], [12, 20])),
        }
    )
    model, is_b = bk.formula("y ~ g", data, sigma="~ g"), 1.0 * (data.g == "b")
    names = ["Intercept", "g[T.b]", "sigma_Intercept", "sigma_g[T.b]"]
    check(
        model,
        lambda t: stats.norm.logpdf(data.y, t[0] + t[1] * is_b, np.exp(t[2] + t[3] * is_b)).sum(),
        names,
        np.zeros(4),
        dict.fromkeys(names, same),
    )
    known = bk.formula("y ~ g", data, "student_t", nu=4).fit()
    assert list(known.estimates.index) == ["Intercept", "g[T.b]", "sigma"]
    with pytest.raises(bk.ModelError, match="Did you mean 'sigma'"):
        bk.formula("y ~ g", data, sigam="~ g")


def test_limits_of_families_are_reached():
    light = {"y": np.linspace(-1, 1, 30)}
    with pytest.warns(bk.EstimateWarning):
        student = bk.formula("y ~ 1", light, "student_t").fit()
    assert student.estimates["nu"] == np.inf and student.loglik == pytest.approx(
        bk.formula("y ~ 1", light).fit().loglik, abs=1e-7
    )
    no_excess = {"y": [0, 1, 1, 2, 2, 2, 3, 3, 4, 1], "n": [6] * 10}
    inflated = bk.formula("y ~ 1", no_excess, "zero_inflated_poisson").likelihood("psi")
    assert inflated.estimate == 1 and inflated.interval().status == ("crossed", "boundary")
    assert bk.formula("y ~ 1", no_excess, "beta_binomial", trials="n").likelihood("kappa").estimate == np.inf


@pytest.mark.parametrize("family", ["exponential", "weibull", "lognormal", "gamma", "cox"])
def test_a_group_with_no_events(family):
    data = pd.DataFrame(
        {
            "time": [*TIMES, 30, 45, 50, 12],
            "died": [1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 0, 0, 0, 0],
            "treated": [0] * 10 + [1] * 4,
        }
    )
    data["age"] = np.random.default_rng(7).normal(60, 8, 14)
    with pytest.warns(bk.EstimateWarning, match="'treated'"):
        fit = bk.formula("time ~ age + treated", data, family, event="died").fit()
    rest = bk.formula("time ~ age", data[:10], family, event="died").fit()
    assert fit.estimates["treated"] == (-np.inf if family == "cox" else np.inf)
    assert fit.loglik == pytest.approx(rest.loglik, abs=1e-9)
    table = fit.intervals()
    assert table.loc["age"].tolist()[:3] == pytest.approx(rest.intervals().loc["age"].tolist()[:3], rel=1e-6)
    (limit,) = filter(np.isfinite, table.loc["treated", ["lower", "upper"]])
    held = bk.formula("time ~ age", data.assign(held=limit * data.treated), family, event="died", offset="held").fit()
    assert held.loglik == pytest.approx(fit.loglik - DROP, abs=1e-6)


def test_simulation_of_censored_and_truncated_outcomes():
    rows = 4000
    data = pd.DataFrame({"x": np.arange(rows) % 2, "entry": np.linspace(0, 3, rows), "time": 9.0, "died": 1})
    truth = {"Intercept": 1.5, "x": 0.5, "shape": 2.0}
    model = bk.formula("time ~ x", data, "weibull", event="died", entry="entry")
    drawn = model.simulate(truth, seed=1, censoring=bk.Exponential(0.1))
    fit = drawn.fit()
    assert (np.abs(fit.estimates - pd.Series(truth)) < 3.5 * fit.se).all() and 0.5 < drawn.data.died.mean() < 0.9
    assert fit.predict({"x": [0]}).item() == pytest.approx(
        stats.weibull_min(fit.estimates["shape"], scale=np.exp(fit.estimates["Intercept"])).mean()
    )
    cox = bk.formula("time ~ x", data, "cox", event="died", entry="entry")
    fit = cox.simulate({"x": -1.0}, seed=2, censoring=8, baseline=bk.Weibull(2, 5)).fit()
    assert abs(fit.estimates["x"] + 1) < 3.5 * fit.se["x"]
    with pytest.raises(bk.ModelError, match="censoring="):
        model.simulate(truth)
    with pytest.raises(bk.ModelError, match="baseline="):
        cox.simulate({"x": 0}, censoring=8)
    positive = bk.Model(y=bk.Poisson(a + np.zeros(rows)).observe(truncated=(1, 5))).simulate({"a": 2}, seed=3)
    chances = stats.poisson.pmf(np.arange(1, 6), 2)
    assert (
        stats.chisquare(np.bincount(positive.outcomes["y"].astype(int))[1:], rows * chances / chances.sum()).pvalue
        > 1e-3
    )


class Rayleigh(bk.Distribution):
    domains = {"sigma": "positive"}
    support = "positive"
    location = "sigma"

    def log_density(y, sigma):
        return bk.log(y) - 2 * bk.log(sigma) - y**2 / (2 * sigma**2)

    def log_survival(y, sigma):
        return -(y**2) / (2 * sigma**2)

    def draw(rng, size, sigma):
        return rng.rayleigh(sigma, size)


def test_a_users_own_distribution():
    died = np.arange(10) % 4 > 0
    model = pickle.loads(
        pickle.dumps(bk.Model(y=Rayleigh(sigma=bk.positive("s", prior=Rayleigh(30))).observe(TIMES, event=died)))
    )
    weibull = bk.Model(y=bk.Weibull(2, np.sqrt(2) * b).observe(TIMES, event=died))
    assert tuple(model.likelihood("s").interval()) == pytest.approx(tuple(weibull.likelihood("b").interval()))
    grid = np.linspace(1, 200, 4000)
    posterior = weibull.likelihood("b")(grid) * stats.rayleigh.pdf(grid, scale=30)
    draws = model.sample(seed=1)["posterior"]["s"]
    assert float(draws.mean()) == pytest.approx(grid @ posterior / posterior.sum(), abs=0.7)
    assert model.simulate({"s": 2}, seed=1, censoring=np.inf).outcomes["y"].max() < 10
    regression = bk.formula("y ~ 1", {"y": TIMES}, family=Rayleigh).fit()
    assert np.exp(regression.estimates["Intercept"]) == pytest.approx(np.sqrt(np.mean(TIMES**2) / 2))


def test_flat_directions_that_end_and_ridges_that_curve():
    z, t = np.array([1.2, 0.7, 2.1, 1.5, 0.9]), bk.real("t")
    product = bk.Model(y=bk.Binomial(30, p * bk.probability("q")).observe(12)).likelihood("p")
    alone = bk.Model(y=bk.Binomial(30, p).observe(12)).likelihood("p")
    assert np.isnan(product.estimate) and tuple(product.interval()) == pytest.approx((alone.interval().lower, 1))
    least = 2 * np.sqrt(bk.formula("z ~ 1", {"z": z}).likelihood("Intercept").interval().lower)
    branches = bk.Model(y=bk.Normal(m * t, b).observe(z)).likelihood("m + t").interval()
    assert np.ravel(branches.pieces) == pytest.approx([-np.inf, -least, least, np.inf])
    assert len(bk.Model(y=bk.Uniform(0, t**2).observe(z)).likelihood("t").interval().pieces) == 2

    def beside_its_limit(curve, loglik, supremum):
        """The shape is estimated at zero, and its upper limit is on the cut-off."""
        upper = curve.interval().upper
        assert (curve.estimate, curve.interval().lower) == (0, 0)
        assert -optimize.minimize_scalar(lambda scale: -loglik(upper, np.exp(scale))).fun == pytest.approx(
            supremum - DROP, abs=1e-3
        )

    times, over = np.arange(1.0, 7), np.arange(6) % 2 == 1
    status = bk.Weibull(a, b).observe(lower=np.where(over, times, np.nan), upper=np.where(over, np.nan, times))
    beside_its_limit(
        bk.Model(y=status).likelihood("a"),
        lambda shape, scale: np.log(np.abs(over - stats.weibull_min.cdf(times, shape, scale=scale))).sum(),
        6 * np.log(0.5),
    )
    y = np.array([1.1, 1.2, 1.3, 2, 5, 30])
    beside_its_limit(
        bk.formula("y ~ 1", {"y": y, "entry": np.ones(6)}, "weibull", entry="entry").likelihood("shape"),
        lambda shape, scale: np.sum(stats.weibull_min.logpdf(y, shape, scale=scale) + scale**-shape),
        stats.pareto.logpdf(y, 1 / np.log(y).mean()).sum(),
    )


def test_a_family_at_its_limit_can_be_simulated():
    model = bk.formula("y ~ 1", {"y": [3, 4, 5] * 1000}, "negative_binomial")
    drawn = model.simulate({"Intercept": np.log(4), "alpha": np.inf}, seed=1).outcomes["y"]
    assert (drawn.mean(), drawn.var()) == pytest.approx((4, 4), abs=0.3)


def test_a_piecewise_density_and_slips_in_ones_own():
    class TwoPiece(bk.Distribution):
        domains = {"left": "positive", "right": "positive"}

        def log_density(y, left, right):
            return bk.where(y < 0, y / left, -y / right) - bk.log(left + right)

    y = np.array([-1.0, -3, 2, 5, 9])
    assert bk.Model(y=TwoPiece(a, b).observe(y)).fit().estimates.tolist() == pytest.approx([2.4, 4.8])

    class WithNumPy(TwoPiece):
        def log_density(y, left, right):
            return np.log(left)

    with pytest.raises(bk.ModelError, match=r"WithNumPy needs a log_density\(y, left, right\)"):
        WithNumPy(a, b)
