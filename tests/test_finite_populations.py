"""Totals and means by design, against R and enumeration; and by prediction, against closed forms and brute force."""

import itertools
import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayeskit as bk
from bayeskit.declaration.distributions.beta import BetaByMean
from bayeskit.declaration.distributions.gamma import GammaByMean
from bayeskit.declaration.evaluation import evaluate

REFERENCE = Path(__file__).parent / "reference"
SURVEYS = json.loads((REFERENCE / "estimating_r.json").read_text())["survey"]
TINY = pd.DataFrame(
    {
        "y": [3.0, 8.0, 1.0, 12.0, 5.0, 40.0, 7.0, 2.0, 9.0, 4.0],
        "half": [*"aaaabbbbbb"],
        "home": [*"pppqqrrsss"],
    }
)


@pytest.mark.parametrize("case", SURVEYS, ids=lambda case: f"{case['data']}-{'-'.join(case['options'])}")
def test_designs_are_rs(case):
    data, options = pd.read_csv(REFERENCE / "data" / f"{case['data']}.csv"), dict(case["options"])
    if "joint" in options:
        options["joint"] = data.filter(like="joint")
    survey = bk.survey(data, case["y"], **options)
    for target in ("total", "mean"):
        found, expected = getattr(survey, target)(), case[target]
        assert_allclose([found.estimate, found.se], [expected["estimate"], expected["se"]], rtol=1e-9)
        assert_allclose([found.lower, found.upper], expected["interval"], rtol=1e-9)


def choices(groups, count):
    """Every way to take so many rows from each group."""
    ways = (itertools.combinations(rows, count) for rows in groups)
    return [[row for part in parts for row in part] for parts in itertools.product(*ways)]


def simple():
    return [(1, bk.survey(TINY.loc[rows], "y", size=10)) for rows in choices([TINY.index], 3)]


def stratified():
    options = {"strata": "half", "size": {"a": 4, "b": 6}}
    return [(1, bk.survey(TINY.loc[rows], "y", **options)) for rows in choices(TINY.groupby("half").groups.values(), 2)]


def clustered():
    return [(1, bk.survey(TINY[TINY.home.isin(homes)], "y", cluster="home", size=4)) for homes in choices(["pqrs"], 2)]


def two_stage():
    data, samples = TINY.assign(rooms=TINY.groupby("home").y.transform("size")), []
    for homes in choices(["pqrs"], 2):
        ways = choices([data.index[data.home == home] for home in homes], 2)
        samples += [(1 / len(ways), bk.survey(data.loc[rows], "y", cluster="home", size=[4, "rooms"])) for rows in ways]
    return samples


def unequal():
    ways = choices([TINY.index], 3)
    chances = np.array([np.sqrt(TINY.y[rows]).prod() for rows in ways])
    is_in = np.array([TINY.index.isin(rows) for rows in ways])
    joint = (is_in.T * chances / chances.sum()) @ is_in
    data = TINY.assign(p=joint.diagonal())
    surveys = [bk.survey(data.loc[rows], "y", probability="p", joint=joint[np.ix_(rows, rows)]) for rows in ways]
    return list(zip(chances, surveys, strict=True))


@pytest.mark.parametrize("design", [simple, stratified, clustered, two_stage, unequal])
def test_totals_and_their_variances_are_unbiased_over_every_sample(design):
    chances, surveys = zip(*design(), strict=True)
    totals, variances = np.transpose([(each.total().estimate, each.total().variance) for each in surveys])
    assert np.average(totals, weights=chances) == pytest.approx(TINY.y.sum(), rel=1e-12)
    true_variance = np.average((totals - TINY.y.sum()) ** 2, weights=chances)
    assert np.average(variances, weights=chances) == pytest.approx(true_variance, rel=1e-12)
    if design in (simple, stratified):
        assert np.mean([each.mean().estimate for each in surveys]) == pytest.approx(TINY.y.mean(), rel=1e-12)


