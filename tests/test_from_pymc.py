"""Likelihoods of models that are written by hand in PyMC, against R's values and closed forms."""

import runpy

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from test_reference import CASES, FOLDER, tolerance

import bayeskit as bk


def coefficients(data, *names, sigma=10):
    return pm.Normal("Intercept", 0, sigma) + sum(pm.Normal(name, 0, sigma) * data[name].to_numpy() for name in names)


def longley_normal(data):
    mean = coefficients(data, "deflator", "gnp", "unemployed", "armed_forces", "population", "year")
    pm.Normal("y", mean, pm.HalfNormal("sigma", 0.01), observed=data.employed)


def birthwt_logistic(data):
    data = data.assign(**{f"race[T.{race}]": data.race == race for race in ("other", "white")})
    odds = coefficients(data, "age", "lwt", "race[T.other]", "race[T.white]", "smoke", "ht", sigma=0.1)
    pm.Bernoulli("y", logit_p=odds, observed=data.low)


def trees_gamma(data):
    logs = {f"np.log({name})": np.log(data[name]) for name in ("girth", "height")}
    shape, mean = pm.Exponential("shape", 1), pm.math.exp(coefficients(pd.DataFrame(logs), *logs))
    pm.Gamma("y", shape, shape / mean, observed=data.volume)


def gehan_exponential(data):
    times = pm.Exponential.dist(scale=pm.math.exp(coefficients(data, "treated")))
    pm.Censored("y", times, upper=np.where(data.relapsed, np.inf, data.time), observed=data.time.astype(float))


def puromycin_michaelis_menten(data):
    conc = pm.Data("conc", data.conc)
    mean = pm.HalfFlat("Vm") * conc / (pm.LogNormal("K") + conc)
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 5), observed=data.rate)


def endometrial_separation(data):
    pm.Bernoulli("y", logit_p=coefficients(data, "NV", "PI", "EH"), observed=data.HG)


WRITTEN = (
    longley_normal,
    birthwt_logistic,
    trees_gamma,
    gehan_exponential,
    puromycin_michaelis_menten,
    endometrial_separation,
)


@pytest.mark.filterwarnings("ignore::bayeskit.errors.EstimateWarning")
@pytest.mark.parametrize("write", WRITTEN, ids=lambda write: write.__name__)
def test_reference_cases(write):
    (case,) = (case for case in CASES if case["id"] == write.__name__)
    with pm.Model() as written:
        write(pd.read_csv(FOLDER / "data" / case["data"]))
    model = bk.from_pymc(written)
    assert model.fit().loglik == pytest.approx(case["loglik"], abs=1e-7)
    for target in case["targets"]:
        curve, within = model.likelihood(target["name"]), tolerance(case, target)
        assert curve.estimate == pytest.approx(float(target["estimate"]), abs=within)
        assert curve.se == pytest.approx(target["se"] or np.nan, rel=1e-5, nan_ok=True)
        for k in (8, 32):
            assert tuple(curve.interval(k)) == pytest.approx(list(map(float, target[f"interval{k}"])), abs=within)


def test_no_prior_or_jacobian_leaks_in_and_a_comparison_says_what_the_prior_did():
    with pm.Model(coords={"arm": ["control", "treated"]}) as written:
        p = pm.Beta("p", 30, 3, dims="arm")
        pm.Deterministic("odds_ratio", p[1] / (1 - p[1]) * (1 - p[0]) / p[0])
        pm.Binomial("y", 20, p, observed=pm.Data("seen", [8, 12]))
    model = bk.from_pymc(written)
    written.set_data("seen", [1, 2])
    assert model.fit().estimates.to_dict() == pytest.approx({"p[control]": 0.4, "p[treated]": 0.6})
    assert tuple(model.likelihood("odds_ratio").interval()) == pytest.approx((0.613647, 8.745830), abs=1e-6)
    difference = model.likelihood(model["p[treated]"] - model["p[control]"])
    assert tuple(difference.interval()) == pytest.approx((-0.121481, 0.494609), abs=1e-6)
    table = model.compare("p[control]", seed=1).table.set_index("method")
    assert table.estimate["mcmc"] == pytest.approx(38 / 53, abs=0.01)
    assert "moved the answer up" in table.note["mcmc"]
    for ask in (lambda: model.likelihood("p[control]", "conditional"), model.fit().predict):
        with pytest.raises(bk.NotApplicableError, match=r"bk\.Model"):
            ask()


