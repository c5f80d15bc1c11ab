"""Times bayeskit beside its peers in one run, on one thread each, and checks that the answers agree.

Needs `Rscript` with MASS, survival, ordinal, lme4 and glmmTMB, and the `peers` dependency group. A peer that is
absent is reported as skipped. Name tasks on the command line to run only those.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1", RAYON_NUM_THREADS="1")

import importlib.util
import io
import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeskit as bk

HERE = Path(__file__).parent
# The confidence level whose profile interval is the 1/8 likelihood interval.
LEVEL = stats.chi2.cdf(2 * np.log(8), 1)
MATCHED = "y ~ a + b + c + strata(s)"
BIRTHS = "low ~ age + lwt + race + smoke + ptl + ht + ui"


@dataclass
class Run:
    """`answer` is a matrix whose rows are in the order of the coefficients."""

    seconds: float
    answer: np.ndarray


def timed(function, budget=1.0):
    """The median of warm runs."""
    answer, times = function(), []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return Run(float(np.median(times)), np.asarray(answer, dtype=float))


def in_r(data, call):
    """Times an R expression in the frame `d` and the level `L`, without start-up or reading the file."""
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        command = ["Rscript", HERE / "peer.R", Path(folder, "data.csv"), call, repr(float(LEVEL))]
        seconds, *rows = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return Run(float(seconds), np.array([row.split() for row in rows], dtype=float))


def firthmodels(design, y, penalty_weight=0):
    if importlib.util.find_spec("firthmodels") is None:
        return None
    from firthmodels import FirthLogisticRegression

    def limits():
        return np.roll(
            FirthLogisticRegression(penalty_weight=penalty_weight).fit(design, y).conf_int(1 - LEVEL, method="pl"),
            1,
            axis=0,
        )

    return timed(limits)


def our_limits(model, kind=None):
    return model.fit(kind).intervals()[["lower", "upper"]]


def logistic_task(data, formula, design):
    """All 1/8 limits of a logistic regression. R's own are interpolated, hence its looser tolerance."""
    y = data[formula.split()[0]].to_numpy()
    matrix = np.column_stack([np.ones(len(y)), design])

    def declared():
        beta = bk.real("beta", size=matrix.shape[1])
        return our_limits(bk.Model(y=bk.Bernoulli(logit_p=matrix @ beta).observe(y)))

    ours = {
        "formula": timed(lambda: our_limits(bk.formula(formula, data, "bernoulli"))),
        "Python": timed(declared),
    }
    peers = {
        "R confint(glm)": (in_r(data, f"confint(glm({formula}, binomial, d), level = L)"), 1e-3),
        "firthmodels": (firthmodels(design, y), 1e-3),
    }
    return ours, peers


def simulated_logistic(rows, columns=20):
    rng = np.random.default_rng(rows)
    design = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    data = pd.DataFrame(design, columns=[f"x{index}" for index in range(columns)])
    data["y"] = rng.binomial(1, special.expit(design @ rng.normal(0, 0.25, columns) - 0.7))
    return data, "y ~ " + " + ".join(data.columns[:-1]), design


def logistic_small():
    """Logistic, 189 x 9: declare, fit, all limits"""
    data = bk.example("birthwt")
    race = pd.get_dummies(data.race, drop_first=True)
    design = pd.concat([data[["age", "lwt"]], race, data[["smoke", "ptl", "ht", "ui"]]], axis=1).to_numpy(float)
    return logistic_task(data, BIRTHS, design)


def logistic_large():
    """Logistic, 50,000 x 20: declare, fit, all limits"""
    return logistic_task(*simulated_logistic(50_000))


