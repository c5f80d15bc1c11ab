"""Mixed models as users meet them: hard cases, closed forms, dense matrices, prediction and bad input."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import singular
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats
from singular_designs import Dense, simulated

import bayeskit as bk
from bayeskit.likelihood.mixed import engines

pytestmark = pytest.mark.filterwarnings("ignore::bayeskit.errors.EstimateWarning")
SLEEP = "Reaction ~ Days + (1 + Days | Subject)"


@pytest.fixture(scope="module")
def sleep():
    return bk.formula(SLEEP, bk.example("sleepstudy"))


@pytest.fixture(scope="module")
def herds():
    return bk.formula("incidence ~ period + (1 | herd)", bk.example("cbpp"), "binomial", trials="size")


def one_way(y, size):
    return bk.formula("y ~ 1 + (1 | g)", {"y": y, "g": np.arange(len(y)) // size})


def binary_loglik(data, intercept, slope, sd):
    """By adaptive integration around each cluster's peak."""
    total = 0.0
    for _, own in data.groupby("g"):
        signs, x = 2 * own.y.to_numpy() - 1, own.x.to_numpy()

        def log_density(z, signs=signs, x=x):
            return special.log_expit(signs * (intercept + slope * x + sd * z)).sum() - z**2 / 2

        peak = optimize.minimize_scalar(lambda z: -log_density(z))
        area = integrate.quad(
            lambda z, peak=peak: np.exp(log_density(z) + peak.fun), -9, 9, points=peak.x + np.array([-0.3, 0, 0.3])
        )
        total += np.log(area[0] / np.sqrt(2 * np.pi)) - peak.fun
    return total