def test_an_end_that_a_prior_set_is_flagged_and_ranges_lift_it():
    with pm.Model() as written:
        pm.Normal("y", pm.HalfNormal("mu"), 1, observed=[0.9, -0.3, 0.4, -0.2])
    model, reach = bk.from_pymc(written), np.sqrt(np.log(8) / 2)
    assert model.likelihood("mu").interval().status == ("boundary", "crossed")
    for text in (model.likelihood("mu").method, model.fit().notes[0], model.compare(posterior=False).table.note[0]):
        assert "A prior, not the data, ends the range of mu at 0" in text
    wide = bk.from_pymc(written, ranges={"mu": (None, None)}).likelihood("mu")
    assert tuple(wide.interval()) == pytest.approx((0.2 - reach, 0.2 + reach))
    assert "prior" not in wide.method
    with pytest.raises(bk.ModelError, match="Did you mean 'mu'"):
        bk.from_pymc(written, ranges={"Mu": (0, 1)})


@pytest.mark.parametrize("is_centred", [True, False])
def test_a_hierarchical_variable_needs_a_role(is_centred):
    data = pd.read_csv(FOLDER / "data/cbpp.csv")
    with pm.Model() as written:
        sd = pm.HalfNormal("sd")
        herd = pm.Normal("u", 0, sd, shape=15) if is_centred else sd * pm.Normal("u", shape=15)
        odds = pm.Normal("a") + herd[pd.factorize(data.herd)[0]]
        pm.Binomial("y", data["size"], logit_p=odds, observed=data.incidence)
    with pytest.raises(bk.ModelError, match=r"'u' may be hierarchical.*roles="):
        bk.from_pymc(written)
    model = bk.from_pymc(written, roles={"u": "latent"})
    declared = bk.formula("incidence ~ 1 + (1 | herd)", data, "binomial", trials="size", quadrature=1)
    assert model.fit().loglik == pytest.approx(declared.fit().loglik, abs=1e-7)
    curve = model.likelihood("sd")
    assert tuple(curve.interval()) == pytest.approx(
        tuple(declared.likelihood("sd_herd__Intercept").interval()), abs=1e-5
    )
    assert "Laplace" in curve.method


GROUP, COLUMNS = np.arange(24) % 4, np.column_stack([np.ones(24), 2000 + np.arange(24), np.cos(np.arange(24))])
EFFECTS = {
    "a sum": lambda sd: sd * (pm.Normal("u", shape=4) + pm.Normal("v", shape=4)),
    "in two parts": lambda sd: sd * pt.concatenate([pm.Normal("u", shape=2), pm.Normal("v", shape=2)]),
    "a walk": lambda sd: pt.cumsum(pm.Normal("u", shape=4)) * pm.math.exp(sd),
    "solved": lambda sd: pt.linalg.solve(np.eye(4) + sd, pm.Normal("u", shape=4)),
    "positive": lambda sd: pm.LogNormal("u", shape=4) ** sd,
    "scalars": lambda sd: sd * pt.stack([pm.Normal(name) for name in "uvwz"]),
}


@pytest.mark.parametrize("way", EFFECTS)
def test_a_non_centred_effect_is_found_however_it_is_written(way):
    with pm.Model() as written:
        effect = EFFECTS[way](pm.HalfNormal("sd"))
        pm.Bernoulli("y", logit_p=COLUMNS @ pm.Normal("beta", shape=3) + effect[GROUP], observed=np.arange(24) % 3 == 0)
    with pytest.raises(bk.ModelError, match=r"'u'.* may be hierarchical"):
        bk.from_pymc(written)


