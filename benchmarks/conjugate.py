"""MCMC against every conjugate closed form: errors in Monte Carlo standard errors, and ESS per second."""

import sys
import time

import arviz as az
import numpy as np
import pandas as pd

import bayeskit as bk

# Over the 35 or so comparisons made here, a larger error has a chance of about 1 in 400.
LARGEST_ERROR = 4.0
QUANTILES = (0.025, 0.5, 0.975)


def models():
    rng = np.random.default_rng(1)
    exposure = rng.uniform(0.5, 3, 40)
    design = np.column_stack([np.ones(200), rng.normal(50, 10, 200), rng.random(200) < 0.3])
    rate = bk.positive("rate", prior=bk.Gamma(2, 1))
    beta = bk.real("beta", size=3, prior=bk.Normal(0, [20, 1, 5]))
    observations = {
        "beta-binomial": bk.Binomial(20, bk.probability("p", prior=bk.Beta(2, 2))).observe(3),
        "gamma-Poisson": bk.Poisson(rate * exposure).observe(rng.poisson(0.4 * exposure)),
        "gamma-exponential": bk.Exponential(rate).observe(rng.exponential(30, 10)),
        "normal-normal": bk.Normal(bk.real("mu", prior=bk.Normal(0, 3)), 2).observe(rng.normal(1, 2, 25)),
        "normal linear": bk.Normal(design @ beta, 4).observe(rng.normal(design @ [10, 0.3, -2], 4)),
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
        (parameter,) = exact
        draws = posterior[parameter]
        scalars = (
            {parameter: draws}
            if draws.ndim == 2
            else {f"{parameter}[{j}]": draws[..., j] for j in range(draws.shape[2])}
        )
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
