"""Fits 300 small, often singular, normal mixed models beside lme4, and checks the limits by brute force.

Each design gets a maximum-likelihood fit and every 1/8 interval, from bayeskit and from lme4's `confint`. One
parameter's limits are then held to the dense likelihood of `singular_designs.py`. The run fails if our log-likelihood
is lower than either by 1e-6, or if a limit is missing or wrong. Options: --designs, --first, --every-parameter, --reml.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from singular_designs import Dense, simulated

import bayeskit as bk

DROP = np.log(8)
# In log-likelihood. Near a typical limit this is 0.01% of the interval's width.
TOLERANCE = 1e-3


def faults_of(dense, fit, table, names):
    """Brute force can only fall short, so where it does it is given more starts."""
    faults = [f"the maximum is {gap:.2g} too low"] if (gap := dense.maximum({}) - fit.loglik) > 1e-6 else []
    for name in names:
        for row in table.loc[[name]].itertuples():
            for value, status in ((row.lower, row.lower_status), (row.upper, row.upper_status)):
                for starts in (3, 30):
                    miss = dense.maximum({name: value}, starts) - fit.loglik + DROP
                    if miss > -TOLERANCE:
                        break
                if miss < -TOLERANCE or (miss > TOLERANCE and status == "crossed"):
                    faults.append(f"{name} = {value:.6g} ({status}) is {miss:.2g} off the cut-off")
    return faults


def run(seed, every_parameter=False, reml=False):
    design, start = simulated(seed), time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore", category=bk.EstimateWarning):
            fit = bk.formula(design.formula, design.data).fit("marginal" if reml else "profile")
        table = fit.intervals()
    except bk.BayeskitError as error:
        return {"faults": [repr(error)]}
    seconds, names = time.perf_counter() - start, list(fit.estimates.index)
    names = names if every_parameter else [np.random.default_rng(seed).choice(names)]
    faults = faults_of(Dense(design, reml), fit, table, names) + ["a limit is missing"] * int(table.lower.isna().any())
    return {"loglik": fit.loglik, "is_singular": fit.se.isna().any(), "seconds": seconds, "faults": faults}


def with_lme4(seeds):
    with tempfile.TemporaryDirectory() as folder:
        designs = {seed: simulated(seed) for seed in seeds}
        rows = pd.concat([each.data.assign(seed=seed, formula=each.formula) for seed, each in designs.items()])
        rows.to_csv(path := Path(folder, "designs.csv"), index=False)
        level = repr(float(stats.chi2.cdf(2 * DROP, 1)))
        subprocess.run(["Rscript", Path(__file__).with_name("singular.R"), path, level], check=True)
        return pd.read_csv(path, index_col="seed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, default=300)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--every-parameter", action="store_true")
    parser.add_argument("--reml", action="store_true", help="check the residual likelihood, without lme4")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.designs)
    with ProcessPoolExecutor() as pool:
        ours = pd.DataFrame(
            pool.map(partial(run, every_parameter=options.every_parameter, reml=options.reml), seeds), seeds
        )
        has_peer = shutil.which("Rscript") and not options.reml
        theirs = pd.concat(pool.map(with_lme4, np.array_split(seeds, 10))) if has_peer else None
    print(f"{len(ours)} designs, of which {ours.is_singular.sum()} have a singular fit")
    if theirs is not None:
        lead = ours.loglik - theirs.loglik
        for seed in lead.index[lead < -1e-6]:
            ours.faults[seed].append(f"lme4's maximum is higher by {-lead[seed]:.2g}")
        print(f"  ours less lme4's maximum: {lead.min():.2g} to {lead.max():.2g}; over 1e-4 in {(lead > 1e-4).sum()}")
        print(f"  lme4: {theirs.outcome.value_counts().to_dict()}; median {theirs.seconds.median():.2f} s")
    faulty = ours.faults[ours.faults.map(bool)]
    print(f"  bayeskit: {len(faulty)} faulty; median {ours.seconds.median():.2f} s, longest {ours.seconds.max():.2f} s")
    for seed, faults in faulty.items():
        print(f"  seed {seed}, {simulated(seed).random}: {'; '.join(faults)}")
    return int(len(faulty) > 0)


if __name__ == "__main__":
    sys.exit(main())
