"""What a colleague is sent: the readings, ratios, checks and pictures, with users' text kept as text."""

import io
import json
import re
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.api import criticism
from bayeskit.cli import main

BIRTHS = str(bk.example_path("birthwt"))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_reading_weighs_the_evidence_against_no_effect():
    def reading(y, target="b - a", **options):
        a, b = bk.real("a"), bk.real("b")
        model = bk.Model(x=bk.Normal(a, 0.6).observe(0), y=bk.Normal(b, 0.8).observe(y))
        return " ".join(model.compare(target, posterior=False, **options).summary().split())

    assert f"{np.exp(2.5**2 / 2) // 1:.0f} times the support for 0: strong evidence for a value above 0" in reading(2.5)
    assert "only 1.6 times the support for 0: weak" in reading(-1)
    assert "moderate evidence for a value below 1" in reading(-2.1, "exp(b - a)")
    assert "very strong evidence for a value below 4" in reading(1, null=4)
    assert "support for" not in reading(1, "b") and "from -0.631 to 2.63" in reading(1, "b")
    separated = bk.formula("y ~ x", {"y": [0, 1, 0, 1, 1, 1], "x": [0, 0, 0, 1, 1, 1]}, "bernoulli")
    assert re.search(r"The higher the value.* upwards", separated.compare("x", posterior=False).summary(), re.DOTALL)


@pytest.mark.parametrize(
    ("text", "family", "options", "noun"),
    [
        ("relapsed ~ treated", "bernoulli", {}, "odds ratio"),
        ("relapsed ~ treated", "bernoulli", {"link": "log"}, "risk ratio"),
        ("time ~ treated", "poisson", {}, "rate ratio"),
        ("time ~ treated", "cox", {"event": "relapsed"}, "hazard ratio"),
        ("time ~ treated", "weibull", {"event": "relapsed"}, "time ratio"),
    ],
)
def test_ratios_are_those_of_the_exponential_target(text, family, options, noun):
    data = bk.example("gehan")
    model = bk.formula(text, data.assign(relapsed=data.relapsed.mask(data.index == 0, 0)), family, **options)
    raised = model.compare("treated", posterior=False).ratios()
    pd.testing.assert_frame_equal(raised.table, model.compare("exp(treated)", posterior=False).table, rtol=1e-6)
    assert f"treated ({noun})" in raised.summary() and noun in model.fit().summary(ratios=True)
    assert [figure.axes[0].get_xscale() for figure in (raised.plot(), raised.forest())] == ["log", "log"]
    plt.close("all")


def test_a_model_without_ratios_says_so(births):
    for text, family in [("bwt ~ smoke", "normal"), ("low ~ 0 + race", "bernoulli")]:
        with pytest.raises(bk.NotApplicableError, match="logit or log link"):
            bk.formula(text, births, family).compare(posterior=False).ratios()


def test_the_report_from_a_saved_result(tmp_path, capsys):
    options = [
        "--family=bernoulli",
        "--levels=race=white",
        "--prior=smoke=Normal(-1, 0.3)",
        "--derive=OR=exp(10 * age)",
    ]
    saved, question = tmp_path / "births.nc", "Does smoking matter?"
    assert (
        main(
            [
                "compare",
                BIRTHS,
                "low ~ age + race + smoke",
                *options,
                "--question",
                question,
                "--seed=1",
                f"--report={saved}",
            ]
        )
        == 0
    )
    assert main(["report", str(saved), "--ratios"]) == 0
    page = Page(saved.with_suffix(".html").read_text())
    order = [question, "189 rows", "What the evidence says", "race: black against white (odds ratio)", "Comparison"]
    order += ["Curves", "Normal(mu=-1, sigma=0.3)", "Sampler diagnostics", "rate at the highest risk"]
    order += ["For smoke, that suggests a potential prior-data conflict", "bayeskit ", "Seed 1"]
    places = [page.text.index(words) for words in order]
    assert places == sorted(places) and all(source.startswith("data:image/png") for source in page.sources)
    draws = bk.load(saved).posterior["posterior"]["age"]
    assert f"it is below 1 is {float((draws < 0).mean()):.0%}" in page.text


