"""The posterior of a mixed model is the same however it is put to the sampler."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from singular_designs import simulated
from test_reference import CASES, declare

import bayeskit as bk
from bayeskit.bayes import arrangement

Y, SE = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])


def schools(se=SE):
    law = bk.Normal(bk.real("mu", prior=bk.Normal(0, 20)), bk.positive("tau", prior=bk.HalfNormal(10)))
    effect = bk.latent("effect", law, by="school")
    return bk.Model({"school": list("ABCDEFGH"), "y": Y, "se": se}, y=bk.Normal(effect, bk.col("se")).observe("y"))


def sampled_by(route, model, monkeypatch, **options):
    monkeypatch.setattr(arrangement, "_is_faster", lambda *_: route == "integrated out")
    if route == "with no fit":
        monkeypatch.setattr(arrangement, "_fitted", lambda _: None)
    return model.sample(seed=1, **options)


def assert_mean(draws, expected, extra_error=0.0):
    assert abs(float(draws.mean()) - expected) < 4 * np.hypot(az.mcse(np.asarray(draws)), extra_error)


@pytest.mark.parametrize("route", ["conditioned", "integrated out", "with no fit"])
def test_against_the_posterior_on_a_grid(route, monkeypatch):
    tree = sampled_by(route, schools(), monkeypatch, draws=700, tune=200)
    mu, tau = np.meshgrid(np.linspace(-40, 50, 301), np.arange(0.05, 60, 0.1))
    variances = SE**2 + tau[..., None] ** 2
    logs = stats.norm.logpdf(Y, mu[..., None], np.sqrt(variances)).sum(axis=-1) - mu**2 / 800 - tau**2 / 200
    weights, shrinkage = np.exp(logs - logs.max()), tau**2 / variances[..., 0]
    first, mean = tree.posterior["effect"].sel(school_level="A"), mu + shrinkage * (Y[0] - mu)
    for draws, values in (
        (tree.posterior["mu"], mu),
        (tree.posterior["tau"], tau),
        (first, mean),
        (first**2, mean**2 + shrinkage * SE[0] ** 2),
    ):
        assert_mean(draws, np.average(values, weights=weights))
    pointwise = stats.norm.logpdf(Y, tree.posterior["effect"], SE)
    assert tree["log_likelihood"]["y"].to_numpy() == pytest.approx(pointwise)


@pytest.mark.filterwarnings("ignore::bayeskit.errors.SamplingWarning")
def test_two_routes_agree_on_crossed_and_correlated_effects(monkeypatch):
    data = simulated(13).data
    model = bk.formula("y ~ x + (1 + z | g) + (1 | h)", data, priors={"cor_g__Intercept__z": bk.LKJCorr(eta=2)})
    first, second = (
        sampled_by(route, model, monkeypatch, draws=400, tune=150, chains=2, target_accept=0.85).posterior
        for route in ("conditioned", "integrated out")
    )
    for name in ("x", "sd_g__z", "cor_g__Intercept__z", "sigma", "z|g", "Intercept|h"):
        one, other = (each[name].to_numpy().reshape(2, 400, -1)[..., 0] for each in (first, second))
        for power in (1, 2):
            assert_mean(one**power, np.mean(other**power), az.mcse(other**power))


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["group"] in ("lmm", "glmm", "glmm_laplace")], ids=lambda case: case["id"]
)
def test_the_reference_cases_pass_their_diagnostics(case):
    tree = declare(case).sample(seed=1, log_likelihood=False)
    assert not tree["sample_stats"]["diverging"].any()
    for target in case["targets"]:
        if target["name"] in tree.posterior:
            assert target["interval8"][0] < tree.posterior[target["name"]].median() < target["interval8"][1]


def test_an_effect_is_centred_where_its_groups_say_much():
    assert [each.name for each in schools().to_pymc().free_RVs] == ["mu", "tau", "effect_z"]
    assert [each.name for each in schools(SE / 10).to_pymc().free_RVs] == ["mu", "tau", "effect"]


def test_the_tree_holds_every_free_variable_of_the_graph():
    data = bk.example("sleepstudy").assign(arm=lambda data: data.Subject % 2)
    law = bk.Normal(bk.real("a", prior=bk.Normal(250, 50)), bk.positive("sd", by="arm", prior=bk.HalfNormal(50)))
    level, day = bk.latent("level", law, by="Subject"), bk.latent("day", bk.Normal(0, 2), by="Days")
    mean = level + day + bk.real("b", prior=bk.Normal(0, 20)) * bk.col("Days")
    model = bk.Model(data, y=bk.Normal(mean, bk.positive("sigma", prior=bk.HalfNormal(50))).observe("Reaction"))
    tree, graph = model.sample(seed=1), model.to_pymc()
    point = {each.name: tree.posterior[each.name].to_numpy()[0, 0] for each in graph.free_RVs}
    assert {"level", "day_z"} < point.keys()
    held = pm.do(graph, point)
    rows = held.compile_fn(held.observedlogp, inputs=[], mode="FAST_COMPILE")({})
    assert rows == pytest.approx(float(tree["log_likelihood"]["y"][0, 0].sum()))


def test_one_prior_holds_for_all_of_a_terms_correlations():
    model = bk.formula("y ~ (1 + x + z | g)", simulated(13).data, priors={"cor_g__x__z": bk.LKJCorr(eta=3)})
    draws = pm.draw(model.to_pymc()["cor_g__Intercept__x"], 2000, random_seed=1, mode="FAST_COMPILE")
    assert stats.kstest(draws, stats.beta(3.5, 3.5, -1, 2).cdf).pvalue > 0.01
    with pytest.raises(bk.ModelError, match="tied to the other correlations"):
        model.with_priors({"cor_g__x__z": bk.Uniform(-1, 1)})
