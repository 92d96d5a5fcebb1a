import pytest
from scaling.models import BUDGET, Drift

import steadyrl as sr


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
