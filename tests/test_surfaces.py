"""The likelihood of two targets at once."""

import numpy as np
import pytest
from oracles import best, glm_loglik
from scipy import stats

import bayeskit as bk

TIMES = np.array([70, 11, 66, 5, 20, 4, 35, 40, 29, 8.0])


def test_two_coefficients_of_a_linear_model_have_a_closed_form():
    plant = bk.example("stackloss")
    model = bk.formula("stack_loss ~ air_flow + water_temp + acid_conc", plant)
    surface = model.likelihood(("air_flow", "water_temp"))
    others, pair = np.column_stack([np.ones(21), plant.acid_conc]), plant[["air_flow", "water_temp"]].to_numpy()
    projected = pair - others @ np.linalg.lstsq(others, pair)[0]
    squares = 21 * model.fit().estimates["sigma"] ** 2
    for k in (8, 100):
        (line,) = surface.contour(k)
        distances = np.sum(((line - surface.estimate) @ projected.T) ** 2, axis=1)
        assert (1 + distances / squares) ** -10.5 == pytest.approx(1 / k, rel=1e-5)
        assert line[0] == pytest.approx(line[-1])
    assert not surface.is_true and surface(*surface.estimate) == pytest.approx(1)
    assert surface.to_xarray().likelihood.dims == ("air_flow", "water_temp")
    assert [text.get_text() for text in surface.plot().get_legend().get_texts()] == ["1/8", "1/32", "estimate"]


def test_nonlinear_targets_with_nothing_left_over():
    model = bk.Model(y=bk.Normal(bk.real("mu"), bk.positive("sigma")).observe(TIMES))
    surface, top = model.likelihood(("mu / sigma", "mu + 2 * sigma")), model.fit().loglik
    ratios, limits = np.array([[0.5], [1.3], [2.5]]), np.array([50.0, 75, 130])
    sigma = limits / (ratios + 2)
    expected = stats.norm.logpdf(TIMES, (ratios * sigma)[..., None], sigma[..., None]).sum(axis=-1) - top
    assert surface.log(ratios, limits) == pytest.approx(expected, abs=1e-7)
    assert surface.is_true and surface(1.0, -5.0) == 0
    with pytest.raises(bk.ModelError, match="functions of each other"):
        model.likelihood(("sigma", "sigma**2"))


def test_a_surface_under_separation():
    data = {"y": np.array([0, 1, 0, 1, 1, 0, 0, 0, 0]), "x": np.arange(9.0) % 5, "z": 1.0 * (np.arange(9) > 5)}
    loglik = glm_loglik("bernoulli", "logit", np.column_stack([np.ones(9), data["x"], data["z"]]), data["y"], 1)
    surface, top = bk.formula("y ~ x + z", data, "bernoulli").likelihood(["x", "exp(z)"]), best(loglik, [np.zeros(3)])
    for x, z in [(0.5, -1.0), (2.0, -6.0), (-0.3, 0.5)]:
        held = best(lambda theta, x=x: loglik(np.array([theta[0], x, theta[1]])), [np.zeros(2)], (1, z))
        assert surface.log(x, np.exp(z)) == pytest.approx(held - top, abs=1e-6)


def test_a_surface_with_an_integer():
    counts = np.array([16, 18, 22, 25, 27])
    model = bk.Model(y=bk.Binomial(bk.integer("n", 1, 80), bk.probability("p")).observe(counts))
    surface = model.likelihood(("n", "p"))
    assert surface.log(50, 0.4) == pytest.approx(stats.binom.logpmf(counts, 50, 0.4).sum() - model.fit().loglik)
    assert surface([20, 50.5], 0.4).tolist() == [0, 0]