@settings(max_examples=max(settings().max_examples // 3, 2))
@given(st.integers(0, 10**6), st.booleans())
def test_small_singular_designs(seed, reml):
    assert singular.run(seed, reml=reml)["faults"] == []


@pytest.mark.parametrize(("seed", "name"), [(34, "cor_g__x__z"), (285, "cor_g__Intercept__x")])
def test_a_correlation_while_an_sd_may_go_to_zero(seed, name):
    # On the ridge through the estimate these fall below 1/8, but with one SD at zero they never do.
    design = simulated(seed)
    model = bk.formula(design.formula, design.data)
    curve = model.likelihood(name)
    assert (tuple(curve.interval()), curve.interval().status) == ((-1, 1), ("boundary", "boundary"))
    assert curve.log(-1) == pytest.approx(Dense(design).maximum({name: -1}, 10) - model.fit().loglik, abs=1e-4)


def test_an_reml_estimate_comes_with_its_own_interval():
    model = one_way(np.arange(1, 10), 3)
    for kind, freedom, variance in (("profile", 3, 17 / 3), ("marginal", 2, 26 / 3)):

        def profile(between, freedom=freedom):
            def loss(log_within):
                within, mean_square = np.exp(log_within), np.exp(log_within) + 3 * between
                return (6 * log_within + 6 / within + freedom * np.log(mean_square) + 54 / mean_square) / 2

            return -optimize.minimize_scalar(loss).fun

        curve = model.likelihood("sd_g__Intercept ** 2", kind)
        assert curve.estimate == pytest.approx(variance)
        assert [profile(limit) - profile(variance) for limit in curve.interval()] == pytest.approx([-np.log(8)] * 2)
        row = model.fit(kind).intervals().loc["sd_g__Intercept", ["estimate", "lower", "upper"]]
        assert row.to_numpy(float) ** 2 == pytest.approx([curve.estimate, *curve.interval()])


def test_a_variance_estimated_at_zero():
    model = one_way([1, 2, 3, 2, 3, 1, 3, 1, 2, 2, 1, 3], 3)
    likelihood, reml, wald = model.compare("sd_g__Intercept", posterior=False).table.itertuples()
    for row in (likelihood, reml):
        assert (row.estimate, row.lower, row.lower_status, row.upper_status) == (0, 0, "boundary", "crossed")
    assert np.isnan([wald.lower, wald.upper]).all()
    assert model.fit().estimates["sd_g__Intercept"] == 0
    assert model.likelihood("sd_g__Intercept**2 / (sd_g__Intercept**2 + sigma**2)").estimate == 0


def test_a_correlation_of_one_and_one_that_is_undefined():
    rng, g, x = np.random.default_rng(0), np.repeat(np.arange(8), 4), np.tile([-3, -1, 1, 3], 8)
    noise = np.tile([1, -1, -1, 1], 8) * rng.normal(size=8)[g]
    model = bk.formula("y ~ x + (x | g)", {"g": g, "x": x, "y": rng.normal(size=8)[g] * (2 + x) + noise})
    assert model.fit().estimates["cor_g__Intercept__x"] == model.likelihood("cor_g__Intercept__x").estimate == 1
    model = model.with_data({"g": g, "x": x, "y": noise})
    fit = model.fit()
    assert np.isnan(fit.estimates["cor_g__Intercept__x"])
    assert model.likelihood("cor_g__Intercept__x")([-1, 0.3, 1]).tolist() == [1, 1, 1]
    assert np.isfinite(model.simulate(fit.estimates, seed=1).outcomes["y"]).all()


def test_every_log_likelihood_keeps_every_constant(herds):
    assert herds.with_quadrature(1).fit().loglik == pytest.approx(-92.02628, abs=1e-5)  # glmmTMB
    assert herds.with_quadrature(15).fit().loglik == pytest.approx(-91.98336904, abs=1e-7)
    plain = bk.formula("incidence ~ period", herds.data, "binomial", trials="size").fit()
    for nodes in (None, 1, 15):
        model = herds.with_quadrature(nodes)
        assert model.fit().loglik + model.likelihood("sd_herd__Intercept").log(0) == pytest.approx(
            plain.loglik, abs=1e-6
        )
    model = one_way([1, 2, 3, 2, 3, 1, 3, 1, 2, 2, 1, 3], 3)
    for kind in ("profile", "marginal"):
        assert model.fit(kind).versus(bk.formula("y ~ 1", model.data).fit(kind)).deviance == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("clusters", "size", "sd"), [(60, 2, 3.0), (4, 3000, 1.0)])
def test_quadrature_at_both_extremes(clusters, size, sd):
    rng, g = np.random.default_rng(2), np.repeat(np.arange(clusters), size)
    data = pd.DataFrame({"g": g, "x": np.arange(len(g)) % 2})
    data["y"] = 1 * (rng.logistic(size=len(g)) < data.x + rng.normal(0, sd, clusters)[g])
    model = bk.formula("y ~ x + (1 | g)", data, "bernoulli")
    fit, curve = model.fit(), model.likelihood("sd_g__Intercept")
    assert fit.loglik == pytest.approx(binary_loglik(data, *fit.estimates), abs=1e-6)
    # Far above the estimate the rule needs more nodes than at it.
    upper, surface = curve.interval(100).upper, model._problem.as_declared.full.objective
    with np.errstate(all="ignore"):
        ours = surface.values(surface.standard(np.array([[0.2, 1.5, np.log(upper)]])))[0] + surface.constant
    assert ours == pytest.approx(binary_loglik(data, 0.2, 1.5, upper), abs=1e-6)
    assert "Gauss–Hermite" in curve.method
    assert "Laplace" in model.with_quadrature(1).compare("x", posterior=False).table.note[0]
    miss = abs(model.with_quadrature(1).fit().loglik - fit.loglik)
    stated = model.with_quadrature(1).likelihood("x").method.split("up to ")[1].split()[0]
    assert miss <= float(stated) < 20 * miss


def test_a_huge_sd_between_groups_whose_outcomes_are_nearly_all_alike():
    successes, g = np.array([0, 2, 0, 3, 0, 0, 3, 3, 0, 1]), np.repeat(np.arange(10), 3)
    curve = bk.formula(
        "y ~ 1 + (1 | g)", {"g": g, "y": 1 * (np.arange(30) % 3 < successes[g])}, "bernoulli"
    ).likelihood("sd_g__Intercept")

    def profile(sd):
        eta = np.linspace(-9 * sd, 9 * sd, 20_001)
        rows = np.exp(np.outer(successes, eta) + 3 * special.log_expit(-eta))
        return -optimize.minimize_scalar(
            lambda mean: -np.log(rows @ stats.norm.pdf(eta, mean, sd) * (eta[1] - eta[0])).sum()
        ).fun

    for k in (8, 1000):
        assert profile(curve.interval(k).upper) - profile(curve.estimate) == pytest.approx(-np.log(k), abs=1e-5)


def test_heavy_tails_give_a_group_several_modes():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(10), 6)
    y = rng.normal(0, 3, 10)[g] + 0.3 * rng.standard_t(3, 60) + 6 * (np.arange(60) < 3)
    fit = bk.formula("y ~ 1 + (1 | g)", {"g": g, "y": y}, "student_t", nu=3).fit()
    intercept, sd, sigma = fit.estimates
    z = np.linspace(-9, 9, 4001)
    groups = stats.t.pdf(y[:, None], 3, intercept + sd * z, sigma).reshape(10, 6, -1).prod(axis=1)
    assert fit.loglik == pytest.approx(np.log(groups @ stats.norm.pdf(z) * (z[1] - z[0])).sum(), abs=1e-6)