def matched_data(cases, size, strata):
    rng = np.random.default_rng(strata)
    data = pd.DataFrame(rng.normal(size=(size * strata, 3)), columns=["a", "b", "c"])
    risk = (data @ [0.5, -0.3, 0.1] + rng.gumbel(size=len(data))).to_numpy().reshape(strata, size)
    return data.assign(y=(risk >= np.sort(risk)[:, [-cases]]).ravel() * 1, s=np.arange(len(data)) // size)


def matched_sets(cases, size, strata):
    data, formula = matched_data(cases, size, strata), MATCHED

    def estimates():
        fit = bk.formula(formula, data, "bernoulli").fit()
        return np.column_stack([fit.estimates, fit.se])

    peer = in_r(data, f"summary(clogit({formula}, d))$coefficients[, c(1, 3)]")
    return {"formula": timed(estimates)}, {"R clogit": (peer, 1e-6)}


def conditional():
    """Conditional logistic, 10,000 strata of 5 with 1 case: declare, fit"""
    return matched_sets(1, 5, 10_000)


def conditional_two_cases():
    """Conditional logistic, 10,000 strata of 5 with 2 cases: declare, fit"""
    return matched_sets(2, 5, 10_000)


def poisson():
    """Poisson with an offset, 34 x 9: declare, fit, all limits"""
    data = bk.example("ships")
    ours = timed(
        lambda: our_limits(bk.formula("incidents ~ type + C(year) + period75", data, "poisson", offset="log_service"))
    )
    call = "confint(glm(incidents ~ type + factor(year) + period75 + offset(log_service), poisson, d), level = L)"
    return {"formula": ours}, {"R confint(glm)": (in_r(data, call), 1e-3)}


def nonlinear():
    """Michaelis–Menten, 12 rows: declare, fit, all limits (R is given starting values)"""
    data = bk.example("puromycin")

    def limits():
        mean = bk.positive("top") * bk.col("conc") / (bk.positive("half") + bk.col("conc"))
        return our_limits(bk.Model(data, rate=bk.Normal(mean, bk.positive("sigma")).observe("rate")))[:2]

    # R profiles on the t scale, so it is given the level whose t cut-off is the 1/8 one.
    level = 2 * stats.t.cdf(np.sqrt(10 * (8 ** (2 / 12) - 1)), 10) - 1
    call = f"confint(nls(rate ~ top * conc / (half + conc), d, list(top = 200, half = 0.1)), level = {level})"
    return {"Python": timed(limits)}, {"R confint(nls)": (in_r(data, call), 1e-3)}


def reference(name):
    return pd.read_csv(HERE.parent / "tests/reference/data" / f"{name}.csv")


def against_refits(data, formula, family, fit, **options):
    """R has no exact profile for these models, so it refits with an offset inside a root finder (see peer.R)."""

    def ours():
        table = our_limits(bk.formula(formula, data, family, **options))
        return table[~table.index.str.match(r"Intercept|alpha|shape|cut\[")]

    terms = formula.split("~")[1].split("+ strata")[0]
    return {"formula": timed(ours)}, {"R, refits": (in_r(data, f"refit_limits(~ {terms}, function(X, o) {fit})"), 1e-5)}


def simulated_outcomes(rows, columns):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(rng.normal(size=(rows, columns)), columns=[f"x{index}" for index in range(columns)])
    eta, terms = data @ rng.normal(0, 0.25, columns), " + ".join(data.columns)
    times, ends = np.exp(eta) * rng.weibull(1.3, rows), rng.exponential(2, rows)
    data = data.assign(
        count=rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, rows)),
        grade=np.searchsorted([-1, 0, 1.5], rng.logistic(eta)),
        time=np.ceil(365 * np.minimum(times, ends)),
        died=1 * (times < ends),
    )
    return data, terms


NEGATIVE_BINOMIAL = "glm.nb(d${} ~ X + offset(o), control = glm.control(1e-10, 50))"
WEIBULL, COX = "survreg(Surv(d$time, d$died) ~ X + offset(o))", "coxph(Surv(d$time, d${}) ~ X + offset(o))"


def negative_binomial():
    """Negative binomial, 146 x 7: declare, fit, all limits"""
    return against_refits(
        reference("quine"),
        "days ~ aboriginal + male + age + slow",
        "negative_binomial",
        NEGATIVE_BINOMIAL.format("days"),
    )


def negative_binomial_large():
    """Negative binomial, 10,000 x 6: declare, fit, all limits"""
    data, terms = simulated_outcomes(10_000, 6)
    return against_refits(data, f"count ~ {terms}", "negative_binomial", NEGATIVE_BINOMIAL.format("count"))


def weibull():
    """Weibull, 227 x 4: declare, fit, all limits"""
    return against_refits(reference("lung"), "time ~ age + female + ecog", "weibull", WEIBULL, event="died")


def weibull_large():
    """Weibull, 10,000 x 6: declare, fit, all limits"""
    data, terms = simulated_outcomes(10_000, 6)
    return against_refits(data, f"time ~ {terms}", "weibull", WEIBULL, event="died")


def cox():
    """Cox, 137 x 5: declare, fit, all limits"""
    return against_refits(
        reference("veteran"), "time ~ test + karno + celltype", "cox", COX.format("status"), event="status"
    )


