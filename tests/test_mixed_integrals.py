"""Every way of integrating random effects out, against the PyMC graph integrated by brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymc_integrals import by_groups, by_laplace, on_a_grid
from scipy import special

import bayeskit as bk
from bayeskit.declaration.formula.families import families
from bayeskit.declaration.simulation import parameter_values
from bayeskit.numerics import blocks

pytestmark = pytest.mark.filterwarnings("ignore::bayeskit.errors.EstimateWarning")


def rows(groups=6, size=5, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"g": np.repeat(np.arange(groups), size), "x": rng.normal(size=groups * size)})
    data["h"], data["w"], data["n"] = np.arange(len(data)) % 2, rng.integers(1, 4, len(data)), 6
    eta = 0.4 * data.x + rng.normal(0, 0.8, groups)[data.g]
    return data.assign(
        real=eta + rng.normal(size=len(data)),
        positive=rng.gamma(3, np.exp(eta) / 3),
        count=rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, len(data))) * (rng.random(len(data)) < 0.8),
        share=rng.beta(5 * special.expit(eta), 5 * special.expit(-eta)),
        hits=rng.binomial(6, special.expit(eta)),
        binary=rng.binomial(1, special.expit(eta)),
        grade=np.searchsorted([-0.5, 0.7], rng.logistic(eta)),
        seen=rng.binomial(1, 0.7, len(data)),
    )


def somewhere(model):
    """Values that are inside every range, and are not the estimates."""
    rng, values = np.random.default_rng(1), {}
    for name, parameter in model._declaration.parameters.items():
        free = np.sort(rng.uniform(-0.6, 0.6, parameter.length)) + (1.5 if name in ("nu", "kappa") else 0)
        values[name] = parameter.range.constrain(free)
    return values


def our_loglik(model, values):
    problem = model._problem.as_declared
    objective, free = problem.full.objective, problem.layout.free(parameter_values(model._declaration, values))
    with np.errstate(all="ignore"):
        return objective.values(objective.standard(free)[None])[0] + objective.constant


def in_family(name):
    family = families()[name]
    if family.outcome != "number":
        return {"binary": "binary"}.get(family.outcome, "grade"), {}
    if family.needs_trials:
        return "hits", {"trials": "n"}
    if name in ("exponential", "weibull", "lognormal"):
        return "positive", {"event": "seen"}
    outcomes = {"gamma": "positive", "beta": "share", "poisson": "count", "negative_binomial": "count"}
    return (outcomes | {"geometric": "hits", "zero_inflated_poisson": "count"}).get(name, "real"), {}


@pytest.mark.parametrize("family", sorted(families().keys() - {"cox", "laplace", "quasibinomial", "quasipoisson"}))
def test_every_smooth_family(family):
    outcome, options = in_family(family)
    data = rows().assign(hits=lambda data: data.hits + (family == "geometric"))
    model = bk.formula(f"{outcome} ~ x + (1 | g)", data, family, **options)
    values = somewhere(model)
    assert our_loglik(model, values) == pytest.approx(
        by_groups(model, values, 41 if family == "categorical" else 201), abs=1e-6
    )


def nonlinear():
    top = bk.exp(bk.latent("top", bk.Normal(bk.real("a"), bk.positive("sd_top")), by="g"))
    middle = bk.latent("middle", bk.Normal(bk.real("b"), 0.3), by="g")
    return bk.Model(rows(), y=bk.Normal(top * bk.expit(bk.col("x") - middle), bk.positive("sigma")).observe("positive"))


def two_outcomes():
    level = bk.latent("level", bk.Normal(bk.real("a"), bk.sqrt(bk.positive("variance"))), by="g")
    first = bk.Poisson(bk.exp(level)).observe("count")
    return bk.Model(rows(), first=first, second=bk.Bernoulli(logit_p=bk.real("b") * level).observe("binary"))


def spread_by_arm():
    data = rows().assign(arm=lambda data: data.g % 2)
    level = bk.latent("level", bk.Normal(bk.real("a", by="arm"), bk.positive("sd", by="arm")), by="g")
    return bk.Model(data, y=bk.Normal(level, bk.positive("sigma") * bk.col("w")).observe("real"))


ONE_FACTOR = {
    "correlated": lambda: bk.formula("count ~ x + (1 + x | g)", rows(), "poisson"),
    "independent": lambda: bk.formula("binary ~ x + (1 + x || g)", rows(), "bernoulli", link="probit"),
    "weights": lambda: bk.formula("real ~ x + (1 + x | g)", rows(), weights="w"),
    "a residual SD that varies": lambda: bk.formula("real ~ x + (1 | g)", rows(), sigma="~ h + (1 | g)"),
    "uncensored lognormal": lambda: bk.formula("positive ~ x + (1 | g)", rows(), "lognormal"),
    "delayed entry": lambda: bk.formula(
        "positive ~ x + (1 | g)", rows().eval("start = positive / 4"), "weibull", entry="start"
    ),
    "equal groups": lambda: bk.formula("binary ~ h + (1 | g)", rows(14, 2), "bernoulli"),
    "equal rows": lambda: bk.formula("binary ~ h + (1 | g)", rows(4, 260), "bernoulli"),
    "a nonlinear mean": nonlinear,
    "two outcomes": two_outcomes,
    "an SD for each arm": spread_by_arm,
}


@pytest.mark.parametrize("case", ONE_FACTOR)
def test_one_grouping_factor(case):
    model = ONE_FACTOR[case]()
    values = somewhere(model)
    assert our_loglik(model, values) == pytest.approx(by_groups(model, values, 141), abs=1e-6)


def effects_within_effects():
    school = bk.latent("school", bk.Normal(bk.real("a"), bk.positive("between")), by="g")
    room = bk.latent("room", bk.Normal(school, bk.positive("within")), by=["g", "h"])
    return bk.Model(rows(2, 6), y=bk.Normal(room + bk.real("b") * bk.col("x"), bk.positive("sigma")).observe("real"))


@pytest.mark.parametrize(
    "model",
    [
        lambda: bk.formula("real ~ x + (1 + x | g) + (1 | h)", rows(2, 8)),
        lambda: bk.formula("real ~ x + (1 | g/h)", rows(2, 7), sigma="~ h"),
        lambda: bk.formula("real ~ x + (1 + x + w | g)", rows(2, 9)),
        effects_within_effects,
    ],
    ids=["crossed", "nested", "three effects", "in Python"],
)
def test_normal_rows_are_exact_in_any_design(model):
    model = model()
    values = somewhere(model)
    assert our_loglik(model, values) == pytest.approx(on_a_grid(model, values, 4), abs=1e-8)
    assert model.likelihood(next(iter(values))).method.startswith("The exact likelihood")


@pytest.mark.parametrize("random", ["(1 + x | g)", "(1 + x | g) + (1 | h)", "(1 | g/h) + (1 | w)"])
def test_laplace(random):
    model = bk.formula(f"count ~ x + {random}", rows(4, 6), "negative_binomial", quadrature=1)
    values = somewhere(model)
    assert our_loglik(model, values) == pytest.approx(by_laplace(model, values), abs=1e-5)


@pytest.mark.parametrize("kind", ["full", "restricted"])
@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("real ~ x + (1 + x | g)", "normal", {}),
        ("real ~ x + (1 + x | g) + (1 + x || h) + (1 | w)", "normal", {}),
        ("real ~ x + (1 + x | g)", "normal", {"sigma": "~ h"}),
        ("count ~ x + (1 + x | g)", "negative_binomial", {}),
        ("count ~ x + (1 + x | g)", "negative_binomial", {"quadrature": 3}),
        ("grade ~ x + (1 + x | g) + (1 | h)", "ordinal", {}),
        ("grade ~ x + (1 | g)", "categorical", {"quadrature": 1}),
    ],
)
def test_derivatives_agree_with_differences(formula, family, options, kind):
    model = bk.formula(formula, rows(), family, **options)
    if kind == "restricted" and family != "normal":
        with pytest.raises(bk.NotApplicableError, match="normal outcomes"):
            model.fit("marginal")
        return
    problem = model._problem.as_declared
    objective = getattr(problem, kind).objective
    point, steps = objective.standard(problem.layout.free(somewhere(model))), 1e-4 * np.eye(objective.size)
    with np.errstate(all="ignore"):
        local, ahead, behind = objective.local(point), objective.slopes(point + steps), objective.slopes(point - steps)
    assert local.gradient == pytest.approx((ahead[0] - behind[0]) / 2e-4, rel=1e-5, abs=1e-5)
    assert local.information.dense == pytest.approx((behind[1] - ahead[1]) / 2e-4, rel=1e-4, abs=1e-4)


@given(st.integers(0, 10**6), st.sampled_from(["crossed", "nested", "in parts"]), st.booleans())
def test_block_elimination_against_dense_matrices(seed, design, is_sparse):
    rng, length = np.random.default_rng(seed), 400
    first = rng.integers(0, 150, length)
    others = {
        "crossed": [rng.integers(0, 70, length), rng.integers(0, 3, length)],
        "nested": [first // 2, first // 10],
        "in parts": [first // 15 * 9 + rng.integers(0, 1 + first // 20)],
    }[design]
    codes = [np.unique(each, return_inverse=True)[1] for each in (first, *others)]
    counts, widths = [each.max() + 1 for each in codes], rng.integers(1, 3, len(codes)).tolist()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "DENSE_ADVANTAGE", 1e-9 if is_sparse else 1e9)
        patch.setattr(blocks, "ONE_BIN", 10)
        pattern = blocks.Pattern(codes, counts, widths)
    loadings = rng.normal(size=(sum(widths), 2, length))
    factorisation = blocks.Factorisation(
        pattern, pattern.blocks(lambda left, right: loadings[left, None] * loadings[right])
    )
    right = rng.normal(size=(sum(widths), 1, 2, length))
    solved = pattern.at_rows(factorisation.solve(pattern.gathered(right)))
    inverse = pattern.blocks_at_rows(factorisation.inverse())

    starts = np.cumsum([0, *np.repeat(counts, widths)])
    places = starts[:-1, None] + np.repeat(codes, widths, axis=0)
    for index in range(2):
        design_matrix = np.zeros((length, starts[-1]))
        design_matrix[np.arange(length), places] = loadings[:, index]
        matrix = np.eye(starts[-1]) + design_matrix.T @ design_matrix
        dense = np.linalg.inv(matrix)
        assert factorisation.logs[index].sum() == pytest.approx(np.linalg.slogdet(matrix)[1])
        np.testing.assert_allclose(inverse[:, :, index], dense[places[:, None], places], atol=1e-10)
        expected = dense @ np.bincount(places.ravel(), right[:, 0, index].ravel())
        np.testing.assert_allclose(solved[:, 0, index], expected[places], atol=1e-9)
