"""MCMC against every conjugate closed form: errors in Monte Carlo standard errors, and ESS per second."""

import sys
import time

import arviz as az
import numpy as np
import pandas as pd

import bayeskit as bk

# Over the 110 or so comparisons made here, a larger error has a chance of about 1 in 150.
LARGEST_ERROR = 4.0
QUANTILES = (0.025, 0.5, 0.975)


def models():
    rng = np.random.default_rng(1)
    exposure = rng.uniform(0.5, 3, 40)
    design = np.column_stack([np.ones(200), rng.normal(50, 10, 200), rng.random(200) < 0.3])
    rate = bk.positive("rate", prior=bk.Gamma(2, 1))
    beta = bk.real("beta", size=3, prior=bk.Normal(0, [20, 1, 5]))
    shares = bk.simplex("share", 3, prior=bk.Dirichlet([1, 2, 3]))
    variance, sigma = (
        bk.positive("variance", prior=bk.InverseGamma(3, 8)),
        bk.positive("sigma", prior=bk.ScaledInverseChi(4, 3)),
    )
    mean = bk.real("mu", prior=bk.Normal(0, (variance / 2) ** 0.5))
    scaled = bk.real("beta", size=3, prior=bk.Normal(0, np.array([5, 0.3, 1]) * sigma))
    means, cov = bk.real("mu", size=2, prior=bk.MvNormal([0, 0], cov=[[4, -1], [-1, 3]])), [[2, 0.9], [0.9, 1]]
    observations = {
        "beta-binomial": bk.Binomial(20, bk.probability("p", prior=bk.Beta(2, 2))).observe(3),
        "gamma-Poisson": bk.Poisson(rate * exposure).observe(rng.poisson(0.4 * exposure)),
        "gamma-exponential": bk.Exponential(rate).observe(rng.exponential(30, 10)),
        "normal-normal": bk.Normal(bk.real("mu", prior=bk.Normal(0, 3)), 2).observe(rng.normal(1, 2, 25)),
        "normal linear": bk.Normal(design @ beta, 4).observe(rng.normal(design @ [10, 0.3, -2], 4)),
        "beta-negative binomial": bk.NegativeBinomial(n=7, p=bk.probability("p", prior=bk.Beta(2, 3))).observe(13),
        "Dirichlet-multinomial": bk.Multinomial(13, shares).observe([4, 0, 9]),
        "normal, unknown variance": bk.Normal(mean, variance**0.5).observe(rng.normal(1, 2, 12)),
        "linear, unknown variance": bk.Normal(design @ scaled, sigma).observe(rng.normal(design @ [10, 0.3, -2], 4)),
        "multivariate normal mean": bk.MvNormal(means, cov=cov).observe(rng.multivariate_normal([1, 2], cov, 7)),
        "Jeffreys, Poisson": bk.Poisson(bk.positive("rate", prior="jeffreys")).observe([4, 0, 7]),
    }
    return {form: bk.Model(y=observation) for form, observation in observations.items()}


def errors(draws, exact):
    """The error of each summary of one scalar's draws, in its Monte Carlo standard errors."""
    found = {
        "mean": (draws.mean() - exact.mean()) / az.mcse(draws, method="mean"),
        "sd": (draws.std() - exact.std()) / az.mcse(draws, method="sd"),
    }
    for share in QUANTILES:
        found[f"q{share}"] = (draws.quantile(share) - exact.ppf(share)) / az.mcse(draws, method="quantile", prob=share)
    return {name: float(error) for name, error in found.items()}


def main():
    rows = {}
    for form, model in models().items():
        model.sample(seed=0)  # Fills the compilers' disk caches.
        start = time.perf_counter()
        posterior = model.sample(seed=1)["posterior"]
        seconds, exact = time.perf_counter() - start, model.conjugate()
        scalars = {name: posterior[name] for name in exact if posterior[name].ndim == 2}
        for name in exact.keys() - scalars.keys():
            scalars |= {f"{name}[{j}]": posterior[name][..., j] for j in range(posterior[name].shape[2])}
        for name, scalar in scalars.items():
            rows[form, name] = errors(scalar, exact[name]) | {"ESS/s": round(float(az.ess(scalar)) / seconds)}
    table = pd.DataFrame.from_dict(rows, orient="index")
    print("Errors in Monte Carlo standard errors; bulk ESS per second of the whole sample() call.\n")
    print(table.round(2).to_string())
    worst = table.drop(columns="ESS/s").abs().max(axis=None)
    print(f"\nLargest error: {worst:.2f}; allowed: {LARGEST_ERROR}.")
    return int(worst > LARGEST_ERROR)


if __name__ == "__main__":
    sys.exit(main())
