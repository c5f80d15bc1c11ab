"""Effective draws a second of the whole call, beside Bambi and plain PyMC with nutpie, under the same priors.

Each run is a new process with 4 chains of 1,000 draws on all cores, and is timed from the declaration to the tree,
without imports. A tool's first run on a model has an empty compiler cache, and its second has what the first left.
Name models on the command line to run only those. It needs the `peers` dependency group.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass, field

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import bayeskit as bk

PEER_SETTINGS = {"draws": 1000, "tune": 400, "chains": 4, "progressbar": False}
# The largest gap between two tools' posterior means that passes, in posterior SDs.
AGREEMENT = 0.25


@dataclass
class Regression:
    """Each coefficient is Normal(0, `scale`), and each SD, shape and dispersion is HalfNormal(`scale`)."""

    data: pd.DataFrame
    columns: list[str]
    family: str
    scale: float = 5.0
    effects: list[str] = field(default_factory=list)

    @property
    def extra(self):
        return {"normal": "sigma", "negative_binomial": "alpha", "weibull": "shape"}.get(self.family)

    def text(self, bar):
        return "y ~ " + " + ".join(self.columns) + (f" + ({' + '.join(self.effects)} {bar} g)" if self.effects else "")

    def bayeskit(self):
        spreads = [f"sd_g__{name.replace('1', 'Intercept')}" for name in self.effects] + [self.extra] * bool(self.extra)
        priors = dict.fromkeys(["Intercept", *self.columns], bk.Normal(0, self.scale))
        priors |= dict.fromkeys(spreads, bk.HalfNormal(self.scale))
        options = {"event": "seen"} if self.family == "weibull" else {}
        tree = bk.formula(self.text("||"), self.data, self.family, priors=priors, **options).sample(seed=1)
        return tree, ["Intercept", *self.columns, *spreads]

    def bambi(self):
        if self.family == "weibull":
            return None  # Bambi states the mean and not the scale, so the priors could not be the same.
        normal, half = bmb.Prior("Normal", mu=0, sigma=self.scale), bmb.Prior("HalfNormal", sigma=self.scale)
        priors = dict.fromkeys(["Intercept", *self.columns], normal) | dict.fromkeys(
            [self.extra] * bool(self.extra), half
        )
        priors |= {f"{name}|g": bmb.Prior("Normal", mu=0, sigma=half) for name in self.effects}
        family = {"normal": "gaussian", "negative_binomial": "negativebinomial"}.get(self.family, self.family)
        model = bmb.Model(self.text("|"), self.data, family=family, priors=priors, center_predictors=False)
        names = ["Intercept", *self.columns, *(f"{name}|g_sigma" for name in self.effects)]
        return model.fit(inference_method="nutpie", **PEER_SETTINGS), names + [self.extra] * bool(self.extra)

    def pymc(self):
        """Effects are centred here and scaled in Bambi, so the better of the two is the one to beat."""
        data = self.data.assign(**{"1": 1.0})
        with pm.Model():
            eta = data[["1", *self.columns]].to_numpy() @ pm.Normal("beta", 0, self.scale, shape=1 + len(self.columns))
            for name in self.effects:
                codes, levels = pd.factorize(data.g)
                effect = pm.Normal(f"u_{name}", 0, pm.HalfNormal(f"sd_{name}", self.scale), shape=len(levels))
                eta += effect[codes] * data[name].to_numpy()
            extra = pm.HalfNormal("extra", self.scale, initval=1) if self.extra else None
            match self.family:
                case "normal":
                    pm.Normal("y", eta, extra, observed=data.y)
                case "bernoulli":
                    pm.Bernoulli("y", logit_p=eta, observed=data.y)
                case "poisson":
                    pm.Poisson("y", pm.math.exp(eta), observed=data.y)
                case "negative_binomial":
                    pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=extra, observed=data.y)
                case "weibull":
                    seen = data.seen.to_numpy()
                    pm.Weibull("y", extra, pm.math.exp(eta[seen]), observed=data.y[seen])
                    pm.Potential("censored", -((data.y[~seen].to_numpy() / pm.math.exp(eta[~seen])) ** extra))
            tree = pm.sample(nuts_sampler="nutpie", **PEER_SETTINGS)
        return tree, ["beta", *(f"sd_{name}" for name in self.effects)] + ["extra"] * bool(self.extra)


class Kinetics:
    data, names = bk.example("puromycin"), ["top", "half", "sigma"]
    scales = dict(zip(names, (500, 1, 50), strict=True))

    def bayeskit(self):
        top, half, sigma = (bk.positive(name, prior=bk.HalfNormal(scale)) for name, scale in self.scales.items())
        rate = bk.Normal(top * bk.col("conc") / (half + bk.col("conc")), sigma)
        return bk.Model(self.data, rate=rate.observe("rate")).sample(seed=1), self.names

    def bambi(self):
        return None

    def pymc(self):
        with pm.Model():
            top, half, sigma = (pm.HalfNormal(name, scale) for name, scale in self.scales.items())
            conc = self.data.conc.to_numpy()
            pm.Normal("rate", top * conc / (half + conc), sigma, observed=self.data.rate)
            return pm.sample(nuts_sampler="nutpie", **PEER_SETTINGS), self.names


def simulated(family, rows, width, correlation=0.0, groups=0):
    rng = np.random.default_rng(rows)
    design = np.sqrt(1 - correlation) * rng.normal(size=(rows, width)) + np.sqrt(correlation) * rng.normal(
        size=(rows, 1)
    )
    data = pd.DataFrame(design, columns=[f"x{index}" for index in range(width)])
    columns, eta = list(data.columns), 0.3 + design @ rng.normal(0, 0.25, width)
    if groups:
        data["g"] = rng.integers(groups, size=rows)
        eta += rng.normal(0, 0.7, groups)[data.g]
    if family == "weibull":
        times, ends = np.exp(eta) * rng.weibull(1.5, rows), rng.uniform(0, 4, rows)
        data["y"], data["seen"] = np.minimum(times, ends), times < ends
    else:
        data["y"] = {
            "normal": lambda: rng.normal(eta, 2),
            "bernoulli": lambda: rng.binomial(1, special.expit(eta)),
            "poisson": lambda: rng.poisson(np.exp(eta)),
            "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows)),
        }[family]()
    return Regression(data, columns, family, effects=["1"] * bool(groups))


def births():
    data = bk.example("birthwt").rename(columns={"low": "y"})
    return Regression(data, ["age", "lwt", "smoke", "ptl", "ht", "ui"], "bernoulli")


def sleep():
    data = bk.example("sleepstudy").rename(columns={"Reaction": "y", "Subject": "g"})
    return Regression(data, ["Days"], "normal", 200.0, ["1", "Days"])


MODELS = {
    "small": ("Logistic, 189 × 7", births),
    "large": ("Logistic, 20,000 × 11, independent columns", lambda: simulated("bernoulli", 20_000, 10)),
    "correlated": ("Logistic, 5,000 × 9, columns correlated 0.95", lambda: simulated("bernoulli", 5000, 8, 0.95)),
    "counts": ("Negative binomial, 2,000 × 6", lambda: simulated("negative_binomial", 2000, 5, 0.3)),
    "censored": ("Censored Weibull, 2,000 × 6", lambda: simulated("weibull", 2000, 5, 0.3)),
    "nonlinear": ("Michaelis–Menten, 12 rows", Kinetics),
    "slopes": ("sleepstudy, random intercepts and slopes", sleep),
    "groups": ("Poisson, 3,000 × 4 in 300 groups", lambda: simulated("poisson", 3000, 3, 0.3, 300)),
    "linear": ("Linear, 200,000 × 6", lambda: simulated("normal", 200_000, 5, 0.3)),
}


def run_here(name, tool, seed):
    global bmb
    PEER_SETTINGS["random_seed"] = int(seed)
    if tool == "bambi":
        import bambi as bmb
    import nutpie  # noqa: F401

    model = MODELS[name][1]()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    start = time.perf_counter()
    found = getattr(model, tool)()
    seconds = time.perf_counter() - start
    if found is None:
        return None
    table = az.summary(found[0]["posterior"].to_dataset()[found[1]], round_to="none")
    return {"seconds": seconds, "size": table.ess_bulk.min(), "means": list(table["mean"]), "sds": list(table.sd)}


def cold_and_warm(name, tool):
    """A peer's chain sometimes sticks at a bad start. That says nothing of its speed, so another seed is tried."""
    for seed in range(1, 2 if tool == "bayeskit" else 6):
        with tempfile.TemporaryDirectory() as folder:
            caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
            command = [sys.executable, __file__, "--run", name, tool, str(seed)]

            def run(command=command, caches=caches):
                output = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, check=True).stdout
                return json.loads(output.splitlines()[-1])

            if (cold := run()) is None or cold["size"] > 100:
                return cold and [cold, run()]
    raise RuntimeError(f"{tool} did not converge on {name}.")


