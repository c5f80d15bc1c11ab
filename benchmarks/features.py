"""Times every public feature through a formula, a Python declaration and the command, at two sizes, beside a peer.

The data are a logistic regression with four covariates, unless a feature says otherwise. A time is the median of warm
runs on one thread and includes declaring the model; the command's is one new process. Memory is the peak that Python
allocates at the larger size. A peer's answer is checked in `peers.py`, `replicates.py` or the tests, and not here.
Name features on the command line to run only those, and add --alone to leave out the command and the peers.
"""

from peers import fresh, in_r, timed  # isort: skip

import io
import sys
import tempfile
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
from scipy import special

import bayeskit as bk

FOLDER = Path(tempfile.mkdtemp())
COLUMNS = ("x", "z", "arm", "sex")
RIGHT = " + ".join(COLUMNS)
DIFFERENCE = "average(arm=1) - average(arm=0)"
TRUTH = {"Intercept": -0.5, "x": 0.5, "z": -0.3, "arm": 0.4, "sex": 0.2}
GLM = f"glm(y ~ {RIGHT}, binomial, d)"
OTHERS = "X <- cbind(1, d$x, d$z, d$sex); f <- binomial(); "
OTHERS += "held <- function(v) glm.fit(X, d$y, offset = v * d$arm, family = f)"


