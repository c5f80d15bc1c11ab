"""Times plans, bootstraps, permutation tests and exact limits beside their peers, on one thread each.

It needs what `peers.py` needs, and R's boot. Simulated answers must agree to within their Monte Carlo error.
Name tasks on the command line to run only those.
"""

from peers import Run, fresh, in_r, report, timed  # isort: skip

import importlib.util
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeskit as bk

TRUTH = {"Intercept": -0.5, "b": 0.5, "c": -0.3}
QUESTION = {"null": 0, "alternative": 0.7, "seed": 1, "workers": 1}


def chances(table):
    """Under each hypothesis, those of misleading and of strong evidence."""
    return table[["misleading", "strong"]]


def tallied(ratios):
    """The same, from log ratios with a row for each hypothesis."""
    high, low = np.mean(ratios >= np.log(8), axis=1), np.mean(ratios <= -np.log(8), axis=1)
    return [[high[0], low[0]], [low[1], high[1]]]


def tallied_in_r(count, ratio):
    """`ratio` is an R expression in the target's true value, v."""
    ratios = f"sapply(values, function(v) replicate({count}, {ratio}))"
    return (
        f"r <- {ratios}; h <- colMeans(r >= log(8)); l <- colMeans(r <= -log(8)); rbind(c(h[1], l[1]), c(l[2], h[2]))"
    )


def statsmodels_loop(data, count):
    if importlib.util.find_spec("statsmodels") is None:
        return None
    from statsmodels.api import Logit

    others, a, rng = np.column_stack([np.ones(len(data)), data.b, data.c]), data.a.to_numpy(), np.random.default_rng(1)
    start = np.array(list(TRUTH.values()))

    def ratio(true):
        y = rng.binomial(1, special.expit(others @ start + true * a))
        null, alternative = (Logit(y, others, offset=each * a).fit(start, disp=0).llf for each in (0, 0.7))
        return alternative - null

    began = time.perf_counter()
    answer = tallied(np.array([[ratio(true) for _ in range(count)] for true in (0, 0.7)]))
    return Run(time.perf_counter() - began, np.array(answer))


def logistic_plan(rows, count):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=[*"abc"]).assign(y=np.arange(rows) % 2)
    data["a"] *= (100 / rows) ** 0.5
    question = QUESTION | {"truth": TRUTH, "replicates": count}

    def declared():
        logit = bk.real("Intercept") + sum(bk.real(name) * data[name].to_numpy() for name in "abc")
        return bk.Model(y=bk.Bernoulli(logit_p=logit).observe()).plan("a", **question)

    ours = {
        "formula": timed(
            lambda: chances(bk.formula("y ~ a + b + c", data, "bernoulli").plan("a", **question).probabilities())
        ),
        "Python": timed(lambda: chances(declared().probabilities())),
    }
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "design.csv"), index=False)
        flags = [f"--{name}={value}" for name, value in (QUESTION | {"replicates": count, "n": rows}).items()]
        flags += [f"--truth={name}={value}" for name, value in TRUTH.items()]
        command = ["-m", "bayeskit", "plan", path, "y ~ a + b + c", "--family=bernoulli", "--target=a", "--format=csv"]
        ours["command, with start-up"] = Run(fresh(sys.executable, *command, *flags)[0], ours["formula"].answer)
    setup = "X <- cbind(1, d$b, d$c); s <- c(-0.5, 0.5, -0.3); f <- binomial(); values <- c(0, 0.7); a <- d$a"
    ratio = (
        "{y <- rbinom(nrow(X), 1, plogis(X %*% s + v * a)); (glm.fit(X, y, start = s, family = f)$deviance - "
        "glm.fit(X, y, start = s, offset = 0.7 * a, family = f)$deviance) / 2}"
    )
    tolerance = 4 / np.sqrt(count)
    return ours, {
        "R glm.fit loop": (in_r(data, f"{setup}; {tallied_in_r(count, ratio)}"), tolerance),
        "statsmodels loop": (statsmodels_loop(data, count), tolerance),
    }


