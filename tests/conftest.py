import os

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import bayeskit as bk

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize="EXPLORE" not in os.environ,
    max_examples=int(os.environ.get("EXPLORE", 25)),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def births():
    return bk.example("birthwt")
