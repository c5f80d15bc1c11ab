"""Every example in the manual runs. A page's Python blocks share one namespace."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from bayeskit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if re.search("```(python|sh)", page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, namespace)
    for row in re.findall(r"^\|.*?\|(.*)\|$", text, re.MULTILINE) if page.stem.startswith("coming-from") else ():
        for code in filter(re.compile(r"[.(]").search, re.findall(r"`([^`]*)`", row)):
            eval(code, namespace)
    plt.close("all")
    # Draws vary between machines, but the other rows of a printed table must be as shown.
    printed = capsys.readouterr().out.split()
    for row in re.findall(r"^.* (?:profile|wald) .*(?:1/8|95%)$", text, re.MULTILINE):
        assert " ".join(row.split()) in " ".join(printed)
    for line in re.findall(r"^bayeskit (\w+ .*)$", text, re.MULTILINE):
        command, source, *options = shlex.split(line)
        assert main([command, source if Path(source).exists() else str(ROOT / source), *options]) == 0