def test_huge_counts_give_the_normal_model_of_their_logarithms():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(10), 3)
    data = pd.DataFrame({"g": g, "y": rng.poisson(1e9 * np.exp(rng.normal(0, 0.5, 10))[g])})
    ours = bk.formula("y ~ 1 + (1 | g)", data, "poisson").fit().intervals()
    logs = bk.formula("y ~ 1", np.log(data.groupby("g").mean())).fit().intervals()
    assert ours.iloc[:, :3].to_numpy() == pytest.approx(logs.iloc[:, :3].to_numpy(), rel=1e-3)


def test_prediction_from_an_intercept_alone():
    fit = one_way(np.arange(1, 10), 3).fit()
    assert fit.predict({"g": [0, 7]}).tolist() == pytest.approx([5 - 3 * 17 / 18, 5])
    assert bk.formula("y ~ 1", {"y": [1, 2, 6]}).fit().predict({"x": [0, 0]}).tolist() == pytest.approx([3, 3])


def test_reml_is_refused_for_a_fixed_effect_and_between_fixed_effects(sleep):
    with pytest.raises(bk.NotApplicableError, match="modified"):
        sleep.likelihood("Days", kind="marginal")
    with pytest.raises(bk.NotApplicableError, match="fixed effects differ"):
        sleep.fit("marginal").versus(bk.formula("Reaction ~ 1 + (1 + Days | Subject)", sleep.data).fit("marginal"))
    simpler = bk.formula("Reaction ~ Days + (1 + Days || Subject)", sleep.data).fit("marginal")
    assert sleep.fit("marginal").versus(simpler).deviance == pytest.approx(1743.6693 - 1743.6283, abs=1e-4)  # lme4
    assert sleep.fit("marginal").fixed_effects().se.tolist() == pytest.approx([6.8246, 1.5458], abs=1e-4)


def test_the_modified_likelihood_of_a_balanced_design_is_that_of_its_group_means():
    rng = np.random.default_rng(3)
    y = np.repeat(rng.normal(0, 3, 6), 4) + rng.normal(size=24)
    means = bk.formula("y ~ 1", {"y": y.reshape(6, 4).mean(axis=1)}).likelihood("Intercept", "modified")
    assert tuple(one_way(y, 4).likelihood("Intercept", "modified").interval()) == pytest.approx(
        tuple(means.interval()), rel=1e-5
    )


def test_the_modified_likelihood_against_dense_matrices():
    # Its SD is estimated at zero, and leaves zero along the curve.
    data = simulated(7).data
    curve, (design, shared) = (
        bk.formula("y ~ x + (1 | g)", data).likelihood("x", "modified"),
        (np.ones((len(data), 1)), 1.0 * np.equal.outer(*[data.g.to_numpy()] * 2)),
    )

    def modified(slope):
        def loss(vector):
            covariance = vector[1] * np.eye(len(data)) + vector[2] * shared
            return -stats.multivariate_normal.logpdf(data.y - slope * data.x - vector[0], cov=covariance)

        bounds = [(None, None), (1e-3, None), (0, None)]
        best = optimize.minimize(loss, [0, 1, 1], bounds=bounds, options={"ftol": 1e-15, "gtol": 1e-9})
        precision = np.linalg.inv(best.x[1] * np.eye(len(data)) + best.x[2] * shared)
        information = [
            [np.trace(a @ b) for a in (precision, precision @ shared)] for b in (precision, precision @ shared)
        ]
        return -best.fun - (np.log(design.T @ precision @ design)[0, 0] + np.linalg.slogdet(information)[1]) / 2

    slopes = np.array([-0.1, 0.3, 0.6, 0.9])
    assert np.diff(curve.log(slopes)) == pytest.approx(np.diff(list(map(modified, slopes))), abs=1e-4)