def logistic():
    """A plan: 10,000 logistic regressions of 100 rows and three covariates under each hypothesis"""
    return logistic_plan(100, 10_000)


def logistic_large():
    """The same: 500 of 5,000 rows"""
    return logistic_plan(5000, 500)


def cox():
    """A plan: 2,000 Cox trials of 200 patients under each hypothesis"""
    data = pd.DataFrame({"t": [1, 2], "seen": 1, "arm": [0, 1]})
    question = QUESTION | {"alternative": -0.5, "baseline": bk.Weibull(1.5, 15), "censoring": 24, "replicates": 2000}
    plan = timed(
        lambda: chances(bk.formula("t ~ arm", data, "cox", event="seen").plan("arm", **question).probabilities(200))
    )
    ratio = (
        "{t <- 15 * (rexp(200) / exp(v * X[, 1]))^(1 / 1.5); y <- Surv(pmin(t, 24), t <= 24); diff(sapply(values, "
        "function(b) coxph.fit(X, y, NULL, NULL, b, still, NULL, 'efron', NULL, resid = FALSE)$loglik[1]))}"
    )
    setup = "X <- cbind(rep(c(0, 1), 100)); values <- c(0, -0.5); still <- coxph.control(iter.max = 0)"
    return {"formula": plan}, {"R coxph.fit loop": (in_r(data, f"{setup}; {tallied_in_r(2000, ratio)}"), 0.09)}


def bootstrap():
    """The BCa interval of a logistic coefficient, 189 x 4, from 1,999 resamples"""
    data = bk.example("birthwt")

    def ours():
        return [list(bk.formula("low ~ age + lwt + smoke", data, "bernoulli").bootstrap("smoke", seed=1).interval())]

    call = (
        "X <- model.matrix(~ age + lwt + smoke, d); f <- binomial(); rbind(boot::boot.ci(boot::boot(d$low, "
        "function(y, i) glm.fit(X[i, ], y[i], family = f)$coefficients[4], 1999), type = 'bca')$bca[4:5])"
    )
    return {"formula": timed(ours)}, {"R boot with glm.fit": (in_r(data, call), 0.1)}


def two_samples():
    """A difference of means in 189 rows: its BCa interval, and the one-sided p-value of 9,999 permutations"""
    data = bk.example("birthwt")
    samples = [data.lwt[data.smoke == each].to_numpy(dtype=float) for each in (0, 1)]

    def ours():
        model = bk.formula("lwt ~ smoke", data)
        p = model.test("smoke", 0, "permutation", "less", replicates=9999, seed=1).p_value
        return [list(model.bootstrap("smoke", replicates=9999, seed=1).interval()), [p, p + 1]]

    def scipy():
        def difference(x, y, axis):
            return y.mean(axis) - x.mean(axis)

        p = stats.permutation_test(samples, difference, alternative="less", rng=1).pvalue
        return [list(stats.bootstrap(samples, difference, rng=1).confidence_interval), [p, p + 1]]

    return {"formula": timed(ours)}, {"SciPy": (timed(scipy), 0.05)}


def exact_odds_ratio():
    """The exact limits of an odds ratio, 2,000 an arm"""
    data = pd.DataFrame({"y": [600, 700], "n": 2000, "arm": [0, 1]})
    ours = timed(lambda: [list(bk.formula("y ~ arm", data, "binomial", trials="n").confidence("exp(arm)").interval())])
    table = [[700, 1300], [600, 1400]]
    return {"formula": ours}, {
        "R fisher.test": (in_r(data, "rbind(fisher.test(rbind(c(700, 1300), c(600, 1400)))$conf.int)"), 1e-3),
        "SciPy": (timed(lambda: [list(stats.contingency.odds_ratio(table).confidence_interval())]), 1e-6),
    }


if __name__ == "__main__":
    tasks = [logistic, logistic_large, cox, bootstrap, two_samples, exact_odds_ratio]
    agreed = [report(task) for task in tasks if task.__name__ in sys.argv[1:] or not sys.argv[1:]]
    sys.exit(int(not all(agreed)))
