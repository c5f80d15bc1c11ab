"""Bad input gets a named error that points at the cause."""

import functools

import numpy as np
import pandas as pd
import pytest

import bayeskit as bk

DATA = pd.DataFrame(
    {"y": [1, 0, 3, 2, 5, 4], "dose": [0.0, 1, 2, 3, 4, 5], "group": list("aabbcc"), "n": [5] * 6},
    index=range(10, 16),
)
MU, SIGMA = bk.real("mu"), bk.positive("sigma")


def formula(text="y ~ dose", family="poisson", changes=None, **options):
    return bk.formula(text, DATA.assign(**(changes or {})), family, **options)


def normal(mean, y=(1.0, 2.0, 4.0), sigma=SIGMA, **derived):
    return bk.Model(y=bk.Normal(mean, sigma).observe(y), **derived)


DATA_ERRORS = {
    "no column 'doze'. Did you mean 'dose'": lambda: formula("y ~ doze"),
    "no column 'Dose'. Did you mean 'dose'": lambda: formula("y ~ np.log(Dose + 1)"),
    "no column 'grup'. Did you mean 'group'": lambda: formula("y ~ dose + strata(grup)"),
    "no column 'm'": lambda: formula(family="binomial", trials="m"),
    "no column 'yy'. Did you mean 'y'": lambda: bk.Model(DATA, y=bk.Normal(MU, 1).observe(bk.col("yy"))),
    "column 'y' but has no data": lambda: bk.Model(y=bk.Normal(MU, 1).observe(bk.col("y"))),
    r"column 'y' is -9 \(negative\) at row 11": lambda: formula(changes={"y": [1, -9, 3, 2, 5, 4]}),
    "whole number.*is 2.5 at row 12": lambda: formula(changes={"y": [1, 0, 2.5, 2, 5, 4]}),
    "0 or 1.*is 3 at row 12": lambda: formula(family="bernoulli"),
    "more successes than trials at row 14": lambda: formula("y ~ 1", "binomial", {"n": 4}, trials="n"),
    "above 0.*is 0 at row 11": lambda: formula(family="gamma"),
    "strictly between 0 and 1": lambda: formula(family="beta"),
    "must have two values, but it has 3": lambda: formula("group ~ dose", "bernoulli"),
    "'group' should hold numbers": lambda: formula("group ~ dose", "normal"),
    "'dose' in 1; the first is row 13": lambda: formula(changes={"dose": [0, 1, 2, np.nan, 4, 5]}),
    "'dose' has 1 infinite value, at row 15": lambda: formula(changes={"dose": [0, 1, 2, 3, 4, np.inf]}),
    r"'np.log\(dose\)' has 1 undefined or infinite value, at row 10": lambda: formula("y ~ np.log(dose)"),
    r"'np.log\(y\)' has 1 undefined": lambda: formula("np.log(y) ~ dose", "normal"),
    "row 12 holds 'two'": lambda: formula(changes={"dose": ["0", "1", "two", "3", "4", "5"]}),
    "differ only by case or spaces": lambda: formula("y ~ group", changes={"group": list("aAbbcc")}),
    "complex numbers": lambda: formula(changes={"dose": 1j * np.arange(6)}),
    "weight.*is -1": lambda: formula(changes={"n": -1}, weights="n"),
    "no rows to use. Check": lambda: bk.formula("y ~ dose", DATA[:0]),
    "no rows to use. Dropped 6": lambda: formula(changes={"dose": np.nan}, missing="drop"),
    "'y' has no rows": lambda: normal(MU, []),
    "1 missing or infinite value, at position 1": lambda: normal(MU, [1, np.nan]),
    "lengths 2 and 3 do not match": lambda: normal(MU * np.ones(2)),
    "'a' has 2, 'b' has 3": lambda: bk.formula("a ~ b", {"a": [1, 2], "b": [1, 2, 3]}),
    "sigma of 'y' must be a number above 0": lambda: normal(MU, sigma=[1, 0, 1]),
    "no outcomes yet": lambda: normal(MU, None).fit(),
    "not list": lambda: bk.formula("y ~ 1", [1, 2]),
    "Cannot read": lambda: bk.formula("y ~ 1", "no such file.csv"),
    "level 'z'": lambda: formula("y ~ group").average(group="z"),
    "level '9'": lambda: formula("y ~ C(n)").fit().predict({"n": [9]}),
    "uses no column 'doze'. Did you mean 'dose'": lambda: formula().average(doze=1),
}
MODEL_ERRORS = {
    r"Normal.*but 's' lies in \[0, ∞\).*HalfNormal": lambda: bk.positive("s", prior=bk.Normal(0, 1)),
    r"'p' lies in \[0, 1\]": lambda: bk.probability("p", prior=bk.Uniform(0, 2)),
    "'sigma' lies in": lambda: formula(family="normal", priors={"sigma": bk.Cauchy(0, 1)}),
    "no parameter 'doze'.*Did you mean 'dose'": lambda: formula(priors={"doze": bk.Normal(0, 1)}),
    "is discrete": lambda: bk.positive("s", prior=bk.Poisson(3)),
    "plain numbers": lambda: bk.real("a", prior=bk.Uniform(MU, 1)),
    "sigma of Normal must be a number above 0": lambda: bk.Normal(0, -1),
    "lower < upper": lambda: bk.bounded("b", 2, 1),
    "strictly inside": lambda: bk.positive("s", start=0),
    "Two different parameters are named 'mu'": lambda: normal(MU + bk.positive("mu")),
    r"Add \.observe": lambda: bk.Model(y=bk.Normal(MU, 1)),
    "'other' is not a parameter": lambda: normal(MU, ratio=bk.real("other") / MU),
    r"bk\.dot": lambda: DATA[["dose"]] @ bk.real("beta", size=1),
    r"shapes \(3, 2\) and \(3,\)": lambda: normal(np.ones((3, 2)) @ bk.real("beta", size=3)),
    "no family 'poison'": lambda: formula(family="poison"),
    "no link 'logit'": lambda: formula(link="logit"),
    "needs trials=": lambda: formula(family="binomial"),
    "Cannot read the formula": lambda: formula("y ~ dose +"),
    "offset=": lambda: formula("y ~ offset(dose)"),
    "Cannot build.*nosuch": lambda: formula("y ~ nosuch(dose)"),
    "own parameter.*Rename": lambda: formula("dose ~ sigma", "normal", {"sigma": DATA.y}),
    "no target 'doze'. Did you mean 'dose'": lambda: formula().likelihood("exp(doze)"),
    "cannot call '__import__'": lambda: formula().likelihood("__import__(dose)"),
    "no target": lambda: formula().likelihood("dose.__class__"),
    r"Choose one of 'group\[T.b\]'": lambda: formula("y ~ group").likelihood("group"),
    "does not depend": lambda: formula().likelihood("dose - dose"),
    "undefined at the estimates": lambda: formula().likelihood("log(-dose)"),
    "'mu / mu' does not depend": lambda: normal(bk.positive("mu")).likelihood("mu / mu"),
    "whole column.*center": lambda: formula("y ~ I(dose - dose.mean())").average(dose=2),
    "median.*whole column": lambda: formula("y ~ I(dose > dose.median())").fit().predict(DATA[:2]),
    r"power as \*\*": lambda: formula("y ~ I(dose^2)"),
    "hides the function": lambda: formula("y ~ C + C(n)", changes={"C": DATA.dose}),
    "k must be": lambda: formula().likelihood("dose").interval(1 / 8),
    "level must": lambda: formula().compare(level=95),
    "not NaN": lambda: formula().likelihood("dose")(np.nan),
    "value is needed for 'dose'": lambda: formula().simulate({"Intercept": 1}),
    "'sigma' must be finite and in": lambda: normal(MU).simulate({"mu": 0, "sigma": -1}),
    "draws= must": lambda: formula().sample(draws=0),
    "must end in": lambda: formula().compare(posterior=False).save("result.docx"),
}
TOO_LARGE = {
    "nest 120 deep": lambda: functools.reduce(lambda total, _: total + MU, range(10_000), MU),
    "5,000 operations": lambda: functools.reduce(lambda x, _: x * x, range(100), MU),
    "2,000 characters": lambda: formula().likelihood("dose+" * 1000 + "1"),
    "20,000 characters": lambda: formula("y ~ " + "dose + " * 5000 + "1"),
    "nest 20 deep": lambda: formula("y ~ " + "(" * 500 + "dose" + ")" * 500),
    "2,000 terms": lambda: formula("y ~ " + "*".join(f"x{i}" for i in range(40))),
    r"strata\(\)": lambda: bk.formula("y ~ C(id)", {"y": np.ones(50_000), "id": np.arange(50_000)}),
    "ask for fewer|Ask for fewer": lambda: formula().sample(draws=10**9),
}
NOT_ESTIMABLE = {
    "'dose', 'twice' are aliased": lambda: formula("y ~ dose + twice", changes={"twice": 2 * DATA.dose}).likelihood(
        "dose"
    ),
    "'Intercept', 'n' are aliased": lambda: formula("y ~ dose + n").likelihood("n"),
    "'mu', 'b' are aliased": lambda: normal(MU + bk.real("b")).likelihood("mu"),
    "cannot identify 'mu'": lambda: normal(MU * bk.real("b")).likelihood("mu"),
    "does not vary within": lambda: formula("y ~ n + strata(group)").fit(),
}
NOT_APPLICABLE = {
    "no conditional likelihood of 'dose'.*Conditioning needs": lambda: formula(family="normal").likelihood(
        "dose", "conditional"
    ),
    "no marginal likelihood of 'dose'": lambda: formula(family="normal").likelihood("dose", "marginal"),
    "Did you mean 'profile'": lambda: formula().likelihood("dose", "profil"),
    "cannot be eliminated": lambda: formula("n ~ dose + strata(group)", "gamma"),
    "cannot average": lambda: formula("y ~ dose + strata(group)").average(dose=1),
    "cannot predict": lambda: formula("y ~ dose + strata(group)").fit().predict(),
    "whole numbers": lambda: formula("y ~ dose + strata(group)", changes={"n": 0.5}, weights="n").fit(),
}
CASES = [
    pytest.param(error, message, action, id=message)
    for error, cases in [
        (bk.DataError, DATA_ERRORS),
        (bk.ModelError, MODEL_ERRORS | TOO_LARGE),
        (bk.NotEstimableError, NOT_ESTIMABLE),
        (bk.NotApplicableError, NOT_APPLICABLE),
    ]
    for message, action in cases.items()
]