def cox_large():
    """Cox, 10,000 x 6: declare, fit, all limits"""
    data, terms = simulated_outcomes(10_000, 6)
    return against_refits(data, f"time ~ {terms}", "cox", COX.format("died"), event="died")


def ordinal_task(data, outcome, terms, weights=None):
    def ours():
        table = our_limits(bk.formula(f"{outcome} ~ {terms}", data, "ordinal", weights=weights))
        return table[~table.index.str.startswith("cut[")]

    arguments = f"factor({outcome}) ~ {terms}, data = d" + f", weights = {weights}" * bool(weights)
    return {"formula": timed(ours)}, {
        "R confint(polr)": (in_r(data, f"confint(polr({arguments}, Hess = TRUE), level = L)"), 1e-3),
        "R confint(clm)": (in_r(data, f"confint(ordinal::clm({arguments}), level = L)"), 1e-3),
    }


def ordinal():
    """Ordinal, 72 weighted rows x 6: declare, fit, all limits"""
    return ordinal_task(reference("housing"), "sat", "infl + type + high_contact", "freq")


def ordinal_large():
    """Ordinal, 10,000 x 6: declare, fit, all limits"""
    data, terms = simulated_outcomes(10_000, 6)
    return ordinal_task(data, "grade", terms)


def matched_limits():
    """Conditional logistic, 83 strata x 2: declare, fit, all limits"""
    fit = "clogit(d$case ~ X + offset(o) + strata(d$stratum))"
    return against_refits(bk.example("infert"), "case ~ spontaneous + induced + strata(stratum)", "bernoulli", fit)


def matched_limits_large():
    """Conditional logistic, 2,000 strata of 5 with 2 cases x 3: declare, fit, all limits"""
    fit = "clogit(d$y ~ X + offset(o) + strata(d$s))"
    return against_refits(matched_data(2, 5, 2000), MATCHED, "bernoulli", fit)


def firth():
    """Firth's logistic regression, 1,000 x 50: declare, fit, all limits"""
    data, formula, design = simulated_logistic(1000, 50)
    matrix, y = np.column_stack([np.ones(len(data)), design]), data.y.to_numpy()

    def declared():
        return our_limits(bk.Model(y=bk.Bernoulli(logit_p=matrix @ bk.real("beta", size=51)).observe(y)), "penalized")

    ours = {
        "formula": timed(lambda: our_limits(bk.formula(formula, data, "bernoulli"), "penalized")),
        "Python": timed(declared),
    }
    return ours, {"firthmodels": (firthmodels(design, y, penalty_weight=0.5), 1e-3)}


def python_peer(module, call):
    return None if importlib.util.find_spec(module) is None else timed(partial(call, importlib.import_module(module)))


def sleep_study():
    """Random intercepts and slopes, sleepstudy: declare, fit, all 6 limits"""
    data, formula = bk.example("sleepstudy"), "Reaction ~ Days + (1 + Days | Subject)"

    def declared():
        law = bk.MvNormal(
            [bk.real("a"), bk.real("b")], sigma=[bk.positive("sd_a"), bk.positive("sd_b")], corr=bk.bounded("r", -1, 1)
        )
        level, slope = bk.latent("u", law, by="Subject")
        return our_limits(
            bk.Model(data, y=bk.Normal(level + slope * bk.col("Days"), bk.positive("sigma")).observe("Reaction"))
        )

    call = f"confint(lme4::lmer({formula}, d, REML = FALSE), level = L)[c(5, 6, 1, 3, 2, 4), ]"
    ours = {"formula": timed(lambda: our_limits(bk.formula(formula, data))), "Python": timed(declared)}
    return ours, {"lme4": (in_r(data, call), 1e-3)}


def herds():
    """Binomial with random intercepts, cbpp: declare, fit, all 5 limits"""
    data, model = (
        bk.example("cbpp"),
        "cbind(incidence, size - incidence) ~ period + (1 | herd), data = d, family = binomial",
    )
    ours = {
        label: timed(
            lambda nodes=nodes: our_limits(
                bk.formula("incidence ~ period + (1 | herd)", data, "binomial", trials="size", quadrature=nodes)
            )
        )
        for label, nodes in (("quadrature", None), ("Laplace", 1))
    }
    roots = f"confint(glmmTMB::glmmTMB({model}), method = 'uniroot', level = L)"
    # Quadrature and Laplace's approximation differ by about 1% of an interval here.
    return ours, {
        "glmmTMB, Laplace": (in_r(data, f"{{x <- {roots}[, 1:2]; rbind(x[1:4, ], exp(x[5, ]))}}"), 0.03),
        "lme4, 25 nodes": (in_r(data, f"confint(lme4::glmer({model}, nAGQ = 25), level = L)[c(2:5, 1), ]"), 0.03),
    }


