"""A few sets of the sweep in `benchmarks/` for each family: every limit lies on the cut-off, by brute force."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sweep import FAMILIES, run


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=max(settings().max_examples // 12, 2))
@given(st.integers(0, 10**6))
def test_awkward_data(family, seed):
    outcome, detail, _ = run((family, seed))
    assert outcome in ("right", "no maximum"), detail


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        pytest.param("laplace", 808, id="a level top is not an infinite estimate"),
        pytest.param("student_t", 1867, id="a scale of zero with a finite supremum"),
        pytest.param("cauchy", 497, id="a stride lands on a lower ridge"),
        pytest.param("negative_binomial", 3555, id="a finite dispersion is better at the limit"),
    ],
)
def test_known_traps(family, seed):
    assert run((family, seed))[:2] == ("right", "")
