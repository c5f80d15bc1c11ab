"""Simulation-based calibration of sample() (Talts et al., 2018), for a GLM and a mixed model.

Parameters are drawn from the priors and outcomes from those, by NumPy alone. If the posterior is right, each true value
is equally likely to have any rank among the draws. The log-likelihood is ranked too, which catches a sampler that
ignores the data (Modrák et al., 2023). Give a number on the command line for other than 300 data sets.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeskit as bk

# Every fifth of 4 × 250 draws is kept, so that they are all but independent.
DRAWS, THINNING = 250, 5
# Over the 20 or so tests made here, a smaller p-value has a chance of about 1 in 100.
LEAST_P = 5e-4


def logistic(rng):
    """40 rows, so that separation is common."""
    truth = dict(zip(["Intercept", "x", "z"], rng.normal(0, 2, 3), strict=True))
    data = pd.DataFrame({"x": rng.normal(1, 1, 40), "z": rng.random(40) < 0.2}).astype(float)

    def chances(values):
        return special.expit(values["Intercept"] + values["x"] * data.x.to_numpy() + values["z"] * data.z.to_numpy())

    data["y"] = rng.binomial(1, chances(truth))
    model = bk.formula("y ~ x + z", data, "bernoulli", priors=dict.fromkeys(truth, bk.Normal(0, 2)))
    return model, truth, lambda values: stats.bernoulli.logpmf(data.y, chances(values)).sum(axis=-1)


def poisson_in_groups(rng):
    """8 groups of 1 to 8 rows, with an SD that is often near zero."""
    truth = {"a": rng.normal(1, 0.7), "b": rng.normal(0, 0.5), "sd": abs(rng.normal(0, 0.7))}
    truth["u"] = rng.normal(0, truth["sd"], 8)
    data = pd.DataFrame({"g": np.repeat(np.arange(8), np.arange(1, 9)), "x": rng.normal(size=36)})

    def means(values):
        return np.exp(values["a"] + values["b"] * data.x.to_numpy() + values["u"][..., data.g])

    data["y"] = rng.poisson(means(truth))
    a, b = bk.real("a", prior=bk.Normal(1, 0.7)), bk.real("b", prior=bk.Normal(0, 0.5))
    effect = bk.latent("u", bk.Normal(0, bk.positive("sd", prior=bk.HalfNormal(0.7))), by="g")
    model = bk.Model(data, y=bk.Poisson(bk.exp(a + b * bk.col("x") + effect)).observe("y"))
    return model, truth, lambda values: stats.poisson.logpmf(data.y, means(values)).sum(axis=-1)


def ranks(simulate, rng):
    model, truth, loglik = simulate(rng)
    with warnings.catch_warnings(action="ignore", category=bk.SamplingWarning):
        tree = model.sample(draws=DRAWS, seed=rng, log_likelihood=False)
    draws = {
        name: tree["posterior"][name].to_numpy()[:, ::THINNING].reshape(4 * DRAWS // THINNING, -1) for name in truth
    }
    below = {name: draws[name][:, 0] < np.ravel(truth[name])[0] for name in truth}
    below["log-likelihood"] = loglik(draws) < loglik(truth)
    shares = {name: (each.sum() + rng.random()) / (len(each) + 1) for name, each in below.items()}
    return shares | {"diverged": bool(tree["sample_stats"]["diverging"].any())}


def main(count=300):
    rows, rng = {}, np.random.default_rng(1)
    for simulate in (logistic, poisson_in_groups):
        table = pd.DataFrame([ranks(simulate, rng) for _ in range(count)])
        print(f"{simulate.__name__}: {table.pop('diverged').sum()} of {count} runs had a divergence.", flush=True)
        for name, shares in table.items():
            rows[simulate.__name__, name] = {
                "p, ranks": stats.kstest(shares, "uniform").pvalue,
                "p, distance from the middle": stats.kstest(np.abs(2 * shares - 1), "uniform").pvalue,
                "90% coverage": np.mean(np.abs(shares - 0.5) < 0.45),
            }
    table = pd.DataFrame.from_dict(rows, orient="index")
    least = table.iloc[:, :2].min(axis=None)
    print(f"\n{table.round(3).to_string()}\n\nSmallest p-value: {least:.3g}; allowed: {LEAST_P}.")
    return int(least < LEAST_P)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