def rows(count):
    rng = np.random.default_rng(count)
    data = pd.DataFrame({"x": rng.normal(size=count), "z": rng.normal(size=count)})
    data = data.assign(arm=rng.integers(0, 2, count), sex=rng.integers(0, 2, count), g=np.arange(count) // 10)
    eta = TRUTH["Intercept"] + sum(TRUTH[name] * data[name] for name in COLUMNS)
    return data.assign(y=rng.binomial(1, special.expit(eta)), w=eta + rng.normal(size=count) + np.sin(data.g))


def predictor(columns=COLUMNS):
    terms = (bk.real(name, prior=bk.Normal(0, 2)) * bk.col(name) for name in columns)
    return sum(terms, bk.real("Intercept", prior=bk.Normal(0, 2)))


@dataclass(frozen=True)
class Kind:
    """A model through each interface."""

    text: str
    family: str
    declared: Callable

    def by_formula(self, data):
        model = bk.formula(self.text, data, self.family)
        return model.with_priors({name: bk.Normal(0, 2) for name in TRUTH if name in model})


LOGISTIC = Kind(f"y ~ {RIGHT}", "bernoulli", lambda d: bk.Model(d, y=bk.Bernoulli(logit_p=predictor()).observe("y")))
TABLE = Kind(
    "y ~ arm + sex", "bernoulli", lambda d: bk.Model(d, y=bk.Bernoulli(logit_p=predictor(["arm", "sex"])).observe("y"))
)
SIGMA = bk.positive("sigma", prior=bk.HalfNormal(3))
MIXED = Kind(
    f"w ~ {RIGHT} + (1 | g)",
    "normal",
    lambda d: bk.Model(
        d, w=bk.Normal(predictor() + bk.latent("u", bk.Normal(0, bk.positive("sd")), by="g"), SIGMA).observe("w")
    ),
)
LINEAR = Kind(f"w ~ {RIGHT}", "normal", lambda d: bk.Model(d, w=bk.Normal(predictor(), SIGMA).observe("w")))


@dataclass(frozen=True)
class Feature:
    """`command` follows the file and the formula. `peer` is a name, and an R expression or a function of the data."""

    ask: Callable
    command: str = ""
    peer: tuple = ()
    kind: Kind = LOGISTIC


def interval(kind, target="arm"):
    return lambda model: model.likelihood(target, kind).interval()


def pooled(model):
    path = model.likelihood("arm").save(FOLDER / "curve.nc")
    return bk.combine([bk.load(path), bk.load(path)]).interval()


def pictured(model):
    from matplotlib import pyplot

    model.compare("arm", posterior=False).plot().savefig(io.BytesIO())
    pyplot.close("all")


def through_pymc(model):
    return bk.from_pymc(model.to_pymc()).likelihood("arm").interval()


ONE = "compare --no-posterior --target arm"
FEATURES = {
    "fit": Feature(lambda m: m.fit().se, peer=("R glm", f"coef(summary({GLM}))")),
    "intervals": Feature(lambda m: m.fit().intervals(), "fit", ("R confint", f"confint({GLM}, level = L)")),
    "curve, 100 values": Feature(
        lambda m: m.likelihood("arm")(np.linspace(0, 0.8, 100)),
        peer=("R glm.fit", f"{OTHERS}; sapply(seq(0, 0.8, length.out = 100), function(v) held(v)$deviance)"),
    ),
    "risk difference": Feature(interval(None, DIFFERENCE), f"compare --no-posterior|--target={DIFFERENCE}"),
    "surface, 1,681 values": Feature(lambda m: m.likelihood(("arm", "x")).to_xarray()),
    "conditional": Feature(interval("conditional"), f"{ONE} --kind conditional", kind=TABLE),
    "REML intervals": Feature(
        lambda m: m.fit("marginal").intervals(),
        "fit --kind marginal",
        ("lme4 confint, by ML", f"confint(lme4::lmer({MIXED.text}, d), 'theta_', L)"),
        MIXED,
    ),
    "modified": Feature(interval("modified"), f"{ONE} --kind modified"),
    "integrated": Feature(
        interval("integrated"),
        f"{ONE} --kind integrated|--prior=Intercept=Normal(0, 2)|--prior=sex=Normal(0, 2)",
        kind=TABLE,
    ),
    "robust": Feature(interval("robust"), f"{ONE} --kind robust"),
    "penalized": Feature(interval("penalized"), f"{ONE} --kind penalized"),
    "predict, 100 intervals": Feature(lambda m: m.fit().predict(m.data[:100], k=8)),
    "simulate": Feature(lambda m: m.simulate(TRUTH, 1)),
    "save, load and pool": Feature(pooled),
    "exact interval": Feature(
        lambda m: m.confidence("arm", "exact").interval(),
        f"{ONE} --method exact",
        ("R mantelhaen.test", "mantelhaen.test(table(d$y, d$arm, d$sex), exact = TRUE)$conf.int"),
        TABLE,
    ),
    "joint test": Feature(
        lambda m: m.test(["arm", "sex"]), peer=("R anova", f"anova(glm(y ~ x + z, binomial, d), {GLM})$Deviance[2]")
    ),
    "score interval": Feature(lambda m: m.confidence("arm", "score").interval(), f"{ONE} --method score"),
    "r* interval": Feature(lambda m: m.confidence("arm", "r_star").interval(), f"{ONE} --method r_star"),
    "bootstrap, percentile": Feature(
        lambda m: m.bootstrap("arm", seed=1, workers=1).interval("percentile"),
        f"{ONE} --method bootstrap_percentile",
        (
            "R boot",
            "X <- cbind(1, d$x, d$z, d$arm, d$sex); f <- binomial(); quantile(boot::boot(d$y, function(y, i) "
            "glm.fit(X[i, ], y[i], family = f)$coefficients[4], 1999)$t)",
        ),
    ),
    "permutation, 199 shuffles": Feature(lambda m: m.test("arm", method="permutation", replicates=199, workers=1)),
    "plan, 1,000 replicates": Feature(
        lambda m: m.plan("arm", 0, 0.4, truth=TRUTH, seed=1, replicates=1000, workers=1).probabilities(),
        "plan --target arm --null 0 --alternative 0.4 --truth fit --replicates 1000 --workers 1 --n {n}",
        (
            "R glm.fit",
            f"{OTHERS}; replicate(2000, {{d$y <<- rbinom(nrow(X), 1, 0.4); held(0)$deviance - held(0.4)$deviance}})[1]",
        ),
    ),
    "calibrate, 100 replicates": Feature(
        lambda m: m.calibrate("arm", TRUTH, seed=1, replicates=100, posterior=False, workers=1),
        peer=("R confint", f"replicate(100, {{d$y <- rbinom(nrow(d), 1, 0.4); confint({GLM}, 'arm', L)}})[1]"),
    ),
    "compare and plot": Feature(pictured),
    "conjugate": Feature(lambda m: m.with_priors("jeffreys").conjugate().interval("arm"), kind=LINEAR),
    "laplace": Feature(lambda m: m.laplace(seed=1)),
    "prior predictive": Feature(lambda m: m.prior_predictive(seed=1).table),
    "sample": Feature(lambda m: m.sample(seed=1, log_likelihood=False), "compare --target arm"),
    "sample and LOO": Feature(lambda m: m.posterior(seed=1, log_likelihood=False).loo()),
    "sample and evidence": Feature(lambda m: m.evidence(seed=1)),
    "sample and report": Feature(
        lambda m: m.compare(seed=1, log_likelihood=False).save(FOLDER / "report.html"),
        f"compare --report {FOLDER / 'report.html'}",
    ),
    "from_pymc": Feature(through_pymc),
}
FILES = {
    "csv": (lambda data, path: data.to_csv(path, index=False), pd.read_csv),
    "xlsx": (lambda data, path: data.to_excel(path, index=False), lambda path: pd.read_excel(path, engine="calamine")),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "dta": (pyreadstat.write_dta, pd.read_stata),
}


def seconds(function):
    return timed(lambda: [function(), 0][1], budget=0.3).seconds


def shown(time):
    return f"{time:.2g} s" if time >= 1 else f"{float(f'{1000 * time:.2g}'):g} ms"


def peak(function):
    tracemalloc.start()
    function()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{most / 1e6:.0f}" if most > 1e6 else "< 1"


def by_command(feature, data):
    data.to_csv(path := FOLDER / "data.csv", index=False)
    words, *whole = feature.command.format(n=len(data)).split("|")
    name, *options = words.split()
    model = [path, feature.kind.text, f"--family={feature.kind.family}"]
    return fresh(sys.executable, "-m", "bayeskit", name, *model, *options, *whole)[0]


def measured(name, feature, is_alone):
    sets, kind = [rows(500), rows(5000)], feature.kind
    formula = [seconds(lambda data=data: feature.ask(kind.by_formula(data))) for data in sets]
    python = [seconds(lambda data=data: feature.ask(kind.declared(data))) for data in sets]
    command = [by_command(feature, data) for data in sets if feature.command and not is_alone]
    peer = [run.seconds for data in sets if feature.peer and not is_alone and (run := in_r(data, feature.peer[1]))]
    times = ["; ".join(map(shown, each)) for each in (formula, python, command)]
    ratios = "; ".join(f"{float(f'{theirs / ours:.2g}'):g}" for theirs, ours in zip(peer, formula, strict=False))
    memory = peak(lambda: feature.ask(kind.by_formula(sets[1])))
    return [name, *times, memory, feature.peer[0] if peer else "", ratios]


def reading(suffix):
    write, theirs = FILES[suffix]
    paths = [FOLDER / f"{count}.{suffix}" for count in (10_000, 100_000)]
    for path in paths:
        write(rows(int(path.stem)), path)
    ours, peer = ([seconds(lambda path=path, read=read: read(path)) for path in paths] for read in (bk.read, theirs))
    ratios = "; ".join(f"{other / own:.2g}" for other, own in zip(peer, ours, strict=True))
    return [f"read {suffix}", "", "; ".join(map(shown, ours)), "", peak(lambda: bk.read(paths[1])), "pandas", ratios]


def main(words):
    warnings.simplefilter("ignore")
    names = [word for word in words if word != "--alone"]
    print("| Feature | Formula | Python | Command | MB | Peer | Speed-up |\n" + "|---" * 7 + "|")
    for name in (*FEATURES, *FILES):
        if not names or any(name.startswith(each) for each in names):
            cells = measured(name, FEATURES[name], "--alone" in words) if name in FEATURES else reading(name)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
