"""Times empirical likelihood, GMM, GEE and surveys beside their peers, on one thread each.

It needs the `peers` dependency group, and `Rscript` with geepack and survey. Name tasks on the command line to run
only those.
"""

from peers import LEVEL, Run, fresh, in_r, report, timed  # isort: skip

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special
from statsmodels.sandbox.regression.gmm import LinearIVGMM

import bayeskit as bk


def skewed(rows):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return data.assign(y=data.a - data.b / 2 + rng.gamma(2, size=rows))


def command(data, answer, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        return Run(fresh(sys.executable, "-m", "bayeskit", "fit", path, *arguments)[0], answer)


def empirical(model, target):
    return [list(model.likelihood(target, kind="empirical").interval())]


def mean_task(rows):
    y = skewed(rows).y.to_numpy()
    ours = {
        "bk.empirical": timed(lambda: [list(bk.empirical(y).likelihood("mean").interval())]),
        "formula": timed(lambda: empirical(bk.formula("y ~ 1", {"y": y}), "Intercept")),
        "equations": timed(lambda: empirical(bk.equations(mean=y - bk.real("mu")), "mu")),
    }
    peer = timed(lambda: [sm.emplike.DescStat(y).ci_mean(1 - LEVEL)])
    return ours, {"statsmodels ci_mean": (peer, 1e-6)}


def mean():
    """Empirical likelihood: the 1/8 interval of a mean, 100 rows"""
    return mean_task(100)


def mean_large():
    """The same: 100,000 rows"""
    return mean_task(100_000)


def variance():
    """The same of a variance, 100 rows"""
    y = skewed(100).y.to_numpy()

    def written():
        centred = y - bk.real("mu")
        return empirical(bk.equations(mean=centred, spread=centred**2 - bk.positive("v")), "v")

    ours = {"formula": timed(lambda: empirical(bk.formula("y ~ 1", {"y": y}), "sigma**2")), "equations": timed(written)}
    return ours, {"statsmodels ci_var": (timed(lambda: [sm.emplike.DescStat(y).ci_var(sig=1 - LEVEL)]), 1e-5)}


def slope_task(rows):
    data = skewed(rows)
    design, y = sm.add_constant(data[["a", "b"]].to_numpy()), data.y.to_numpy()

    def written():
        return empirical(bk.equations(row=y - design @ bk.real("beta", size=3), instruments=design), "beta[1]")

    def peer():
        fit = sm.OLS(y, design).fit()
        lower, upper = fit.params[1] + np.array([-3, 3]) * fit.HC0_se[1]
        return [fit.conf_int_el(1, 1 - LEVEL, upper, lower)]

    ours = {"formula": timed(lambda: empirical(bk.formula("y ~ a + b", data), "a")), "equations": timed(written)}
    ours["command, all three, with start-up"] = command(data, ours["formula"].answer, "y ~ a + b", "--kind=empirical")
    return ours, {"statsmodels conf_int_el": (timed(peer), 1e-3)}


def slope():
    """The same of one of three regression coefficients, 50 rows"""
    return slope_task(50)


def slope_large():
    """The same: 20,000 rows"""
    return slope_task(20_000)


def gmm_task(rows):
    rng = np.random.default_rng(rows)
    z, shared = sm.add_constant(rng.normal(size=(rows, 6))), rng.normal(size=rows)
    x = np.column_stack([z[:, :3], z[:, 3:].sum(axis=1) + shared])
    y = x.sum(axis=1) + shared + rng.normal(size=rows)

    def ours():
        fit = bk.equations(row=y - x @ bk.real("beta", size=4), instruments=z).fit()
        return np.column_stack([fit.estimates, fit.estimates + fit.se])

    def peer():
        fit = LinearIVGMM(y, x, z).fit(maxiter=2, wargs={"centered": False})
        return np.column_stack([fit.params, fit.params + fit.bse])

    return {"equations": timed(ours)}, {"statsmodels LinearIVGMM": (timed(peer), 1e-5)}


def gmm():
    """Two-step GMM with standard errors, 4 coefficients and 7 instruments, 500 rows"""
    return gmm_task(500)


def gmm_large():
    """The same: 200,000 rows"""
    return gmm_task(200_000)


def gee_task(data, columns, correlation):
    """Estimates and their sandwich errors. statsmodels estimates the correlation in its own way."""
    formula, options = f"y ~ {' + '.join(columns)}", {"cluster": "id", "correlation": correlation}

    def answer(model):
        fit = model.fit()
        return np.column_stack([fit.estimates, fit.estimates + fit.se])

    def declared():
        logit = sum((bk.real(name) * bk.col(name) for name in columns), bk.real("Intercept"))
        return answer(bk.Model(data, y=bk.Bernoulli(logit_p=logit).observe("y", **options)))

    def statsmodels():
        working = (
            sm.cov_struct.Exchangeable() if correlation == "exchangeable" else sm.cov_struct.Autoregressive(grid=True)
        )
        fit = sm.GEE.from_formula(formula, "id", data, family=sm.families.Binomial(), cov_struct=working).fit()
        return np.column_stack([fit.params, fit.params + fit.bse])

    ours = {
        "formula": timed(lambda: answer(bk.formula(formula, data, "bernoulli", **options))),
        "Python": timed(declared),
    }
    flags = ["--family=bernoulli", *(f"--{name}={value}" for name, value in options.items())]
    ours["command, with intervals and start-up"] = command(data, ours["formula"].answer, formula, *flags)
    call = f"library(geepack); f <- geese({formula}, id = id, data = d, family = binomial, corstr = '{correlation}'); "
    call += "cbind(f$beta, f$beta + sqrt(diag(f$vbeta)))"
    return ours, {"geepack": (in_r(data, call), 1e-2), "statsmodels GEE": (timed(statsmodels), 0.5)}


def visits(subjects, each):
    rng = np.random.default_rng(subjects)
    data = pd.DataFrame(rng.normal(size=(subjects * each, 4)), columns=[*"abce"])
    data["id"] = np.arange(len(data)) // each
    return data.assign(y=rng.binomial(1, special.expit(data.a / 2 - data.b / 3 + rng.normal(size=subjects)[data.id])))


def gee_tiny():
    """Logistic GEE with standard errors, exchangeable, 40 subjects x 4 visits, 3 coefficients"""
    return gee_task(visits(40, 4), [*"ab"], "exchangeable")


def gee():
    """The same: the Ohio wheeze data, 537 x 4"""
    return gee_task(bk.example("ohio").rename(columns={"resp": "y"}), ["age", "smoke"], "exchangeable")


def gee_ar1():
    """The same with AR(1)"""
    return gee_task(bk.example("ohio").rename(columns={"resp": "y"}), ["age", "smoke"], "ar1")


def gee_large():
    """Exchangeable, 20,000 x 10, 5 coefficients"""
    return gee_task(visits(20_000, 10), [*"abce"], "exchangeable")


def gee_ar1_large():
    """The same with AR(1)"""
    return gee_task(visits(20_000, 10), [*"abce"], "ar1")


def quasi():
    """Quasi-Poisson, 146 x 5: all 1/8 limits"""
    data, formula = bk.example("quine"), "days ~ aboriginal + age"
    ours = timed(lambda: bk.formula(formula, data, "quasipoisson").fit().intervals()[["lower", "upper"]])
    return {"formula": ours}, {
        "R confint(glm)": (in_r(data, f"confint(glm({formula}, quasipoisson, d), level = L)"), 1e-3)
    }


def survey_task(rows):
    data = skewed(rows).assign(s=np.arange(rows) % 5, c=np.arange(rows) % (rows // 10), n=rows)

    def ours():
        total = bk.survey(data, "y", strata="s", cluster="c", size="n").total()
        return [[total.estimate, total.estimate + total.se]]

    call = "t <- survey::svytotal(~y, survey::svydesign(~c, strata = ~s, fpc = ~n, data = d)); "
    return {"Python": timed(ours)}, {"R survey": (in_r(data, call + "cbind(t[1], t[1] + survey::SE(t))"), 1e-6)}


def survey():
    """A total from a stratified cluster sample, 200 rows"""
    return survey_task(200)


def survey_large():
    """The same: 100,000 rows"""
    return survey_task(100_000)


def prediction():
    """The 1/8 interval of a total of 6,194 from 183 in 15 clusters, by a normal mixed model"""
    schools = bk.example("schools")
    sample, rest = (schools[schools.clustered == each] for each in (1, 0))
    model = lambda: bk.formula("api00 ~ api99 + (1 | district)", sample)  # noqa: E731
    return {"formula": timed(lambda: [list(model().population(rest).likelihood().interval())])}, {}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tasks = [mean, mean_large, variance, slope, slope_large, gmm, gmm_large, gee_tiny, gee, gee_ar1, gee_large]
    tasks += [gee_ar1_large, quasi, survey, survey_large, prediction]
    agreed = [report(task) for task in tasks if task.__name__ in sys.argv[1:] or not sys.argv[1:]]
    sys.exit(int(not all(agreed)))
