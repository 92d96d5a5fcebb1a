import pytest
from matplotlib.figure import Figure
from scaling.models import BUDGET, Drift

import steadyrl as sr
from steadyrl.learning.result import LearnResult
from steadyrl.planning.result import PlanResult


@pytest.fixture(autouse=True)
def blank_figures(monkeypatch):
    for result in PlanResult, LearnResult:
        monkeypatch.setattr(result, "plot", lambda _: Figure((1, 1)))


@pytest.fixture
def ledger(monkeypatch, tmp_path):
    """The number of calls that `Drift` has had."""
    path = tmp_path / "ledger"
    path.touch()
    monkeypatch.setenv("LEDGER", str(path))
    return lambda: path.stat().st_size


@pytest.fixture(scope="session")
def undisturbed():
    return sr.plan(Drift(), budget=BUDGET)
