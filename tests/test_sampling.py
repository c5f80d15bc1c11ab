"""NUTS against closed forms and quadrature. A `SamplingWarning` fails any test that does not expect it."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import oracles
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayeskit as bk
from bayeskit.bayes import inputs, nuts


def assert_mean(tree, name, expected):
    draws = tree["posterior"].to_dataset()[[name]]
    assert np.all(np.abs(draws.mean(["chain", "draw"])[name] - expected) < 4.5 * az.mcse(draws)[name])


def grid_mean(grid, log_density):
    return special.softmax([log_density(value) for value in grid]) @ grid


def test_agrees_with_every_conjugate_form():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"arm": list("aab"), "y": [3, 9, 0]})
    design = np.column_stack([np.ones(20), rng.normal(2000, 3, 20)])
    p, beta = bk.probability("p", by="arm"), bk.real("beta", size=2, prior=bk.Normal([0, 1], [500, 2]))
    model = bk.Model(
        data,
        cured=bk.Binomial(12, p).observe("y"),
        events=bk.Poisson(2.5 * bk.positive("rate", prior=bk.Gamma(2, 1))).observe([4, 0, 7], weights=[2, 0, 1]),
        waits=bk.Exponential(bk.positive("hazard", prior=bk.Exponential(1))).observe([3.1, 0.2]),
        heights=bk.Normal(design @ beta, 2).observe(rng.normal(design[:, 1], 2)),
        odds=bk.odds(p),
    )
    tree, exact = model.sample(seed=1), model.conjugate()
    for name in ("p", "rate", "hazard"):
        assert_mean(tree, name, exact[name].mean())
    assert_mean(tree, "beta", exact["beta"].mean)
    assert tree["posterior"]["beta"].std(["chain", "draw"])[1] == pytest.approx(exact["beta[1]"].std(), rel=0.06)
    np.testing.assert_allclose(tree["posterior"]["odds"], tree["posterior"]["p"] / (1 - tree["posterior"]["p"]).values)
    rate = tree["posterior"]["rate"].to_numpy()[..., None]
    np.testing.assert_allclose(tree["log_likelihood"]["events"], stats.poisson.logpmf([4, 4, 7], 2.5 * rate))


def test_arviz_reads_the_tree_and_a_seed_repeats_it(births):
    priors = {"race[T.other]": bk.Laplace(0, 1), "smoke": bk.Uniform(0, 3), "Intercept": bk.StudentT(3, 0, 5)}
    model = bk.formula("low ~ I(lwt / 10) + race + smoke", births, family="bernoulli", priors=priors)
    tree = model.sample(seed=1)
    assert list(az.summary(tree).index) == [
        "Intercept",
        "I(lwt ∕ 10)",
        "race[T.other]",
        "race[T.white]",
        "smoke",
    ]
    assert az.loo(tree).elpd == pytest.approx(-model.fit().aic / 2, abs=1.5)
    assert tree["posterior"]["smoke"].min() > 0
    for plot in (az.plot_trace_dist, az.plot_forest, az.plot_energy):
        assert plot(tree).viz["figure"].item().axes
    plt.close("all")
    assert tree["posterior"].equals(model.sample(seed=1)["posterior"])


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_strata_sample_their_conditional_likelihood(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"s": np.repeat(np.arange(12), 3), "x": rng.normal(size=36), "n": 3})
    data["y"] = rng.binomial(3, special.expit(data.x + rng.normal(-1, 1, 12)[data.s]))
    data = data.sample(frac=1, random_state=1)
    trials = data.n.to_numpy() if family == "binomial" else None
    model = bk.formula("y ~ x + strata(s)", data, family, trials=None if trials is None else "n")
    tree = model.with_priors({"x": bk.Normal(0, 2)}).sample(seed=1)
    loglik = oracles.enumerated_conditional(data[["x"]].to_numpy(), data.y.to_numpy(), trials, data.s.to_numpy())
    assert list(tree["posterior"]) == ["x"]
    assert_mean(tree, "x", grid_mean(np.linspace(-3, 5, 400), lambda b: loglik(np.array([b])) - b**2 / 8))
    first = tree["posterior"]["x"][0, :1].to_numpy()
    assert tree["log_likelihood"]["y"].sizes["stratum"] == 12
    assert tree["log_likelihood"]["y"][0, 0].sum() == pytest.approx(loglik(first))


def test_normal_strata_are_not_misled_by_their_many_means():
    y = np.random.default_rng(2).normal(np.arange(40)[:, None], 2, (40, 2))
    model = bk.formula("y ~ strata(pair)", {"y": y.ravel(), "pair": np.repeat(np.arange(40), 2)})
    tree = model.with_priors({"sigma": bk.HalfNormal(5)}).sample(seed=1)
    grid = np.linspace(1, 5, 500)
    assert_mean(
        tree,
        "sigma",
        grid_mean(grid, lambda s: stats.norm.logpdf(np.diff(y), 0, s * 2**0.5).sum() - s**2 / 50),
    )


def test_chains_stuck_in_different_modes_are_reported():
    root = bk.real("root", prior=bk.Normal(0, 5))
    model = bk.Model(y=bk.Normal(root**2, 0.1).observe([9.1, 8.9, 9.0]))
    with pytest.warns(bk.SamplingWarning, match="R-hat"):
        result = model.compare(seed=1)
    assert "R-hat" in result.table.set_index("method").note["mcmc"]
    assert result.table.method.tolist() == ["profile", "profile", "mcmc", "wald"]


def test_divergences_and_short_runs_are_reported():
    wall = bk.real("p", prior=bk.Normal(0, 1))
    with pytest.warns(bk.SamplingWarning, match="effective sample size.*diverged"):
        bk.Model(y=bk.Binomial(20, wall).observe(0)).sample(draws=50, seed=1)


def test_bad_scales_and_separation_sample_cleanly():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(
        {"year": np.arange(1960.0, 2020), "big": rng.normal(2.5e11, 1e3, 60), "rare": np.arange(60) < 3}
    )
    data["y"] = rng.poisson(np.exp(3 + 0.02 * (data.year - 1990))) * ~data.rare
    model = bk.formula("y ~ year + big + rare", data, family="poisson")
    table = model.compare(["year", "big"], seed=1).table.set_index(["method", "target"])
    for end in ("lower", "upper"):
        width = table.upper["wald"] - table.lower["wald"]
        assert (abs(table[end]["mcmc"] - table[end]["wald"]) < 0.05 * width).all()


def test_a_link_whose_probability_rounds_to_one():
    model = bk.formula("reached ~ age", bk.example("menarche"), "binomial", link="cloglog", trials="total")
    draws = model.with_priors({"age": bk.Normal(0, 9)}).sample(seed=1)["posterior"]["age"]
    # With 3,918 girls the posterior is close to normal about the estimate.
    estimate, error = model.fit().estimates["age"], model.fit().se["age"]
    assert [draws.mean(), draws.std()] == pytest.approx([estimate, error], abs=0.1 * error)


def test_an_average_is_taken_within_each_draw(births):
    model = bk.formula("low ~ lwt + smoke", births, family="bernoulli")
    result = model.compare(model.average(smoke=1) - model.average(smoke=0), level=0.8, seed=1)
    draws = result.posterior["posterior"].to_dataset().stack(each=["chain", "draw"])
    unexposed = draws.Intercept.to_numpy() + np.outer(births.lwt, draws.lwt)
    differences = (special.expit(unexposed + draws.smoke.to_numpy()) - special.expit(unexposed)).mean(axis=0)
    row = result.table.set_index("method").loc["mcmc"]
    assert [row.estimate, row.lower, row.upper] == pytest.approx(np.quantile(differences, [0.5, 0.1, 0.9]))


def test_a_missing_prior_is_named_with_its_remedy():
    model = bk.Model(y=bk.Normal(bk.real("mu"), 1).observe([1.0, 2.0]))
    for ask in (model.sample, model.to_pymc, model.compare, model.conjugate):
        with pytest.raises(bk.ModelError, match=r"prior for 'mu'.*with_priors"):
            ask()


def agrees(tree, name, mean, sd):
    """The posterior mean lies within four Monte Carlo standard errors, and the SD within a tenth."""
    draws = tree["posterior"][name]
    error = az.mcse(tree, var_names=[name])[name].to_numpy()
    assert (np.abs(draws.mean(["chain", "draw"]).to_numpy() - mean) < 4 * error).all()
    assert draws.std(["chain", "draw"]).to_numpy() == pytest.approx(sd, rel=0.1)


def moments(grid, logs):
    chances = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    return grid @ chances, np.sqrt(grid**2 @ chances - (grid @ chances) ** 2)


def test_a_cox_posterior_uses_the_partial_likelihood():
    rng = np.random.default_rng(0)
    data = {
        "x": rng.normal(size=40),
        "time": np.ceil(5 * rng.exponential(size=40)),
        "died": rng.random(40) < 0.7,
        "g": np.arange(40) % 2,
    }
    for terms in ("x", "x + strata(g)"):
        model = bk.formula(f"time ~ {terms}", data, "cox", event="died", priors={"x": bk.Normal(1, 0.5)})
        grid = np.linspace(-1.5, 2, 200)
        agrees(model.sample(seed=1), "x", *moments(grid, model.likelihood("x").log(grid) - 2 * (grid - 1) ** 2))


def test_a_censored_gamma_posterior():
    y = np.array([1.0, 2.5, 0.7, 4, 4, 4, 1.9, 3.1])
    shape = bk.positive("shape", prior=bk.Gamma(3, 1))
    model, grid = bk.Model(y=bk.Gamma(shape, 1).observe(y, event=y < 4)), np.linspace(0.01, 12, 600)
    logs = (
        stats.gamma.logpdf(y[y < 4], grid[:, None]).sum(axis=1)
        + 3 * stats.gamma.logsf(4, grid)
        + stats.gamma.logpdf(grid, 3)
    )
    tree = model.sample(seed=1)
    agrees(tree, "shape", *moments(grid, logs))
    assert tree["log_likelihood"]["y"][0, 0, 3] == pytest.approx(stats.gamma.logsf(4, tree["posterior"]["shape"][0, 0]))


def test_an_edge_is_sampled_without_divergences():
    model = bk.Model(
        y=bk.Uniform(0, bk.positive("end", prior=bk.Exponential(0.01))).observe([70, 11, 66, 5, 20, 4, 35, 40, 29, 8])
    )
    grid = np.linspace(70, 500, 20000)
    agrees(model.sample(seed=1), "end", *moments(grid, -10 * np.log(grid) - grid / 100))


def test_integers_are_summed_out_and_drawn_back():
    counts, sizes = np.array([16, 18, 22, 25, 27]), np.arange(27, 121)
    n = bk.integer("n", 1, 120, prior=bk.Poisson(50))
    tree = bk.Model(y=bk.Binomial(n, bk.probability("p")).observe(counts)).sample(seed=1)
    logs = np.log(special.comb(sizes[:, None], counts)).sum(axis=1) + special.betaln(
        counts.sum() + 1, 5 * sizes - counts.sum() + 1
    )
    agrees(tree, "n", *moments(sizes, logs + stats.poisson.logpmf(sizes, 50)))


def test_vectors_with_a_structure():
    shares = bk.simplex("share", 3, prior=bk.Dirichlet([1, 2, 3]))
    exact = stats.dirichlet([5, 2, 12])
    agrees(
        bk.Model(y=bk.Multinomial(13, shares).observe([4, 0, 9])).sample(seed=1),
        "share",
        exact.mean(),
        np.sqrt(exact.var()),
    )

    y = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 15)
    rho, grid = bk.correlation("rho", 2, prior=bk.LKJCorr(eta=2)), np.linspace(-0.99, 0.99, 200)
    model = bk.Model(y=bk.MvNormal([0, 0], sigma=1, corr=rho).observe(y))
    logs = np.array([stats.multivariate_normal([0, 0], [[1, r], [r, 1]]).logpdf(y).sum() for r in grid]) + np.log1p(
        -(grid**2)
    )
    agrees(model.sample(seed=1), "rho", *moments(grid, logs))


def test_an_ordinal_posterior_is_near_its_likelihood():
    path = Path(__file__).parent / "reference/data/housing.csv"
    model = bk.formula("sat ~ infl + high_contact", path, "ordinal", weights="freq")
    table = model.compare(["high_contact", "cut"], level=0.9586, seed=1).table.set_index("method")
    columns = ["estimate", "lower", "upper"]
    assert table.loc["mcmc", columns].to_numpy() == pytest.approx(table.loc["profile", columns].to_numpy(), abs=0.03)


def test_an_lkj_prior_alone_has_beta_margins():
    rho = bk.correlation("rho", 3, prior=bk.LKJCorr(eta=2))
    model = bk.Model(y=bk.Normal(1e-9 * rho[0, 1], 1).observe(0))
    tree = model.sample(seed=1)
    agrees(tree, "rho", 0, np.sqrt(1 / 6))
    graph = model.to_pymc()
    assert pm.draw(graph["rho"], 2000, random_seed=1).std(axis=0) == pytest.approx(np.sqrt(1 / 6), rel=0.06)
    # The 3 × 3 correlation matrices fill a volume of π²/2.
    uniform = model.with_priors({"rho": bk.LKJCorr()}).to_pymc()
    assert pm.logp(uniform["rho"], [0.1, 0.5, -0.2]).eval() == pytest.approx(-np.log(np.pi**2 / 2))


def test_pymc_reads_a_categorical_models_tree():
    rng = np.random.default_rng(0)
    model = bk.formula("y ~ x", {"x": rng.normal(size=60), "y": rng.choice(list("abc"), 60)}, "categorical")
    tree = model.sample(seed=1)
    theirs = pm.compute_log_likelihood(tree, model=model.to_pymc(), extend_inferencedata=False, progressbar=False)
    assert theirs["y"].to_numpy() == pytest.approx(tree["log_likelihood"]["y"].to_numpy())


def test_one_compiled_function_serves_other_data_and_other_terms(births, monkeypatch):
    bk.formula("low ~ lwt + smoke", births, "bernoulli").sample(seed=1)
    monkeypatch.setattr(inputs, "_compile", None)
    model = bk.formula("smoke ~ age + race + ui", births[:150], "bernoulli")
    fit, draws = model.fit(), model.sample(seed=1)["posterior"]["age"]
    assert [draws.mean(), draws.std()] == pytest.approx([fit.estimates["age"], fit.se["age"]], abs=0.2 * fit.se["age"])


def test_draws_do_not_depend_on_threads(births, monkeypatch):
    model, runs = bk.formula("low ~ lwt + smoke", births, "bernoulli"), []
    for seconds in (0.0, np.inf):
        monkeypatch.setattr(nuts, "WORTH_THREADS", seconds)
        runs.append(model.sample(seed=3)["posterior"])
    assert runs[0].equals(runs[1])
    assert not runs[0].equals(model.sample(seed=4)["posterior"])


def test_a_prior_at_odds_with_the_data_gets_a_chain_at_each_mode():
    model = bk.Model(y=bk.Normal(bk.real("mu", prior=bk.StudentT(49, 0, 1e-2)), 1).observe(23.9))
    with pytest.warns(bk.SamplingWarning, match="R-hat"):
        assert np.ptp(model.sample(seed=1)["posterior"]["mu"].mean("draw").values) > 20


def test_a_prior_from_an_exact_posterior_is_sampled():
    rng, sigma = np.random.default_rng(0), bk.positive("sigma", prior="jeffreys")
    mean = bk.real("slope", prior="flat") * bk.col("x") + bk.real("level", by="g", prior="flat")
    data = pd.DataFrame({"x": rng.normal(9, 1, 16), "g": np.arange(16) % 2, "y": rng.normal(size=16)})
    model = bk.Model(data, y=bk.Normal(mean, sigma).observe("y"))
    exact, later = model.conjugate(), model.with_data(data[8:]).with_priors(model.with_data(data[:8]).conjugate())
    result = later.compare("slope", seed=1)
    for name in ("slope", "sigma"):
        agrees(result.posterior, name, exact[name].mean(), exact[name].std())
    row = result.table.set_index("method").loc["conjugate"]
    assert (row.lower, row.upper) == pytest.approx(exact["slope"].interval(0.95))


@pytest.mark.parametrize("sampler", ["pymc", "slice"])
def test_pymcs_own_samplers(sampler):
    model = bk.Model(y=bk.Binomial(20, bk.probability("p", prior=bk.Beta(2, 2))).observe(3))
    tree = model.sample(draws=1500, chains=2, seed=1, sampler=sampler)
    agrees(tree, "p", *np.array(stats.beta(5, 19).stats()) ** [1, 0.5])
    assert (tree.attrs["sampler"], tree["log_likelihood"]["y"].shape) == (sampler, (2, 1500, 1))
    with pytest.raises(bk.ModelError, match="Did you mean 'metropolis'"):
        model.sample(sampler="metropolois")


LONG_RUN = """
import bayeskit as bk
from bayeskit.bayes import nuts

def announced(*arguments, run=nuts.nutpie.sample, **options):
    started = run(*arguments, **options)
    print("started", flush=True)
    return started

nuts.nutpie.sample = announced
try:
    bk.formula("low ~ lwt", bk.example("birthwt"), "bernoulli").sample(draws=2_000_000)
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a POSIX signal.")
def test_ctrl_c_stops_a_run_and_returns_no_draws():
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{LONG_RUN}"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        assert run.stdout.readline() == "started\n"
        time.sleep(0.3)
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=30) == ("stopped\n", "")
