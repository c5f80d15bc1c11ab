"""The two paths are written separately, so each is held to the other."""

import importlib
import pkgutil
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import bayeskit as bk
from bayeskit.bayes.variables import variables
from bayeskit.declaration import distributions
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.formula.families import families
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.simulation import parameter_values
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import lower_terms

for module in pkgutil.iter_modules(distributions.__path__):
    importlib.import_module(f"{distributions.__name__}.{module.name}")
DISTRIBUTIONS = Distribution.__subclasses__()
SCRIPTS = sorted((Path(__file__).parents[1] / "models").glob("*.py"))


def pymc_loglik(model, values):
    declaration = model._declaration
    plain = remove_value_transforms(model.to_pymc())
    vectors = parameter_values(declaration, values)
    point = {variable.name: variable.join(vectors) for variable in variables(declaration)}
    logp = plain.logp(vars=plain.observed_RVs, jacobian=False)
    # PyTensor's Python backend, with its stabilising rewrites, needs no compiler.
    mode = pm.pytensorf.get_mode("FAST_COMPILE").including("stabilize")
    return float(plain.compile_fn(logp, inputs=plain.value_vars, on_unused_input="ignore", mode=mode)(point))


def our_loglik(model, values):
    declaration = model._declaration
    layout = Layout(declaration.parameters.values())
    free = layout.free(parameter_values(declaration, values))
    terms, _ = lower_terms(declaration, layout)
    with np.errstate(all="ignore"):
        return sum(RowSum(term.log_density(), term.weights).per_row(free) @ term.weights for term in terms)


def with_any_priors(model):
    lacking = [parameter for parameter in model._declaration.reported if parameter.prior is None]
    return model.with_priors({p.name: bk.Normal(0, 9) if p.range.is_real else bk.HalfNormal(9) for p in lacking})


def with_free_arguments(family, weights=None):
    arguments, values = [], {}
    for index, (name, domain) in enumerate(family.domains.items()):
        kind = bk.real if domain.is_real else bk.probability if domain.is_bounded else bk.positive
        arguments.append(np.arange(400) % 9 if domain.whole else kind(name) + np.zeros(400))
        values |= {} if domain.whole else {name: 0.3 if domain.is_bounded else 3.4 + 1.3 * index}
    drawn = bk.Model(y=family(*arguments).observe()).simulate(values, seed=1).outcomes["y"]
    return with_any_priors(bk.Model(y=family(*arguments).observe(drawn, weights=weights))), values


@pytest.mark.parametrize("family", DISTRIBUTIONS, ids=lambda family: family.__name__)
@pytest.mark.parametrize("weights", [None, np.arange(400) % 3 / 2], ids=["plain", "weighted"])
def test_every_distribution_has_pymcs_density(family, weights):
    model, values = with_free_arguments(family, weights)
    assert our_loglik(model, values) == pytest.approx(pymc_loglik(model, values), rel=1e-10)


@pytest.mark.parametrize("family", DISTRIBUTIONS, ids=lambda family: family.__name__)
def test_every_distribution_draws_as_pymc_does(family):
    model, values = with_free_arguments(family)
    graph = model.to_pymc()
    theirs = pm.draw(pm.do(graph, values)["y"], draws=5, random_seed=1, mode="FAST_COMPILE").ravel()
    ours = np.concatenate([model.simulate(values, seed=seed).outcomes["y"] for seed in range(5)])
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-3


@pytest.mark.parametrize(
    ("family", "link"), [(name, link) for name, family in families().items() for link in family.links]
)
def test_every_family_and_link(family, link):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(60), "g": rng.choice(list("abc"), 60), "n": 7, "o": rng.random(60) / 9})
    data["y"] = 0.5 if family in ("gamma", "beta") else np.arange(60) % 2
    trials = "n" if family == "binomial" else None
    model = bk.formula("y ~ x + g", data, family, link=link, trials=trials, offset="o")
    truth = {"Intercept": -0.9 if link == "log" else 0.3, "x": 0.3, "g[T.b]": 0.1, "g[T.c]": -0.1}
    truth |= dict.fromkeys(families()[family].extras, 3.0)
    model = model.simulate(truth, seed=1)
    fit = model.fit()
    assert pymc_loglik(model, truth) == pytest.approx(our_loglik(model, truth), rel=1e-10)
    assert pymc_loglik(model, fit.estimates) == pytest.approx(fit.loglik, abs=1e-5)


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_and_its_derivatives(name):
    from bayeskit.declaration.expressions import apply

    x = np.linspace(0.3, 0.9, 7)
    a, b = bk.real("a"), bk.real("b")
    operands = [a * x, b + x] if OPERATIONS[name].infix else [a * x + b / 10]
    model = with_any_priors(bk.Model(y=bk.Normal(apply(name, *operands), 0.7).observe(x)))
    point = np.array([0.8, 0.4])
    assert our_loglik(model, {"a": 0.8, "b": 0.4}) == pytest.approx(pymc_loglik(model, {"a": 0.8, "b": 0.4}))
    (term,), _ = lower_terms(model._declaration, Layout(model._declaration.parameters.values()))
    total, steps = RowSum(term.log_density(), term.weights), 1e-6 * np.eye(2)
    ahead, behind = ([total.local(point + sign * step) for step in steps] for sign in (1, -1))
    slopes = [(up.value - down.value) / 2e-6 for up, down in zip(ahead, behind, strict=True)]
    bends = [(down.gradient - up.gradient) / 2e-6 for up, down in zip(ahead, behind, strict=True)]
    assert total.local(point).gradient == pytest.approx(np.array(slopes), rel=1e-5, abs=1e-7)
    assert total.local(point).information.dense == pytest.approx(np.array(bends), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_every_model_script(script):
    model = with_any_priors(runpy.run_path(str(script))["model"])
    fit = model.fit()
    assert pymc_loglik(model, fit.estimates) == pytest.approx(fit.loglik, rel=1e-9)


@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize("family", ["bernoulli", "binomial"])
def test_far_tails_of_links(link, family):
    data = {"y": [0, 1, 1, 0], "x": [-30, -12, 5, 4.5], "n": [1, 2, 1, 3]}
    model = bk.formula("y ~ 0 + x", data, family, link=link, trials="n" if family == "binomial" else None)
    assert pymc_loglik(model, {"x": 1}) == pytest.approx(our_loglik(model, {"x": 1}), rel=1e-9)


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