def test_the_report_shows_a_model_that_does_not_fit(tmp_path):
    result = bk.formula("days ~ male", bk.example("quine"), "poisson").compare(seed=1, draws=500)
    assert "seldom reproduces the sd of days" in Page(result.save(tmp_path / "report.html").read_text()).text


def test_labels_stay_text(tmp_path):
    labels = ["<script>alert(1)</script>", "$\\frac{x$", "=1+1"]
    data = pd.DataFrame({"$y^$": stats.norm.rvs(size=30, random_state=1), "=<b>$g_$": labels * 10})
    model = bk.formula("`$y^$` ~ `=<b>$g_$`", data)
    result = model.compare(seed=1, draws=500, question=labels[0])
    curve = model.likelihood(result.table.target.unique()[1])
    pages = [result.save(tmp_path / "report.html").read_text()]
    for page in map(Page, pages + [each._repr_html_() for each in (model, model.fit(), result, curve)]):
        assert not {"script", "b"} & page.tags and labels[0] in page.text
    for figure in (result.plot(), result.forest()):
        figure.savefig(io.BytesIO())
    plt.close("all")
    assert pd.read_csv(io.StringIO(result.to_text("csv"))).target.str.startswith("'=<b>").any()


def test_the_fit_command(capsys, births):
    assert (
        main(["fit", BIRTHS, "low ~ smoke", "--family=bernoulli", "--kind=penalized", "--ratios", "--format=json"]) == 0
    )
    _, smoke = json.loads(capsys.readouterr().out)
    cells = pd.crosstab(births.smoke, births.low).to_numpy() + 0.5
    assert (smoke["parameter"], smoke["estimate"]) == (
        "exp(smoke)",
        pytest.approx(cells[0, 0] * cells[1, 1] / cells[0, 1] / cells[1, 0]),
    )
    with pytest.raises(SystemExit, match="2"):
        main(["fit", BIRTHS, "--k", "many"])
    assert capsys.readouterr().err.count("\n") == 1


def test_levels_set_the_reference_and_the_order():
    data = {"pain": ["none", "bad", "mild", "none", "bad", "mild", "mild"], "dose": [0, 2, 0, 1, 1, 2, 1]}
    ordered = bk.formula("pain ~ dose", data, "ordinal", levels={"pain": ["none", "mild", "bad"]})
    coded = bk.formula("pain ~ dose", data | {"pain": [0, 2, 1, 0, 2, 1, 1]}, "ordinal")
    assert list(ordered.fit().estimates) == pytest.approx(list(coded.fit().estimates))
    factor = bk.formula("y ~ dose", {"y": [1, 2, 4, 8.0], "dose": [0, 1, 2, 2]}, levels={"dose": 2})
    assert factor.fit().estimates[:3].to_dict() == pytest.approx({"Intercept": 6, "dose[T.0]": -5, "dose[T.1]": -4})
    with pytest.raises(bk.DataError, match="Did you mean 'mild'"):
        bk.formula("dose ~ pain", data, levels={"pain": "mlid"})


def test_flat_priors_leave_a_report_without_their_sensitivity(births, tmp_path):
    comparison = bk.formula("low ~ smoke", births, "bernoulli", priors="flat").compare("smoke", seed=1, draws=300)
    assert "There is no prior sensitivity" in Page(comparison.save(tmp_path / "flat.html").read_text()).text


def test_a_true_model_passes_the_check_by_risk_on_many_rows():
    rng = np.random.default_rng(1)
    outcomes = rng.random((201, 50_000)) < rng.uniform(0.3, 0.7, 50_000)
    check = criticism._by_risk("y", outcomes[1:], outcomes[0])
    assert np.abs((check.seen - check.sets.mean(axis=0)) / check.sets.std(axis=0)).max() < 3


def test_a_null_with_a_probability_of_its_own_is_on_neither_side():
    model = bk.Model(y=bk.DiscreteUniform(1, bk.integer("N", 5, 30)).observe([5, 1, 2, 3, 4, 2, 5, 3] * 5))
    assert "below 5" not in str(model.compare("N", null=5, seed=1).summary())
