"""The two paths are written separately, so each is held to the other."""

import importlib
import pkgutil
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc_integrals import by_groups, with_any_priors
from scipy import stats

import bayeskit as bk
from bayeskit.bayes.compiled import CompiledPosterior
from bayeskit.bayes.variables import variables
from bayeskit.declaration import distributions
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.formula.families import families
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.priors import log_prior
from bayeskit.declaration.simulation import parameter_values
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import lower_terms

for module in pkgutil.iter_modules(distributions.__path__):
    importlib.import_module(f"{distributions.__name__}.{module.name}")
# Those with vectors for arguments are in OTHER_OBSERVATIONS.
DISTRIBUTIONS = [
    family
    for family in Distribution.__subclasses__()
    if family.__module__.startswith("bayeskit.") and hasattr(family, "draw") and not family.structure
]
SCRIPTS = sorted((Path(__file__).parents[1] / "models").glob("*.py"))


def pymc_loglik(model, values):
    declaration = model._declaration
    graph = model.to_pymc()
    vectors = parameter_values(declaration, values)
    point = {variable.name: variable.join(vectors) for variable in variables(declaration)}
    plain = pm.do(graph, {name: np.asarray(value, graph[name].dtype) for name, value in point.items()}, prune_vars=True)
    # PyTensor's Python backend, with its stabilising rewrites, needs no compiler.
    mode = pm.pytensorf.get_mode("FAST_COMPILE").including("stabilize")
    return float(plain.compile_fn(plain.observedlogp, inputs=[], mode=mode)({}))


def our_loglik(model, values):
    declaration = model._declaration
    layout = Layout(declaration.parameters.values())
    free = layout.free(parameter_values(declaration, values))
    terms, _ = lower_terms(declaration, layout)
    with np.errstate(all="ignore"):
        return sum(RowSum(term.log_density(), term.weights).per_row(free) @ term.weights for term in terms)


def assert_sampled_as_declared(model, values):
    """The sampler's graph has the log-likelihood and the priors, and the slope that differences of it give."""
    declaration, density = model._declaration, CompiledPosterior(model._declaration)
    vectors = parameter_values(declaration, values)
    (point,) = density.flatten({name: vector[None] for name, vector in vectors.items()})
    function = pm.compile([density.flat], [density.logp, pt.grad(density.logp, density.flat)], mode="FAST_COMPILE")
    jacobian = sum(
        np.log((within := each.prior.prior_range()).slope(within.unconstrain(vectors[each.name]))).sum()
        for each in declaration.reported
    )
    expected = our_loglik(model, values) + sum(log_prior(each, vectors) for each in declaration.reported) + jacobian
    with np.errstate(all="ignore"):
        (value, gradient), step = function(point), 1e-6 * np.linspace(1, 2, len(point))
        assert value == pytest.approx(expected, rel=1e-10)
        assert 2 * gradient @ step == pytest.approx(function(point + step)[0] - function(point - step)[0], rel=1e-4)


def with_free_arguments(family, **options):
    arguments, values = {}, {}
    for index, (name, domain) in enumerate(family.domains.items()):
        kind = bk.real if domain.is_real else bk.probability if domain.is_bounded else bk.positive
        if domain.whole and all(each.whole for each in family.domains.values()):
            values[name] = {"N": 40, "k": 15, "n": 9, "lower": 2, "upper": 11}[name]
            arguments[name] = bk.integer(name, 0, 50) + np.zeros(400)
        elif domain.whole:
            arguments[name] = 1 + np.arange(400) % 9
        else:
            arguments[name], values[name] = kind(name) + np.zeros(400), 0.3 if domain.is_bounded else 3.4 + 1.3 * index
    drawn = bk.Model(y=family(**arguments).observe()).simulate(values, seed=1).outcomes["y"]
    options = {name: option(drawn) if callable(option) else option for name, option in options.items()}
    return with_any_priors(bk.Model(y=family(**arguments).observe(**{"values": drawn} | options))), values


@pytest.mark.parametrize("family", DISTRIBUTIONS, ids=lambda family: family.__name__)
@pytest.mark.parametrize("weights", [None, np.arange(400) % 3 / 2], ids=["plain", "weighted"])
def test_every_distribution_has_pymcs_density(family, weights):
    model, values = with_free_arguments(family, weights=weights)
    assert our_loglik(model, values) == pytest.approx(pymc_loglik(model, values), rel=1e-10)


