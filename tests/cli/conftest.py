import os
import sys
from typing import NamedTuple

import pytest

from steadyrl.cli import main

SHOP = '''
import numpy as np
import steadyrl as sr

class Shop(sr.NumpyModel):
    """One unit is sold a day, if there is one. The best order brings the stock to exactly 1."""

    num_actions = 2
    action_values = ("wait", "order")
    objective = sr.Discounted(0.5)
    price = 3.0

    def reset(self, rng):
        return {"stock": 0, "open": True}

    def outcomes(self, state, action):
        stock = min(state["stock"] + action, 3)
        after = {"stock": [max(stock - 1, 0)], "open": [True]}
        return sr.Step(after, [self.price * (stock > 0) - action - 5]), [1.0]

    def step(self, rng, state, action):
        after, (reward,), *_ = self.outcomes(state, action)[0]
        return sr.Step({name: values[0] for name, values in after.items()}, reward)

    def sample_state(self, rng):
        return {"stock": int(rng.integers(4)), "open": True}
'''


class Run(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def steadyrl(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in a folder that holds shop.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("steadyrl.planning.exact._START_DRAWS", 64)
    (tmp_path / "shop.py").write_text(SHOP)

    def run(command):
        with pytest.raises(SystemExit) as ending:
            main(command.split())
        return Run(ending.value.code, *capsys.readouterr())

    return run