def test_reml_is_the_same_whether_or_not_cross_products_can_be_stored():
    data = bk.example("sleepstudy").assign(arm=lambda data: data.Subject % 2)
    level = bk.latent("level", bk.Normal(bk.real("a"), bk.positive("sd", by="arm")), by="Subject")
    by_rows = bk.Model(
        data, y=bk.Normal(level + bk.real("b") * bk.col("Days"), bk.positive("sigma")).observe("Reaction")
    )
    first, second = (
        by_rows.fit("marginal"),
        bk.formula("Reaction ~ Days + (0 + C(arm) || Subject)", data).fit("marginal"),
    )
    assert first.loglik == pytest.approx(second.loglik, abs=1e-8)
    assert first.intervals().iloc[:, :3].to_numpy() == pytest.approx(
        second.intervals().iloc[:, :3].to_numpy(), rel=1e-6
    )
    assert first.fixed_effects().to_numpy() == pytest.approx(second.fixed_effects().to_numpy(), rel=1e-6)


@pytest.mark.parametrize("seed", [4, 5, 8])
def test_the_route_for_large_data_gives_the_same_answers(seed, monkeypatch):
    design = simulated(seed)
    usual = bk.formula(design.formula, design.data).fit("marginal")
    monkeypatch.setattr(engines, "COSTLY", 0)
    sparing = bk.formula(design.formula, design.data).fit("marginal")
    assert sparing.loglik == pytest.approx(usual.loglik, abs=1e-7)
    assert sparing.se.to_numpy() == pytest.approx(usual.se.to_numpy(), rel=1e-3, nan_ok=True)


def test_a_meta_analysis_however_its_spread_is_written():
    y, se = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([5, 3.3, 5.3, 3.7, 3, 3.7, 3.3, 6])

    def profile(tau):
        weights = 1 / (se**2 + tau**2)
        return stats.norm.logpdf(y, np.average(y, weights=weights), weights**-0.5).sum()

    for sd in (bk.positive("t"), bk.sqrt(bk.positive("t")), bk.exp(bk.real("t")), bk.bounded("t", 0, 100)):
        effect = bk.latent("effect", bk.Normal(bk.real("mu"), sd), by="study")
        model = bk.Model({"study": range(8), "y": y, "se": se}, y=bk.Normal(effect, bk.col("se")).observe("y"))
        fit, curve = model.fit(), model.likelihood(sd)
        assert [profile(curve.estimate), *(profile(limit) + np.log(8) for limit in curve.interval())] == pytest.approx(
            [fit.loglik] * 3
        )
    shrinkage = curve.estimate**2 / (curve.estimate**2 + se**2)
    assert fit.effects().estimate.to_numpy() == pytest.approx(shrinkage * y + (1 - shrinkage) * fit.estimates["mu"])
    assert fit.effects().sd.to_numpy() == pytest.approx(np.sqrt(shrinkage) * se)


def test_an_effect_of_known_size_needs_only_one_row_for_each_group():
    y, error = np.array([1.0, 4, 2, 8, 5, 7]), bk.latent("error", bk.Normal(0, 2), by="id")
    fit = bk.Model({"id": range(6)}, y=bk.Normal(bk.real("mu") + error, bk.positive("sigma")).observe(y)).fit()
    assert fit.estimates.tolist() == pytest.approx([y.mean(), np.sqrt(y.var() - 4)])
    fit = bk.Model({"id": range(6)}, y=bk.Bernoulli(bk.invprobit(bk.real("mu") + error)).observe(y > 3)).fit()
    assert fit.estimates["mu"] == pytest.approx(np.sqrt(5) * stats.norm.ppf(4 / 6))


def test_functions_of_variances(sleep):
    # The same model, with day 4 as its origin and with the ratio as a parameter.
    sds = "sd_Subject__Intercept", "sd_Subject__Days"
    at_four = sleep.likelihood(
        f"sqrt({sds[0]}**2 + 8 * {sds[0]} * {sds[1]} * cor_Subject__Intercept__Days + 16 * {sds[1]}**2)"
    )
    moved = sleep.with_data(sleep.data.eval("Days = Days - 4")).likelihood(sds[0])
    assert tuple(at_four.interval()) == pytest.approx(tuple(moved.interval()), rel=1e-7)
    sigma = bk.positive("sigma")
    level = bk.latent("level", bk.Normal(bk.real("mu"), sigma * bk.sqrt(bk.odds(bk.probability("icc")))), by="Subject")
    declared = bk.Model(sleep.data, y=bk.Normal(level, sigma).observe("Reaction")).likelihood("icc", "marginal")
    derived = bk.formula("Reaction ~ (1 | Subject)", sleep.data).likelihood(
        f"{sds[0]}**2 / ({sds[0]}**2 + sigma**2)", "marginal"
    )
    assert tuple(derived.interval()) == pytest.approx(tuple(declared.interval()), rel=1e-7)


