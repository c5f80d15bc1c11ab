"""The job of `job_with_bayeskit.py`, assembled from statsmodels, SciPy and Bambi."""

import sys

import bambi
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import optimize, special

FORMULA = "low ~ age + lwt + race + smoke + ptl + ht + ui"
births = pd.read_csv(sys.argv[1])
fit = smf.logit(FORMULA, births).fit(disp=False)
names, design, estimate = fit.model.exog_names, fit.model.exog, fit.params.to_numpy()
smoke, root = names.index("smoke"), np.linalg.cholesky(fit.cov_params())
unexposed = design * (np.arange(len(names)) != smoke)

# About as wide as bayeskit's defaults, so that the posteriors can be compared.
priors = {"common": bambi.Prior("Normal", mu=0, sigma=5), "Intercept": bambi.Prior("Normal", mu=0, sigma=2.5)}
model = bambi.Model(FORMULA, births, family="bernoulli", priors=priors)
tree = model.fit(chains=4, random_seed=1, progressbar=False)
posterior = tree["posterior"].to_dataset().stack(each=["chain", "draw"])
draws = np.array(
    [posterior["race"].sel(race_dim=name[7:-1]) if name.startswith("race") else posterior[name] for name in names]
)


def log_odds_ratio(beta):
    return beta[smoke]


def risk_difference(beta):
    return np.mean(special.expit(unexposed @ beta + beta[smoke]) - special.expit(unexposed @ beta), axis=0)


def profile(value, target):
    level = {"type": "eq", "fun": lambda z: target(estimate + root @ z) - value}
    found = optimize.minimize(
        lambda z: -fit.model.loglike(estimate + root @ z), 0 * estimate, constraints=level, tol=1e-10
    )
    return -found.fun - fit.llf


limits = []
for (target, scale), axes in zip(
    [(log_odds_ratio, np.exp), (risk_difference, np.asarray)], plt.subplots(1, 2)[1], strict=True
):
    centre = target(estimate)
    error = np.linalg.norm(optimize.approx_fprime(estimate, target) @ root)
    ends = [
        optimize.brentq(lambda v, t=target: profile(v, t) + np.log(8), centre, centre + side * 3 * error)
        for side in (-1, 1)
    ]
    limits += [
        scale(ends),
        scale(np.quantile(target(draws), [0.025, 0.975])),
        scale(centre + error * np.array([-1.96, 1.96])),
    ]
    grid = centre + error * np.linspace(-3, 3, 30)
    axes.plot(scale(grid), np.exp([profile(value, target) for value in grid]))
    axes.twinx().hist(scale(target(draws)), 50, alpha=0.3)
plt.savefig("job.png")
print(np.array(limits).tolist())