@pytest.mark.parametrize(
    "family", [each for each in DISTRIBUTIONS if hasattr(each, "log_survival")], ids=lambda family: family.__name__
)
def test_every_tail_in_both_paths(family):
    kinds = np.arange(400) % 4
    model, values = with_free_arguments(
        family,
        values=None,
        lower=lambda y: np.where(kinds == 1, -np.inf, y),
        upper=lambda y: np.select([kinds == 2, kinds == 3], [np.inf, y + 1], y),
        truncated=lambda y: (y.min() - 1e-3, None),
        weights=np.arange(400) % 3,
    )
    assert np.isfinite(our_loglik(model, values))
    assert our_loglik(model, values) == pytest.approx(pymc_loglik(model, values), rel=1e-9)
    if not (model._declaration.integers or any(family.edges)):
        assert_sampled_as_declared(model, values)


X, SHARES = np.linspace(-1, 1, 300), {"s": [0.2, 0.5, 0.3]}
SLOPE, SIMPLEX = bk.real("b"), bk.simplex("s", 3)
OTHER_OBSERVATIONS = {
    "categorical": (bk.Categorical([SIMPLEX[0] + 0 * X, SIMPLEX[1], SIMPLEX[2]]), SHARES),
    "softmax": (bk.Categorical(logit_p=[0, SLOPE * X, 1 - SLOPE]), {"b": 1.2}),
    "multinomial": (bk.Multinomial(1 + np.arange(300) % 7, SIMPLEX), SHARES),
    "multinomial softmax": (bk.Multinomial(6, logit_p=[0, SLOPE * X, 1 - SLOPE]), {"b": 1.2}),
    "ordinal": (bk.OrderedLogistic(SLOPE * X, bk.ordered("cut", 3)), {"b": 1.2, "cut": [-1, 0.2, 1]}),
    "normals": (
        bk.MvNormal([SLOPE * X, SLOPE, 0], sigma=bk.positive("sd", size=3), corr=bk.correlation("rho", 3)),
        {"b": 1.2, "sd": [1, 2, 3], "rho": [0.5, -0.3, 0.1]},
    ),
    "known covariance": (bk.MvNormal([SLOPE * X, SLOPE], cov=[[2, 1], [1, 3]]), {"b": 1.2}),
}


@pytest.mark.parametrize("name", OTHER_OBSERVATIONS)
@pytest.mark.parametrize("weights", [None, np.arange(300) % 3 / 2], ids=["plain", "weighted"])
def test_outcomes_with_several_categories_or_components(name, weights):
    distribution, values = OTHER_OBSERVATIONS[name]
    drawn = bk.Model(y=distribution.observe()).simulate(values, seed=1).outcomes["y"]
    model = with_any_priors(bk.Model(y=distribution.observe(drawn, weights=weights)))
    assert our_loglik(model, values) == pytest.approx(pymc_loglik(model, values), rel=1e-9)
    fit = model.fit()
    truth = np.concatenate([np.atleast_1d(values[each]) for each in model._declaration.parameters])
    assert (np.abs(fit.estimates - truth) < 4 * fit.se).all()


@pytest.mark.parametrize("family", DISTRIBUTIONS, ids=lambda family: family.__name__)
def test_every_distribution_draws_as_pymc_does(family):
    model, values = with_free_arguments(family)
    graph = model.to_pymc()
    theirs = pm.draw(
        pm.do(graph, {name: np.asarray(value, graph[name].dtype) for name, value in values.items()})["y"],
        draws=5,
        random_seed=1,
        mode="FAST_COMPILE",
    ).ravel()
    ours = np.concatenate([model.simulate(values, seed=seed).outcomes["y"] for seed in range(5)])
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-3