def test_units_and_origins_do_not_matter(sleep):
    data = sleep.data.eval("Days = Days + 2000").eval("Reaction = Reaction * 1e9 + 1e14")
    ours, plain = (
        model.fit().intervals().loc[["Days", "sd_Subject__Days", "sigma"]] for model in (sleep.with_data(data), sleep)
    )
    assert ours.iloc[:, :3].to_numpy() / 1e9 == pytest.approx(plain.iloc[:, :3].to_numpy(), rel=1e-6)
    rng = np.random.default_rng(0)
    y = np.repeat(1e7 * rng.normal(size=5), 4) + (noise := rng.normal(size=20))
    assert one_way(y, 4).fit().estimates["sigma"] == pytest.approx(
        np.sqrt(noise.reshape(5, 4).var(axis=1, ddof=1).mean()), rel=1e-6
    )


def test_predicted_effects_against_dense_matrices():
    data = simulated(12).data
    fit = bk.formula("y ~ x + (1 + x | g) + (1 | h)", data.assign(y=data.y + 2 * data.h + data.g * data.x)).fit()
    intercept, slope, first, second, correlation, third, sigma = fit.estimates
    groups, others = pd.get_dummies(data.g).to_numpy(float), pd.get_dummies(data.h).to_numpy(float)
    design, within = np.hstack([groups, groups * data[["x"]].to_numpy(), others]), first * second * correlation
    prior = np.zeros((design.shape[1],) * 2)
    prior[: 2 * groups.shape[1], : 2 * groups.shape[1]] = np.kron(
        [[first**2, within], [within, second**2]], np.eye(groups.shape[1])
    )
    prior[2 * groups.shape[1] :, 2 * groups.shape[1] :] = third**2 * np.eye(others.shape[1])
    gain = prior @ design.T @ np.linalg.inv(design @ prior @ design.T + sigma**2 * np.eye(len(data)))
    effects = gain @ (data.y + 2 * data.h + data.g * data.x - intercept - slope * data.x)
    table = fit.effects().loc[["Intercept|g", "x|g", "Intercept|h"]]
    assert table.estimate.to_numpy() == pytest.approx(effects, abs=1e-7)
    assert table.sd.to_numpy() == pytest.approx(np.sqrt(np.diag(prior - gain @ design @ prior)), abs=1e-7)
    assert fit.predict().to_numpy() == pytest.approx(intercept + slope * data.x + design @ effects)


def test_prediction_for_old_and_new_groups(herds):
    fit, new = herds.fit(), pd.DataFrame({"period": "p2", "herd": [herds.data.herd[0], herds.data.herd.dtype.type(99)]})
    eta, sd = fit.estimates[["Intercept", "period[T.p2]"]].sum(), fit.estimates["sd_herd__Intercept"]
    assert fit.predict(new).tolist() == pytest.approx(special.expit([eta + fit.effects().estimate.iloc[0], eta]))
    average = stats.norm(eta, sd).expect(special.expit)
    table = fit.predict(new[["period"]], effects="average", k=8)
    curve = herds.likelihood(herds.average(period="p2"))
    assert table.iloc[0, :3].tolist() == pytest.approx([average, *curve.interval()])
    assert curve.estimate == pytest.approx(average)
    typical = herds.likelihood("expit(Intercept + period[T.p2])").interval()
    assert fit.predict(new, effects="zero", k=8).iloc[0, 1:3].tolist() == pytest.approx(list(typical))