def mixed_fit(data, formula, family="normal", **peers):
    """The answers are log-likelihoods, each with one added so that the gap is absolute."""

    def padded(run):
        return run and Run(run.seconds, run.answer.reshape(1, 1) + np.arange(2))

    ours = timed(lambda: bk.formula(formula, data, family).fit().loglik)
    return {"formula": padded(ours)}, {name: (padded(run), 1e-3) for name, run in peers.items()}


def lmer(data, formula):
    return {
        "mixedlm": python_peer("mixedlm", lambda peer: float(peer.lmer(formula, data, REML=False).logLik())),
        "lme4": in_r(data, f"c(logLik(lme4::lmer({formula}, d, REML = FALSE)))"),
    }


def from_lme4(name):
    export = f"write.csv(lme4::{name}, row.names = FALSE)"
    return pd.read_csv(
        io.StringIO(subprocess.run(["Rscript", "-e", export], capture_output=True, text=True, check=True).stdout)
    )


def lecturers():
    """Three crossed factors, InstEval, 73,421 rows: declare, fit"""
    data, formula = from_lme4("InstEval"), "y ~ service + (1 | s) + (1 | d) + (1 | dept)"
    return mixed_fit(data, formula, **lmer(data, formula))


def items():
    """Binary with two crossed factors, VerbAgg, 7,584 rows: declare, fit"""
    data, formula = from_lme4("VerbAgg"), "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"
    return mixed_fit(
        data, formula, "bernoulli", glmmTMB=in_r(data, f"c(logLik(glmmTMB::glmmTMB({formula}, d, binomial)))")
    )


def visits(subjects, slopes=0.0):
    """With slopes, no two subjects are seen at the same times."""
    rng, subject = np.random.default_rng(subjects), np.repeat(np.arange(subjects), 3)
    t = np.tile([0.0, 1.0, 2.0], subjects) + bool(slopes) * rng.random(3 * subjects)
    level, slope = rng.normal(size=(2, subjects))[:, subject]
    return pd.DataFrame({"id": subject, "t": t, "y": 1 + level + (0.5 + slopes * slope) * t + rng.normal(size=len(t))})


def subjects_task(data, terms):
    def rust(peer):
        return (
            peer.mixedlm("y ~ t", data, groups="id", re_formula=None if terms == "1" else f"~ {terms}")
            .fit(reml=False)
            .llf
        )

    formula = f"y ~ t + ({terms} | id)"
    return mixed_fit(data, formula, **{"mixedlm-rs": python_peer("mixedlm_rs", rust)}, **lmer(data, formula))


def subjects():
    """Random intercepts, 100,000 subjects x 3: declare, fit"""
    return subjects_task(visits(100_000), "1")


def subjects_with_slopes():
    """Random slopes at irregular times, 100,000 subjects x 3: declare, fit"""
    return subjects_task(visits(100_000, slopes=0.5), "1 + t")


def growth():
    """Growth with size: declare, fit, all limits"""
    print(f"\n{growth.__doc__}")
    for rows in (10_000, 100_000, 1_000_000):
        data, terms = simulated_outcomes(rows, 6)
        data["time"] += np.random.default_rng(0).random(rows)
        data["entry"] = data.time * np.random.default_rng(1).random(rows)
        for entry in (None, "entry"):
            model = partial(bk.formula, f"time ~ {terms}", data, "cox", event="died", entry=entry)
            seconds = timed(lambda model=model: our_limits(model())).seconds
            print(f"  Cox, {rows:,} x 6, no ties{', delayed entry' * bool(entry)}: {seconds:.3f} s")
    for strata in (1000, 10_000, 100_000):
        data = matched_data(2, 5, strata)
        seconds = timed(lambda data=data: our_limits(bk.formula(MATCHED, data, "bernoulli"))).seconds
        print(f"  conditional logistic, {strata:,} strata of 5 with 2 cases: {seconds:.3f} s")
    for count in (10_000, 100_000, 1_000_000):
        data = visits(count)
        seconds = timed(lambda data=data: our_limits(bk.formula("y ~ t + (1 | id)", data))).seconds
        print(f"  random intercepts, {count:,} subjects x 3: {seconds:.3f} s")