def test_plain_vectors_need_no_role():
    with pm.Model() as written:
        shape, mean = pm.HalfNormal("shape"), pm.math.exp(COLUMNS @ pm.Normal("beta", shape=3))
        pm.Gamma("y", shape, shape / mean, observed=1 + GROUP)
        level = pm.Normal("base") + pm.Normal("level", shape=4)[GROUP]
        pm.Beta("z", mu=pm.math.sigmoid(level), nu=pm.HalfNormal("nu"), observed=(1 + GROUP) / 9)
        pm.Normal("w", pm.Normal("top", shape=4)[GROUP] / (pm.HalfNormal("half") + COLUMNS[:, 2] ** 2), observed=GROUP)
        pm.Potential("more", pm.logp(pm.Normal.dist(COLUMNS @ pm.Normal("b", shape=3), shape), GROUP).sum())
    assert "level[3]" in bk.from_pymc(written, roles={"more": "likelihood"})


def test_a_potential_needs_a_role():
    with pm.Model() as written:
        mu = pm.Normal("mu")
        pm.Normal("y", mu, 1, observed=1.0)
        pm.Potential("more", -((mu - 3) ** 2) / 2)
    with pytest.raises(bk.ModelError, match=r"roles=\{'more': 'likelihood'\}"):
        bk.from_pymc(written)
    estimates = [bk.from_pymc(written, roles={"more": role}).fit().estimates["mu"] for role in ("likelihood", "prior")]
    assert estimates == pytest.approx([2, 1])


def test_a_time_series():
    y = np.random.default_rng(0).normal(size=60).cumsum() / 3
    with pm.Model() as written:
        pm.AR("y", pm.Normal("rho", shape=1), pm.HalfNormal("sigma"), init_dist=pm.Normal.dist(0, 5), observed=y)
    lagged = bk.formula("y ~ 0 + before", {"y": y[1:], "before": y[:-1]}).likelihood("before")
    assert tuple(bk.from_pymc(written).likelihood("rho[0]").interval()) == pytest.approx(tuple(lagged.interval()))


def test_two_modes_and_a_simplex():
    with pm.Model() as written:
        pm.Cauchy("y", pm.Flat("centre"), 1, observed=[-10, 10])
        pm.Multinomial("counts", 20, pm.Dirichlet("share", [9, 1, 1]), observed=[4, 9, 7])
    model = bk.from_pymc(written)
    pieces = np.ravel(model.likelihood("centre").interval().pieces)
    assert pieces == pytest.approx([-12.3254, -6.7886, 6.7886, 12.3254], abs=1e-4)
    assert tuple(model.likelihood("share[2]").interval()) == pytest.approx((0.162373, 0.576677), abs=1e-6)


def test_what_has_no_likelihood_is_refused():
    with pm.Model() as unobserved:
        pm.Normal("a")
    with pm.Model() as discrete:
        pm.Binomial("y", pm.Poisson("n", 9), 0.5, observed=3)
    for given, message in ((unobserved, "observes nothing"), (discrete, "'n' is discrete"), ("y ~ x", r"pm\.Model")):
        with pytest.raises(bk.BayeskitError, match=message):
            bk.from_pymc(given)


def test_a_centred_effect_whose_sd_is_estimated_at_zero():
    with pm.Model() as written:
        effect = pm.Normal("effect", pm.Normal("mean", 0, 25), pm.HalfNormal("tau", 15), shape=8)
        pm.Normal("gain", effect, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])
    declared = runpy.run_path(str(FOLDER.parents[1] / "models/coaching_meta_analysis.py"))["model"].fit().intervals()
    found = bk.from_pymc(written, roles={"effect": "latent"}).fit().intervals().loc[declared.index]
    pd.testing.assert_frame_equal(found, declared, atol=1e-5)


def test_a_maximum_at_an_edge_and_one_at_a_kink():
    times = np.array([70, 11, 66, 5, 20, 4, 35, 40, 29.0])
    with pm.Model() as written:
        pm.Uniform("y", 0, pm.HalfFlat("end"), observed=pm.Data("times", times))
        pm.Laplace("z", pm.Normal("centre"), pm.HalfNormal("scale"), observed=times)
    model = bk.from_pymc(written)
    end, centre = model.likelihood("end").interval(), model.likelihood("centre")
    assert (tuple(end), end.status) == (pytest.approx((70, 70 * 8 ** (1 / 9))), ("boundary", "crossed"))
    assert centre.estimate == pytest.approx(29)
    assert centre(40) == pytest.approx((np.abs(times - 29).sum() / np.abs(times - 40).sum()) ** 9)