@pytest.mark.parametrize("family", ["poisson", "ordinal", "categorical"])
def test_an_average_over_effects_is_the_mean_of_simulated_outcomes(family):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(25), 8)
    data = pd.DataFrame({"g": g, "x": np.tile([0, 1], 100)})
    data["y"] = np.searchsorted([-1, 1], rng.logistic(rng.normal(0, 1.5, 25)[g] * (1 + data.x)))
    model = bk.formula(
        "y ~ x + " + ("(1 | g)" if family == "categorical" else "(1 + x | g)"), data, family, quadrature=1
    )
    fit, many = model.fit(), pd.concat([data.assign(g=np.arange(200) + 200 * copy) for copy in range(500)])
    drawn = model.with_data(many).simulate(fit.estimates, seed=1).outcomes["y"]
    options = {} if family == "poisson" else {"category": 1}
    expected = (drawn if family == "poisson" else drawn == 1)[many.x == 1].mean()
    assert model.likelihood(model.average(x=1, **options)).estimate == pytest.approx(expected, rel=0.02)


def test_simulation_draws_new_effects():
    g, x = np.repeat(np.arange(20_000), 3), np.tile([0, 1, 2], 20_000)
    truth = {"Intercept": 1, "x": 2, "sd_g__Intercept": 3, "sd_g__x": 1, "cor_g__Intercept__x": -0.5, "sigma": 0.5}
    model = bk.formula("y ~ x + (1 + x | g)", {"g": g, "x": x, "y": x % 2}).simulate(truth, seed=1)
    design = np.column_stack([np.ones(3), range(3)])
    expected = design @ [[9, -1.5], [-1.5, 1]] @ design.T + 0.25 * np.eye(3)
    assert np.cov(model.outcomes["y"].reshape(-1, 3).T) == pytest.approx(expected, abs=0.25)
    fit = pickle.loads(pickle.dumps(model)).fit()
    assert (abs(fit.estimates - pd.Series(truth)) < 4 * fit.se).all()


def test_memory_is_linear_in_the_rows():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(40_000), 3)
    data = pd.DataFrame({"g": g, "school": g // 10, "y": rng.normal(size=len(g)) + rng.normal(size=len(g))[g]})
    tracemalloc.start()
    bk.formula("y ~ 1 + (1 | school/g)", data).fit().effects()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(data)


def test_separation_beside_a_random_effect():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(12), 6)
    data = pd.DataFrame({"g": g, "arm": np.tile(list("abc"), 24)})
    data["y"] = 1 * (rng.logistic(size=72) < 1.5 * rng.normal(size=12)[g]) * (data.arm != "c")
    model = bk.formula("y ~ arm + (1 | g)", data, "bernoulli")
    table, others = model.fit().intervals(), model.with_data(data[data.arm != "c"]).fit().intervals()
    assert table.loc["arm[T.c]", ["estimate", "lower", "upper_status"]].tolist() == [-np.inf, -np.inf, "crossed"]
    assert table.loc[others.index].iloc[:, :3].to_numpy() == pytest.approx(others.iloc[:, :3].to_numpy(), rel=1e-5)


def test_a_nonlinear_mean_with_two_equal_modes():
    # Absorption and elimination can change places without changing the curve.
    rng, g, t = np.random.default_rng(0), np.repeat(np.arange(6), 7), np.tile([0.25, 0.5, 1, 2, 4, 8, 16], 6)
    y = np.exp(2 + rng.normal(0, 0.2, 6))[g] * (np.exp(-0.1 * t) - np.exp(-1.5 * t)) / 1.4 + rng.normal(0, 0.1, len(t))
    first, second = bk.positive("first"), bk.positive("second")
    shape = (bk.exp(-first * bk.col("t")) - bk.exp(-second * bk.col("t"))) / (second - first)
    size = bk.latent("size", bk.Normal(bk.real("mean"), bk.positive("sd")), by="g")
    model = bk.Model({"g": g, "t": t, "y": y}, y=bk.Normal(size * shape, bk.positive("sigma")).observe("y"))
    slow, fast = model.likelihood("first").interval().pieces
    assert slow[0] < 0.1 < slow[1] < fast[0] < 1.5 < fast[1]


def test_variances_that_the_design_cannot_tell_apart(sleep):
    fit = bk.formula("Reaction ~ Days + (1 | Subject) + (1 | copy)", sleep.data.eval("copy = Subject")).fit()
    alone = bk.formula("Reaction ~ Days + (1 | Subject)", sleep.data).fit()
    assert fit.estimates.isna().tolist() == fit.se.isna().tolist() == [False, False, True, True, False]
    assert fit.se["Days"] == pytest.approx(alone.se["Days"], rel=1e-5)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("(x|g)", ["Intercept", "sd_g__Intercept", "sd_g__x", "cor_g__Intercept__x"]),
        ("0 + (0 + x | g) + x", ["x", "sd_g__x"]),
        ("(1 | g) - 1 + x", ["x", "sd_g__Intercept"]),
        ("(x || `the h`)", ["Intercept", "sd_the h__Intercept", "sd_the h__x"]),
        ("(1|C(g)/`the h`)", ["Intercept", "sd_g__Intercept", "sd_g:the h__Intercept"]),
        (". + (1 | g:`the h`)", ["Intercept", "x", "sd_g:the h__Intercept"]),
        ("I((x > 0) | (x < -1)) + (1 | g)", ["Intercept", "I((x > 0) | (x < -1))", "sd_g__Intercept"]),
    ],
)
def test_formulas(text, names):
    data = simulated(1).data[["y", "x", "g", "h"]].rename(columns={"h": "the h"})
    assert list(bk.formula(f"y ~ {text}", data)._declaration.parameters) == [*names, "sigma"]