def test_a_census_has_no_error_and_a_lone_unit_no_variance():
    whole = bk.survey(TINY, "y", size=10).total()
    assert (whole.lower, whole.upper, whole.se) == (91, 91, 0)
    lone = bk.survey(TINY[3:7], "y", strata="half", size={"a": 4, "b": 6}).total()
    assert lone.estimate == pytest.approx(4 * 12 + 2 * 52)
    assert np.isnan([lone.se, lone.lower]).all()
    assert "half = a" in lone.note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "size=, the number"),
        ({"size": 0.1}, "not a sampling fraction"),
        ({"size": "y"}, "changes at row 1"),
        ({"size": 50, "strata": "half"}, "dict of each stratum's size"),
        ({"size": {"a": 9, "b": 9, "c": 9}, "strata": "half"}, "differ in 'c'"),
        ({"size": [9, 9]}, "at most 1"),
        ({"probability": "y"}, "use weights="),
        ({"probability": "y", "weights": "y"}, "not both"),
        ({"weights": "y", "joint": np.eye(3)}, "each of the 10 rows"),
        ({"weights": "y", "joint": np.eye(10)}, r"position \(0, 0\)"),
        ({"cluster": "house", "size": 9}, "no column 'house'"),
    ],
)
def test_a_faulty_design_is_named(options, message):
    with pytest.raises(bk.BayeskitError, match=message):
        bk.survey(TINY, "y", **options)


def test_a_normal_total_has_students_curve():
    """Its likelihood is (1 + t²/df) to the power −(n + 1)/2, in the t of Royall's predictor."""
    schools = bk.example("schools")
    sample, rest = schools[schools.simple == 1][:12], schools[200:230]
    x, (ones, sums) = np.column_stack([np.ones(12), sample.api99]), (len(rest), rest.api99.sum())
    slopes, (squares,) = np.linalg.lstsq(x, sample.api00)[:2]
    centre = sample.api00.sum() + slopes @ [ones, sums]
    scale = squares * (ones + np.array([ones, sums]) @ np.linalg.solve(x.T @ x, [ones, sums]))
    population = bk.formula("api00 ~ api99", sample).population(rest)
    limits = centre + np.array([-1, 1]) * np.sqrt(scale * (8 ** (2 / 13) - 1))
    assert_allclose(list(population.likelihood().interval()), limits, rtol=1e-9)
    assert_allclose(list(population.likelihood("mean").interval()), limits / 42, rtol=1e-9)
    assert population.likelihood().log(centre + 900) == pytest.approx(-6.5 * np.log1p(900**2 / scale))
    assert "is normal" in population.likelihood().method


def test_a_small_sample_of_a_huge_population_gives_the_parameters_own_curve():
    y = np.random.default_rng(1).normal(5, 1, 20)
    curve = bk.formula("y ~ 1", {"y": y}).population(10**9).likelihood("mean")
    assert curve.estimate == pytest.approx(y.mean())
    assert_allclose(list(curve.interval()), y.mean() + np.array([-1, 1]) * y.std() * np.sqrt(8 ** (2 / 21) - 1), 1e-7)


@pytest.mark.parametrize(
    ("family", "seen"), [("bernoulli", 0), ("bernoulli", 3), ("bernoulli", 20), ("poisson", 0), ("poisson", 14)]
)
def test_a_count_has_whole_limits(family, seen):
    others = np.arange(81 if family == "bernoulli" else 200)
    rate = (seen + others) / 100
    if family == "bernoulli":
        logs = stats.binom.logpmf(seen, 20, rate) + stats.binom.logpmf(others, 80, rate)
    else:
        logs = stats.poisson.logpmf(seen, 20 * rate) + stats.poisson.logpmf(others, 80 * rate)
    inside = seen + others[logs >= logs.max() - np.log(8)]
    curve = bk.formula("y ~ 1", {"y": 1 * (np.arange(20) < seen)}, family).population(80).likelihood()
    assert (curve.estimate, *curve.interval()) == (seen + logs.argmax(), inside[0], inside[-1])
    assert_allclose(curve.log(inside[[0, -1]]), (logs - logs.max())[inside[[0, -1]] - seen], atol=1e-5)


