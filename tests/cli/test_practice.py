"""The commands that take a rule of the user's own, and those that hand a policy over."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

STALL = '''
import numpy as np
import steadyrl as sr

class Stall(sr.NumpyModel):
    """Up to 3 customers come, who each pay 4. A loaf costs 1.5, so it is best to bake 2."""

    num_actions, objective = 4, sr.Average()

    def reset(self, rng):
        return {"day": 0}

    def outcomes(self, state, loaves):
        sold = np.minimum(np.arange(4), loaves)
        after = {"day": np.full(4, 1 - state["day"])}
        return sr.Step(after, 4 * sold - 1.5 * loaves, metrics={"waste": loaves - sold}), [0.25] * 4

    def step(self, rng, state, loaves):
        sold = min(rng.integers(4), loaves)
        after = {"day": 1 - state["day"]}
        return sr.Step(after, 4 * sold - 1.5 * loaves, metrics={"waste": loaves - sold})

def bake(state, loaves=1):
    return loaves
'''


@pytest.fixture(autouse=True)
def stall(steadyrl):
    Path("stall.py").write_text(STALL)


def test_a_plan_starts_from_a_rule(steadyrl):
    found = json.loads(steadyrl("plan stall.py --start stall.py:bake --json").out)
    assert found["value"]["mean"] == pytest.approx(2)
    assert found["gain"]["mean"] == pytest.approx(2 - 1.5, abs=0.03)


@pytest.mark.slow
def test_a_plan_keeps_a_limit(steadyrl):
    found = json.loads(steadyrl("plan stall.py --at-most waste=0.3 --json").out)
    assert found["value"]["mean"] == pytest.approx(1.5, abs=0.03)
    assert found["prices"]["waste"] == pytest.approx((2 - 1.5) / (0.75 - 0.25), 0.1)


def test_a_rule_is_tuned(steadyrl):
    shown = steadyrl("tune stall.py stall.py:bake loaves=0:3").out
    assert shown.split()[-2:] == ["loaves", "2"]


def test_steps_are_written_and_drawn(steadyrl):
    steadyrl("simulate stall.py:bake --problem stall.py --steps 5 --out s.csv --figure s.png")
    table = pd.read_csv("s.csv")
    assert table.day.tolist() == [0, 1, 0, 1, 0] * 10
    assert (table.reward == 2.5 - 4 * table.waste).all()
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_saved_policy_is_explained_and_exported(steadyrl):
    steadyrl("plan stall.py --out plan")
    assert "action = 2" in steadyrl("explain plan --problem stall.py").out
    assert "day" in steadyrl("export plan plan.onnx --problem stall.py").out
    rows = {"observations": np.float32([[0], [1]])}
    assert onnxruntime.InferenceSession("plan.onnx").run(None, rows)[0].tolist() == [2, 2]
    assert "--overwrite" in steadyrl("export plan plan.onnx --problem stall.py").err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("plan stall.py --at-most waste", "METRIC=NUMBER"),
        ("plan stall.py --at-most late=1", "metrics are waste"),
        ("plan stall.py --start stall.py:absent", "absent"),
        ("tune stall.py stall.py:bake loaves=3", "NAME=LOW:HIGH"),
        ("simulate stall.py:bake", "--problem"),
        ("simulate stall.py:bake --problem stall.py --figure s.gif", ".png"),
    ],
)
def test_mistakes_are_named(steadyrl, command, cause):
    run = steadyrl(command)
    assert run.code == 2
    assert cause in run.err
