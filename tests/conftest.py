import os

# Two test processes share the cores, and small problems gain nothing from more threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import matplotlib
import pytest
from hypothesis import HealthCheck, Phase, settings

import bayeskit as bk

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize="EXPLORE" not in os.environ,
    max_examples=int(os.environ.get("EXPLORE", 15)),
    deadline=None,
    database=None,
    phases=[Phase.generate],  # The cases are small already, and shrinking one takes minutes.
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def births():
    return bk.example("birthwt")
