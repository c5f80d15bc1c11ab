"""The comparison's table, plot and report."""

import csv
import io
import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import special, stats

import bayeskit as bk


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def trial(treated=12):
    p0, p1 = bk.probability("p0"), bk.probability("p1")
    arms = {"controls": bk.Binomial(20, p0).observe(8), "treated": bk.Binomial(20, p1).observe(treated)}
    return bk.Model(**arms, odds_ratio=bk.odds(p1) / bk.odds(p0), difference=p1 - p0)


def wald(model, target, **options):
    row = model.compare(target, posterior=False, **options).table.set_index("method").loc["wald"]
    return pytest.approx([row.lower, row.upper], rel=1e-7)


def test_rows_and_columns():
    table = trial().compare(k=32, level=0.9, seed=1).table
    assert (
        " ".join(table.columns) == "target paradigm method estimate lower upper lower_status upper_status k level note"
    )
    assert table.groupby("target", sort=False).method.agg(" ".join).to_dict() == {
        "p0": "profile mcmc conjugate wald exact",
        "p1": "profile mcmc conjugate wald exact",
        "odds_ratio": "profile conditional mcmc conjugate wald exact",
        "difference": "profile mcmc conjugate wald",
    }
    first = table[:4].drop_duplicates("paradigm").set_index("paradigm")
    assert (first.k["likelihood"], first.level["bayesian"]) == (32, 0.9)
    expected = stats.beta(9, 13).ppf([0.5, 0.05, 0.95])
    assert first.loc["bayesian", ["estimate", "lower", "upper"]].tolist() == pytest.approx(expected, abs=0.015)


def test_kinds_can_be_chosen_but_not_forced():
    assert trial().compare("odds_ratio", kinds="conditional", posterior=False).table.method.tolist() == [
        "conditional",
        "wald",
        "exact",
    ]
    with pytest.raises(bk.NotApplicableError):
        trial().compare("difference", kinds=["conditional"], posterior=False)


def test_wald_limits_are_made_on_the_unbounded_scale():
    z = stats.norm.ppf([0.025, 0.975])
    assert wald(trial(), "p0") == special.expit(special.logit(0.4) + z * np.sqrt(1 / 8 + 1 / 12))
    assert wald(trial(), "odds_ratio") == 2.25 * np.exp(z * np.sqrt(2 / 8 + 2 / 12))
    assert wald(trial(), "p1 / p0") == 1.5 * np.exp(z * np.sqrt(1 / 8 + 1 / 12 - 2 / 20))
    assert wald(trial(), "difference") == 0.2 + z * np.sqrt(2 * 0.24 / 20)


def test_a_normal_linear_model_gets_students_t():
    before, after = np.random.default_rng(0).normal(size=(2, 6))
    data = {"y": np.append(before, after), "x": np.repeat([0, 1], 6), "pair": np.tile(np.arange(6), 2)}
    assert wald(bk.formula("y ~ x", data), "x", level=0.9) == stats.ttest_ind(after, before).confidence_interval(0.9)
    assert wald(bk.formula("y ~ x + strata(pair)", data), "x") == stats.ttest_rel(after, before).confidence_interval()


def test_the_plot_overlays_curves_posterior_and_intervals():
    model = trial()
    (axes,) = model.compare("odds_ratio", seed=1).plot().axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [
        "profile",
        "conditional",
        "posterior",
    ]
    values, heights = axes.lines[1].get_data()
    assert heights == pytest.approx(model.likelihood("odds_ratio", "conditional")(values))
    assert any(tuple(line.get_xdata()) == tuple(model.likelihood("odds_ratio").interval()) for line in axes.lines)


@pytest.mark.parametrize("target", ["p1", "odds_ratio", "1 / odds_ratio", "log(odds_ratio)", "difference"])
def test_curves_with_an_estimate_at_an_end_can_be_drawn_and_exported(target):
    curve = trial(treated=0).likelihood(target)
    limit = next(end.value for end in curve.interval().ends[0] if end.status == "crossed")
    low, high = curve.plot().get_xlim()
    assert low < limit < high
    exported = curve.to_xarray()
    assert exported.likelihood.max() > 0.5 > 0.1 > exported.likelihood.min()
    assert exported.attrs["kind"] == "profile"


def test_users_text_stays_text(tmp_path):
    levels = ["a", "<script>alert(1)</script>", r"$\bad{$"]
    data = {"y": np.random.default_rng(0).normal(size=30), "=g": levels * 10}
    result = bk.formula("y ~ `=g`", data).compare(seed=1)
    page = result.save(tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert all(source.startswith("data:image/png") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    for section in ("Comparison", "Curves", "Model", "Sampler diagnostics", "r_hat", "Seed 1"):
        assert section in page
    cells = [cell for row in csv.DictReader(io.StringIO(result.to_text("csv"))) for cell in row.values()]
    assert not any(cell.startswith("=") for cell in cells)


def test_json_is_strict_even_with_infinite_limits(tmp_path):
    path = trial(treated=20).compare("odds_ratio", posterior=False).save(tmp_path / "table.json")
    profile, _, wald_row, _ = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (profile["upper"], profile["upper_status"], wald_row["lower"]) == ("inf", "unbounded", None)