def fresh(*command):
    """The median time of a new process, and its last line of output."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:

        def run():
            lines[:] = subprocess.run(
                command, capture_output=True, text=True, check=True, cwd=folder
            ).stdout.splitlines()
            return 0

        return timed(run).seconds, lines[-1]


def peak_gigabytes():
    """From Linux's own count, since `ru_maxrss` starts at the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def whole_job():
    """Odds ratio and risk difference by profile, posterior and Wald, with a plot: a fresh process"""
    runs = {}
    for name in ("bayeskit", "bambi") if importlib.util.find_spec("bambi") else ("bayeskit",):
        seconds, line = fresh(sys.executable, HERE / f"job_with_{name}.py", bk.example_path("birthwt"))
        runs[name] = Run(seconds, np.array(json.loads(line)))
    # The posteriors have Monte Carlo error and slightly different priors, so they agree only roughly.
    return {"formula": runs["bayeskit"]}, {"statsmodels + SciPy + Bambi": (runs.get("bambi"), 0.1)}


def report(task):
    ours, peers = task()
    print(f"\n{task.__doc__}")
    agreed = True
    for interface, run in ours.items():
        print(f"  bayeskit ({interface}): {run.seconds:.4f} s")
    for name, (peer, tolerance) in peers.items():
        if peer is None:
            print(f"  {name}: skipped, not installed")
            continue
        widths = np.abs(np.diff(peer.answer, axis=1))
        gap = max(np.max(np.abs(run.answer - peer.answer) / widths) for run in ours.values())
        ratios = ", ".join(f"{peer.seconds / run.seconds:.1f}x ({interface})" for interface, run in ours.items())
        agreed &= gap < tolerance
        verdict = "agree" if gap < tolerance else "DIFFER"
        print(f"  {name}: {peer.seconds:.4f} s; speed-up {ratios}; answers {verdict} ({gap:.0e})")
    return agreed


def budgets():
    """Absolute costs, each in a fresh process"""
    print(f"\n{budgets.__doc__}")
    model = f"bk.formula({BIRTHS!r}, bk.example('birthwt'), 'bernoulli')"
    first = f"import bayeskit as bk; print({model}.likelihood('smoke').interval())"
    print(f"  first interval, from Python: {fresh(sys.executable, '-c', first)[0]:.2f} s")
    command = [sys.executable, "-m", "bayeskit", "compare"]
    options = ["--family", "bernoulli", "--no-posterior"]
    print(f"  command, all targets, 189 x 9: {fresh(*command, bk.example_path('birthwt'), BIRTHS, *options)[0]:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        data, formula, _ = simulated_logistic(50_000)
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        print(f"  command, all targets, 50,000 x 20: {fresh(*command, path, formula, *options)[0]:.2f} s")
        sleep = [bk.example_path("sleepstudy"), "Reaction ~ Days + (1 + Days | Subject)", "--no-posterior"]
        print(f"  command, all targets by ML and REML, sleepstudy: {fresh(*command, *sleep)[0]:.2f} s")
    for label, data, model in (
        ("logistic, 1,000,000 x 20", "simulated_logistic(1_000_000)[:2]", "formula, data, 'bernoulli'"),
        ("random intercepts, 100,000 subjects x 3", "visits(100_000), 'y ~ t + (1 | id)'", "formula, data"),
        ("random intercepts, 1,000,000 subjects x 3", "visits(1_000_000), 'y ~ t + (1 | id)'", "formula, data"),
    ):
        script = (
            f"import sys, time; sys.path.insert(0, {str(HERE)!r}); from peers import *;"
            f"data, formula = {data}; start = time.perf_counter(); our_limits(bk.formula({model}));"
            "print(f'{time.perf_counter() - start:.1f} s, peak {peak_gigabytes():.2f} GB')"
        )
        print(f"  {label}, declare, fit, all limits: {fresh(sys.executable, '-c', script)[1]}")


def main(names):
    tasks = [
        logistic_small,
        logistic_large,
        conditional,
        conditional_two_cases,
        poisson,
        nonlinear,
        negative_binomial,
        negative_binomial_large,
        weibull,
        weibull_large,
        cox,
        cox_large,
        ordinal,
        ordinal_large,
        matched_limits,
        matched_limits_large,
        firth,
        sleep_study,
        herds,
        lecturers,
        items,
        subjects,
        subjects_with_slopes,
        whole_job,
    ]
    agreed = [report(task) for task in tasks if task.__name__ in names or not names]
    for measure in (budgets, growth):
        if measure.__name__ in names or not names:
            measure()
    return int(not all(agreed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