@pytest.mark.parametrize(("error", "message", "action"), CASES)
def test_named_error(error, message, action):
    with pytest.raises(error, match=message):
        action()


@pytest.mark.parametrize(
    "model",
    [
        normal(MU, [3.0]),
        normal(MU, [0.1, 0.1, 0.1]),
        normal(MU, [0.0, 0.0]),
        normal(bk.exp(MU * np.arange(3)), np.exp(0.3 * np.arange(3))),
        formula("line ~ dose", "normal", {"line": 0.1 + 0.7 * DATA.dose}),
        formula("y ~ strata(dose)", "normal"),
        formula("n ~ 1", "gamma"),
        formula("n ~ 1", "gamma", {"n": 1}),
        formula("n ~ 1", "beta", {"n": 0.3}),
        bk.Model(y=bk.Exponential(SIGMA).observe([0, 0])),
        bk.Model(y=bk.Cauchy(MU, SIGMA).observe([1, 1, 1, 1, 2, 5, 9])),
        bk.formula("y ~ 1", {"y": [3, 3, 3, 3, 3, 3, 1, 7, 4]}, "student_t"),
        bk.formula("y ~ x", {"y": [9, -7, 1, 2, 2, 4, 3], "x": range(7), "g": [1, 1, 0, 0, 0, 0, 0]}, sigma="~ g"),
        bk.formula("y ~ x", {"y": np.arange(5000) / 3, "x": np.arange(5000)}),
    ],
)
def test_an_exact_fit_has_no_maximum(model):
    with pytest.raises(bk.UnboundedLikelihoodError):
        model.fit()