def profiled(joint, start, totals):
    found = [optimize.minimize(lambda p, t=t: -joint(p, t), start, method="BFGS", tol=1e-9).fun for t in totals]
    return found[0] - np.array(found)


def test_unlike_trials_are_close_to_their_exact_law():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=70)})
    data["y"] = rng.binomial(1, special.expit(data.x - 0.5))
    sample, rest = data[:40], data[40:]

    def joint(p, total):
        own = stats.bernoulli.logpmf(sample.y, special.expit(p[0] + p[1] * sample.x)).sum()
        return own + stats.poisson_binom.logpmf(total - sample.y.sum(), special.expit(p[0] + p[1] * rest.x.to_numpy()))

    curve = bk.formula("y ~ x", sample, "bernoulli").population(rest).likelihood()
    totals = [curve.estimate, *curve.interval()]
    assert_allclose(curve.log(totals), profiled(joint, [0, 1], totals), atol=0.05)
    assert "approximated" in curve.method


def villages(seed=2, count=110):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=count), "g": np.arange(count) // 10, "h": rng.integers(4, size=count)})
    effects = rng.normal(0, 0.8, (2, count // 10))
    eta = 0.5 + 0.4 * data.x + effects[0, data.g]
    data["y"] = eta + effects[1, data.g] * data.x + data.h + rng.normal(size=count)
    data["cases"] = rng.poisson(np.exp(eta))
    is_drawn = (data.g < 8) & (rng.random(count) < 0.6)
    return data[is_drawn], data[~is_drawn]


def test_a_normal_mixed_total_is_the_dense_normal_one():
    sample, rest = villages()
    data, count = pd.concat([sample, rest]), len(sample)
    same_g, same_h = (np.equal.outer(*[data[name].to_numpy()] * 2) for name in "gh")
    picks = np.vstack([np.eye(count, len(data)), np.arange(len(data)) >= count])

    def joint(p, total):
        loadings = np.column_stack([p[2] + p[3] * data.x, p[4] * data.x])
        covariance = same_g * (loadings @ loadings.T) + same_h * p[5] ** 2 + np.exp(p[6]) * np.eye(len(data))
        values = np.append(sample.y, total - sample.y.sum())
        return stats.multivariate_normal.logpdf(values, picks @ (p[0] + p[1] * data.x), picks @ covariance @ picks.T)

    curve = bk.formula("y ~ x + (x | g) + (1 | h)", sample).population(rest).likelihood()
    totals = [curve.estimate, *curve.interval()]
    assert_allclose(profiled(joint, [2, 0, 1, 0, 1, 1, 0], totals), [0, -np.log(8), -np.log(8)], atol=1e-4)


def test_a_poisson_mixed_total_has_the_moments_of_a_fine_grid():
    (sample, rest), grid = villages(), np.linspace(-7, 7, 281)[:, None]
    seen, unseen = (np.equal.outer(each.g.to_numpy(), np.arange(11)) for each in (sample, rest))

    def joint(p, total):
        rates, others = (np.exp(p[0] + p[1] * each.x.to_numpy() + p[2] * grid) for each in (sample, rest))
        shares = np.exp(stats.poisson.logpmf(sample.cases, rates) @ seen) * stats.norm.pdf(grid) * 0.05
        first, second = (np.sum(shares * (others @ unseen) ** power, 0) / shares.sum(0) for power in (1, 2))
        size = first.sum() ** 2 / np.sum(second - first**2)
        return np.log(shares.sum(0)).sum() + stats.nbinom.logpmf(
            total - sample.cases.sum(), size, size / (size + first.sum())
        )

    curve = bk.formula("cases ~ x + (1 | g)", sample, "poisson").population(rest).likelihood()
    totals = [curve.estimate, *curve.interval()]
    assert_allclose(curve.log(totals), profiled(joint, [0.5, 0.4, 0.8], totals), atol=1e-4)


def test_the_posterior_of_a_total_is_the_beta_binomial():
    model = bk.Model(y=bk.Bernoulli(bk.probability("p")).observe([1] * 3 + [0] * 17))
    draws = model.population(80).draws("total", model.conjugate(), seed=1).ravel()
    totals = np.arange(81)
    shares = np.mean(draws[:, None] - 3 <= totals, axis=0)
    assert np.abs(shares - stats.betabinom.cdf(totals, 80, 4, 18)).max() < 2 / np.sqrt(len(draws))


def test_all_in_one_table_that_saves(tmp_path):
    sample, rest = villages()
    model, counted = bk.formula("y ~ (1 | g)", sample), rest.groupby("g").size().reset_index(name="homes")
    designs = [
        bk.survey(sample, "y", size=110),
        bk.survey(sample.assign(homes=10), "y", cluster="g", size=[11, "homes"]),
    ]
    result = model.population(counted, count="homes").compare(["total", "mean"], seed=1, designs=designs, draws=600)
    table = result.table.set_index(["target", "method"])[["estimate", "lower", "upper"]]
    assert list(table.loc["total of y"].index) == ["predictive", "mcmc", "simple", "cluster"]
    assert_allclose(table.loc["mean of y"][:3] * 110, table.loc["total of y"][:3], rtol=1e-7)
    assert_allclose(table.iloc[0, 1:], list(model.population(rest).likelihood().interval()))
    rowwise = sample.y.sum() + model.posterior(result.posterior).predict(rest, seed=2).sum("row").to_numpy()
    assert_allclose(table.iloc[1], np.quantile(rowwise, [0.5, 0.025, 0.975]), atol=0.3 * rowwise.std())
    for each in (result, designs[0].compare(designs={"by village": designs[1]})):
        again = bk.load(each.save(tmp_path / "result.nc"))
        pd.testing.assert_frame_equal(again.table, each.table)
        assert "total of y" in again.save(tmp_path / "result.html").read_text()


def test_a_columns_mean_stays_that_of_the_sample():
    (sample, rest), x = villages(), bk.col("x")
    rest, vague = rest.assign(x=rest.x + 3), bk.Flat()
    mean = bk.real("a", prior=vague) + bk.real("b", prior=vague) * (x - bk.mean(x))
    centred, plain = bk.Model(sample, y=bk.Normal(mean, 1).observe("y")), bk.formula("y ~ x", sample, sigma=1)
    assert_allclose(centred.fit().predict(rest), plain.fit().predict(rest))
    assert centred.likelihood("average(x=2)").estimate == pytest.approx(plain.likelihood("average(x=2)").estimate)
    curve, draws = plain.population(rest).likelihood(), centred.population(rest).draws("total", centred.conjugate(), 1)
    assert_allclose(list(centred.population(rest).likelihood().interval()), list(curve.interval()))
    assert_allclose([draws.mean(), draws.std()], [curve.estimate, curve.se], atol=0.06 * curve.se)


MOMENTS = [
    bk.Bernoulli(0.3), bk.Binomial(7, 0.3), bk.BetaBinomial(7, 2, 3), bk.Poisson(2.5), bk.NegativeBinomial(3, 2),
    bk.Geometric(0.3), bk.ZeroInflatedPoisson(0.6, 3), bk.Normal(1, 2), bk.HalfNormal(2), bk.StudentT(12, 1, 2),
    bk.Laplace(1, 2), bk.Logistic(1, 2), bk.Uniform(1, 4), bk.Beta(2, 3), bk.Gamma(2, 3), bk.Exponential(3),
    bk.ShiftedExponential(3, 1), bk.LogNormal(1, 0.4), bk.Weibull(1.5, 2), GammaByMean(2, 3), BetaByMean(0.3, 5),
]  # fmt: skip


@pytest.mark.parametrize("law", MOMENTS, ids=lambda law: type(law).__name__)
def test_moments_and_sums_are_those_of_draws(law):
    mean, variance = (evaluate(each, {})[0] for each in law.moments())
    for count, each in ((1, law), (5, law.summed(5.0))):
        if each is not None:
            draws = each.draw(np.random.default_rng(1), 200_000, *(evaluate(e, {}) for e in each.arguments.values()))
            assert_allclose([draws.mean(), draws.var()], [count * mean, count * variance], rtol=0.025)


def test_basus_elephants():
    story = runpy.run_path(str(Path(__file__).parents[1] / "models" / "basus_elephants.py"))
    truth, herd = story["herd"].tonnes.sum(), story["herd"]
    tables = [story["weighing"](elephant, posterior=False).table.estimate for elephant in herd.index]
    predicted, by_design = np.transpose(tables)
    assert by_design @ herd.chance == pytest.approx(truth)
    assert by_design[story["sambo"]] < truth / 40
    assert np.delete(by_design, story["sambo"]).min() > 50 * truth
    assert np.abs(predicted / truth - 1).max() < 0.15


def test_a_faulty_population_is_named():
    sample, rest = villages()
    model, effect = bk.formula("y ~ x", sample), bk.latent("u", bk.Normal(0, 1), by="g")
    from_arrays = bk.Model(sample, y=bk.Normal(bk.real("b") * sample.x + effect, 1).observe("y"))
    for ask, message in [
        (lambda: model.population(pd.concat([rest, sample])), "count twice"),
        (lambda: from_arrays.population(rest), "built from arrays"),
        (lambda: model.population(50), "reads no column"),
        (lambda: model.population(rest.drop(columns="x")), "no column 'x'"),
        (lambda: model.population(rest.assign(x=rest.x.where(rest.x > 0))), "missing"),
        (lambda: model.population(rest, count="x"), "whole numbers"),
        (lambda: model.population(rest[:0]), "No unit is left"),
        (lambda: model.population(rest).likelihood("sum"), "Choose from 'total', 'mean'"),
        (lambda: model.population(rest).compare(designs=bk.survey(sample, "y", size=99)), "come to 110"),
        (lambda: model.population(rest).compare(designs=bk.survey(sample, "x", size=110)), "design is of 'x'"),
        (lambda: bk.formula("log(cases + 1) ~ x", sample).population(rest), "not that of the outcome"),
        (lambda: bk.formula("cases ~ x", sample, "quasipoisson").population(rest), "only moments"),
        (lambda: bk.formula("cases ~ (1|g) + (1|h)", sample, "poisson").population(rest).likelihood(), "one grouping"),
    ]:
        with pytest.raises(bk.BayeskitError, match=message):
            ask()


@pytest.mark.parametrize("rows", [1, 7, 20])
def test_an_array_beside_a_column_is_not_carried_to_other_rows(rows):
    rng = np.random.default_rng(0)
    sample, rest = (pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "y", "z"]) for n in (20, rows))
    slopes = bk.real("b", size=2)
    mixed, columns = (
        bk.Model(sample, y=bk.Normal(slopes[0] * x + slopes[1] * (bk.col("z") - bk.mean(bk.col("z"))), 1).observe("y"))
        for x in (sample.x.to_numpy(), bk.col("x"))
    )
    for ask in (mixed.population, mixed.fit().predict):
        with pytest.raises(bk.ModelError, match="built from arrays"):
            ask(rest)
    own, other = (np.column_stack([each.x, each.z - sample.z.mean()]) for each in (sample, rest))
    expected = other @ np.linalg.lstsq(own, sample.y)[0]
    assert columns.fit().predict(rest).to_numpy() == pytest.approx(expected, abs=1e-7)