def with_level(data, mean=0.0, **observations):
    level = bk.latent("level", bk.Normal(mean, bk.positive("sd")), by="Subject")
    return bk.Model(
        data,
        y=bk.Normal(level, bk.positive("sigma")).observe("Reaction"),
        **{k: f(level) for k, f in observations.items()},
    )


BAD_INPUT = {
    "brackets": lambda data: bk.formula("Reaction ~ Days | Subject", data),
    "added on its own": lambda data: bk.formula("Reaction ~ Days * (1 | Subject)", data),
    "two terms": lambda data: bk.formula("Reaction ~ (1 | Subject + Days)", data),
    "only once": lambda data: bk.formula("Reaction ~ (1 | Subject) + (Days | Subject)", data),
    "1 to 8 coefficients": lambda data: bk.formula("Reaction ~ (C(Days) | Subject)", data),
    "Did you mean 'Subject'": lambda data: bk.formula("Reaction ~ (1 | subjects)", data),
    "'Subject' in 10": lambda data: bk.formula(SLEEP, data.assign(Subject=data.Subject.where(data.index >= 10))),
    "one group": lambda data: bk.formula(SLEEP, data[:10]),
    "no more rows than effects": lambda data: bk.formula(SLEEP, data[data.Days < 2]).fit(),
    "without bound": lambda data: bk.formula("Reaction ~ (1 | Subject)", data.eval("Reaction = Subject % 7")).fit(),
    "all alike": lambda data: bk.formula("y ~ Days + (1 | Subject)", data.eval("y = Subject % 2"), "bernoulli").fit(),
    "aliased": lambda data: bk.formula("Reaction ~ (Days + I(2 * Days) | Subject)", data).fit(),
    "whole number of nodes": lambda data: bk.formula(SLEEP, data, quadrature=0),
    "This one has none": lambda data: bk.formula("Reaction ~ Days", data, quadrature=1),
    "one grouping factor": lambda data: bk.formula(
        "Reaction ~ (1 | Days) + (1 | Subject)", data, "gamma", quadrature=9
    ).fit(),
    "keeps it in range": lambda data: bk.formula("Days ~ (1 | Subject)", data, "poisson", link="identity").fit(),
    "kink": lambda data: bk.formula(SLEEP, data, "laplace").fit(),
    "product over rows": lambda data: bk.formula(SLEEP, data, "cox"),
    "Keep one": lambda data: bk.formula(SLEEP, data, cluster="Subject"),
    "Days varies within one, at row 1": lambda data: with_level(data, bk.real("b") * bk.col("Days")),
    "fit.effects": lambda data: with_level(data, double=lambda level: 2 * level),
    "not a parameter": lambda data: with_level(data).likelihood("level[308]"),
    "something else too": lambda data: with_level(data, bk.real("level")),
    "bk.exp of a normal": lambda data: bk.latent("u", bk.Gamma(1, 1), by="Subject"),
    "effects='zero'": lambda data: bk.formula(SLEEP, data).fit().predict({"Days": [1]}),
    "only by its type": lambda data: bk.formula(SLEEP, data).fit().predict({"Days": [1], "Subject": ["308"]}),
    "no random effects": lambda data: bk.formula("Reaction ~ Days", data).fit().effects(),
    "no conjugate form": lambda data: bk.formula(SLEEP, data).conjugate(),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input(message):
    with pytest.raises(bk.BayeskitError, match=message):
        BAD_INPUT[message](bk.example("sleepstudy"))