def test_impossible_data():
    with pytest.raises(bk.ConvergenceError, match="data are possible"):
        bk.Model(y=bk.Poisson(bk.positive("rate") * np.array([1, 0])).observe([1, 2])).fit()


def test_estimable_targets_of_an_aliased_model_are_answered(births):
    plain = bk.formula("low ~ age + lwt", births, "bernoulli")
    aliased = bk.formula("low ~ age + lwt + kilos", births.assign(kilos=births.lwt / 2.2), "bernoulli")
    with pytest.warns(bk.EstimateWarning, match="'lwt', 'kilos'"):
        fit = aliased.fit()
    assert fit.aic == pytest.approx(plain.fit().aic)
    assert fit.intervals().loc[["lwt", "kilos"], ["estimate", "lower", "upper"]].isna().all(axis=None)
    assert fit.cov.loc["age", "Intercept"] == pytest.approx(plain.fit().cov.loc["age", "Intercept"])
    pairs = {
        "age": "age",
        "Intercept": "Intercept",
        "lwt + kilos / 2.2": "lwt",
        "average(age=20)": "average(age=20)",
    }
    for ours, theirs in pairs.items():
        assert tuple(aliased.likelihood(ours).interval()) == pytest.approx(tuple(plain.likelihood(theirs).interval()))
    table = aliased.compare(posterior=False).table
    assert "aliased" in table.set_index("target").note["kilos"]


def test_the_product_of_two_unidentified_parameters_is_answered():
    p, q = bk.probability("p"), bk.probability("q")
    curve = bk.Model(y=bk.Binomial(20, p * q).observe(7)).likelihood(p * q)
    assert [curve.estimate, *curve.interval()] == pytest.approx([0.35, 0.162373, 0.576677], abs=1e-6)