@pytest.mark.parametrize(
    ("family", "link"),
    [(name, link) for name, family in families().items() for link in family.links if "quasi" not in name],
)
def test_every_family_and_link(family, link):
    rng, declared = np.random.default_rng(0), families()[family]
    data = pd.DataFrame({"x": rng.random(200), "g": rng.choice(list("abc"), 200), "n": 7, "o": rng.random(200) / 9})
    data["y"] = (
        0.5 if family in ("gamma", "beta") else np.arange(200) % 2 + (family in ("weibull", "lognormal", "geometric"))
    )
    options = {"trials": "n"} if declared.needs_trials else {} if family == "categorical" else {"offset": "o"}
    model = bk.formula("y ~ x + g", data, family, link=link, **options)
    truth = {"Intercept": -0.9 if link == "log" else 0.3, "x": 0.3, "psi": 0.6, "cut": 0.2} | dict.fromkeys(
        declared.extras.keys() - {"psi"}, 3.0
    )
    truth = {name: truth.get(name, 0.1) for name in model._declaration.parameters}
    model = model.simulate(truth, seed=1, **({"baseline": bk.Exponential(1)} if family == "cox" else {}))
    fit = model.fit()
    if family != "cox":
        assert pymc_loglik(model, truth) == pytest.approx(our_loglik(model, truth), rel=1e-10)
        assert_sampled_as_declared(model, truth)
    assert pymc_loglik(model, fit.estimates) == pytest.approx(fit.loglik, abs=1e-5)


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_and_its_derivatives(name):
    from bayeskit.declaration.expressions import apply

    x = np.linspace(0.3, 0.9, 7)
    a, b = bk.real("a"), bk.real("b")
    operands = [a * x, b + x] if OPERATIONS[name].infix else [a * x + b / 10]
    operands = [1.0 * (x > 0.5), a * x, bk.sin(b + x)] if name == "where" else operands
    model = with_any_priors(bk.Model(y=bk.Normal(apply(name, *operands), 0.7).observe(x)))
    point = np.array([0.8, 0.4])
    assert our_loglik(model, {"a": 0.8, "b": 0.4}) == pytest.approx(pymc_loglik(model, {"a": 0.8, "b": 0.4}))
    assert_sampled_as_declared(model, {"a": 0.8, "b": 0.4})
    (term,), _ = lower_terms(model._declaration, Layout(model._declaration.parameters.values()))
    total, steps = RowSum(term.log_density(), term.weights), 1e-6 * np.eye(2)
    ahead, behind = ([total.local(point + sign * step) for step in steps] for sign in (1, -1))
    slopes = [(up.value - down.value) / 2e-6 for up, down in zip(ahead, behind, strict=True)]
    bends = [(down.gradient - up.gradient) / 2e-6 for up, down in zip(ahead, behind, strict=True)]
    assert total.local(point).gradient == pytest.approx(np.array(slopes), rel=1e-5, abs=1e-7)
    assert total.local(point).information.dense == pytest.approx(np.array(bends), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore::bayeskit.errors.EstimateWarning")
def test_every_model_script(script):
    model = with_any_priors(runpy.run_path(str(script))["model"])
    fit = model.fit()
    if model._declaration.effects:
        assert by_groups(model, fit.estimates) == pytest.approx(fit.loglik, abs=1e-6)
        return
    assert pymc_loglik(model, fit.estimates.replace(np.inf, 100)) == pytest.approx(fit.loglik, rel=1e-9)


@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize("family", ["bernoulli", "binomial"])
def test_far_tails_of_links(link, family):
    data = {"y": [0, 1, 1, 0], "x": [-30, -12, 5, 4.5], "n": [1, 2, 1, 3]}
    model = bk.formula("y ~ 0 + x", data, family, link=link, trials="n" if family == "binomial" else None)
    assert pymc_loglik(model, {"x": 1}) == pytest.approx(our_loglik(model, {"x": 1}), rel=1e-9)


@pytest.mark.parametrize("text", ["y ~ year + big + C(few)", "y ~ C(many)", "count ~ C(few)"])
def test_rows_that_are_reduced_for_the_sampler(text):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"year": rng.normal(2000, 3, 3000), "big": rng.normal(2.5e6, 10, 3000)})
    data = data.assign(few=np.arange(3000) % 3, many=np.arange(3000) % 70, count=rng.poisson(2, 3000))
    data = data.assign(y=rng.normal(data.year), w=rng.integers(0, 3, 3000))
    model = bk.formula(text, data, "poisson" if "count" in text else "normal", weights="w")
    fit = model.fit()
    assert_sampled_as_declared(model, fit.estimates + 1e-4 * fit.se)


def test_variables_and_coordinates_are_named(births):
    model = bk.formula("low ~ I(lwt / 10) + race * smoke", births, "bernoulli").derive(ratio="exp(smoke)")
    graph = model.to_pymc()
    assert set(graph.named_vars) == {
        "Intercept",
        "I(lwt ∕ 10)",
        "race",
        "smoke",
        "race:smoke",
        "ratio",
        "low",
    }
    assert graph.coords["race_dim"] == ("T.other", "T.white")


def test_default_priors_do_not_overflow_and_a_stated_intercept_is_not_centred():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.poisson(0.03, 500), "age": rng.normal(65, 4, 500), "rare": rng.random(500) < 0.02})
    model = bk.formula("y ~ age + rare", data, family="poisson")
    counts = pm.draw(model.to_pymc()["y"], draws=500, random_seed=1, mode="FAST_COMPILE")
    assert counts.max() < 1e9
    assert np.median(counts.mean(axis=1)) < 1
    stated = model.with_priors({"Intercept": bk.Normal(-3, 0.1)}).to_pymc()
    intercepts = pm.draw(stated["Intercept"], draws=500, random_seed=1, mode="FAST_COMPILE")
    assert (intercepts.mean(), intercepts.std()) == pytest.approx((-3, 0.1), abs=0.02)