def rate(run):
    return run["size"] / run["seconds"]


def main(names):
    print("| Model | bayeskit | Bambi | PyMC | Warm ratio | Cold: bayeskit | Best peer | Ratio |\n" + "|---" * 8 + "|")
    ratios, is_wrong = [], False
    for name in names or MODELS:
        ours, *peers = (cold_and_warm(name, tool) for tool in ("bayeskit", "bambi", "pymc"))
        best = [max((runs[index] for runs in peers if runs), key=rate) for index in (0, 1)]
        ratios.append([rate(own) / rate(peer) for own, peer in zip(ours, best, strict=True)])
        cells = [f"{rate(runs[1]):,.0f} in {runs[1]['seconds']:.1f} s" if runs else "" for runs in (ours, *peers)]
        cells += [
            f"{ratios[-1][1]:.1f}",
            *(f"{run['seconds']:.1f} s" for run in (ours[0], best[0])),
            f"{ratios[-1][0]:.1f}",
        ]
        gap = np.abs(np.subtract(ours[1]["means"], best[1]["means"]) / ours[1]["sds"]).max()
        is_wrong |= gap > AGREEMENT
        print(
            f"| {MODELS[name][0]} | {' | '.join(cells)} |" + f" MEANS DIFFER BY {gap:.2f} SD" * int(gap > AGREEMENT),
            flush=True,
        )
    cold, warm = stats.gmean(ratios)
    print(f"\nGeometric mean of the ratios: {warm:.1f} warm, {cold:.1f} cold.")
    return int(is_wrong)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        print(json.dumps(run_here(*sys.argv[2:])))
    else:
        sys.exit(main(sys.argv[1:]))
