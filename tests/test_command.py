"""The command, the model scripts, and what a likelihood answer imports."""

import io
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayeskit as bk
from bayeskit.cli import main

MODELS = Path(__file__).parents[1] / "models"
BIRTHS = str(bk.example_path("birthwt"))


def test_from_a_file_with_a_report(tmp_path, capsys, births):
    report = tmp_path / "births.html"
    options = ["--family", "bernoulli", "--target", "exp(smoke)", "--seed", "1", "--format", "csv"]
    assert main(["compare", BIRTHS, "low ~ age + smoke", *options, "--report", str(report)]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = bk.formula("low ~ age + smoke", births, "bernoulli").likelihood("exp(smoke)").interval()
    assert table.method.tolist() == ["profile", "mcmc", "wald"]
    assert (table.lower[0], table.upper[0]) == pytest.approx(tuple(expected))
    assert "Sampler diagnostics" in report.read_text()


def test_a_plan(tmp_path, capsys):
    question = ["plan", str(MODELS / "interim_looks.py"), "--target", "odds_ratio", "--null", "1", "--alternative", "5"]
    assert main([*question, "--truth", "p0=0.3", "--format", "json", "--plot", str(tmp_path / "plan.png")]) == 0
    null, alternative = json.loads(capsys.readouterr().out)
    assert null["method"] == "enumeration" and 0.8 <= min(null["strong"], alternative["strong"]) < 0.85
    assert isinstance(null["n"], int) and (tmp_path / "plan.png").stat().st_size > 10_000
    assert main([*question, "--truth", "p0=high"]) == 2
    assert "NAME=NUMBER" in capsys.readouterr().err
    cox = [str(bk.example_path("gehan")), "time ~ treated", "--family=cox", "--event=relapsed", "--target=treated"]
    question = ["plan", *cox, "--null=0", "--alternative=-1", "--n=40", "--seed=1", "--replicates=100", "--format=csv"]
    assert main([*question, "--censoring=Uniform(5, 20)", "--baseline=Weibull(1.5, beta=10)"]) == 0
    model = bk.formula("time ~ treated", bk.example("gehan"), "cox", event="relapsed")
    plan = model.plan(
        "treated", 0, -1, seed=1, replicates=100, censoring=bk.Uniform(5, 20), baseline=bk.Weibull(1.5, 10)
    )
    assert pd.read_csv(io.StringIO(capsys.readouterr().out)).strong.tolist() == plan.probabilities(40).strong.tolist()
    assert main([*question, "--censoring=20", "--baseline=print('run')"]) == 2
    assert "--baseline" in (output := capsys.readouterr()).err and "run" not in output.out + output.err


def test_from_a_script_whose_output_is_kept_apart(tmp_path, capsys):
    script = tmp_path / "noisy.py"
    script.write_text("print('loading')\n" + (MODELS / "kinetics.py").read_text())
    assert main(["compare", str(script), "--format", "json", "--no-posterior"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert (rows[0]["target"], rows[0]["estimate"]) == ("top", pytest.approx(212.683743))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([BIRTHS, "low ~ smok"], "Did you mean 'smoke'"),
        ([BIRTHS, "low ~ age", "--family", "binomial"], "use --family bernoulli"),
        ([BIRTHS], "Give a formula"),
        (["absent.csv", "y ~ x"], "Cannot read absent.csv"),
        ([BIRTHS, "low ~ age", "--report", "nowhere/out.html"], "no folder"),
        (["empty.py"], "must define `model`"),
        (["broken.py"], "line 2: ZeroDivisionError"),
    ],
)
def test_errors_are_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("empty.py").touch()
    Path("broken.py").write_text("\n1 / 0")
    assert main(["compare", *arguments]) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err


@pytest.mark.parametrize("script", sorted(MODELS.glob("*.py")), ids=lambda path: path.stem)
def test_model_scripts_run(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert all(paradigm in printed for paradigm in ("likelihood", "bayesian", "frequentist"))


def test_a_likelihood_answer_imports_no_compiler_or_plotting():
    code = (
        "import sys, bayeskit as bk; assert 'numpy' not in sys.modules;"
        "bk.formula('low ~ age', bk.example('birthwt'), 'bernoulli').compare(posterior=False);"
        "print(*{'pymc', 'pytensor', 'numba', 'arviz', 'matplotlib', 'xarray'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""
