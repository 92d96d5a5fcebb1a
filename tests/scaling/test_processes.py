"""What only a process of its own can show: signals, and several devices."""

import json
import os
import signal
import subprocess
import sys

import pytest
from scaling import models

from steadyrl.cli import main

SHARDED = """
import jax, numpy as np, steadyrl as sr
from steadyrl.approximation import batches
from steadyrl.learning.runners import LocalRunner
from steadyrl.learning.training import Training
from steadyrl.simulation.environments import environment_of

def devices(tree):
    return {device for leaf in jax.tree.leaves(tree) for device in leaf.devices()}

model = sr.problems.ThreeState()
training = Training(environment_of(model), sr.OlPomdp(), 100, 64)
runner, runs = LocalRunner(training, 0), range(training.driver.group_size)
first, second = runner.advance([runs, range(len(runs), 2 * len(runs))])
assert len(devices(first.runs) | devices(second.runs)) == 2
alone = training.advance(training.start(0, second.numbers))
assert devices(alone.runs) != devices(second.runs)
np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(g.runs)) for g in (alone, second)))

used, solve = set(), batches.solve_blocks
batches.solve_blocks = lambda problem, *rest: used.update(devices(problem)) or solve(problem, *rest)
anchors, queries = np.eye(2), np.random.default_rng(0).normal(size=(5000, 2))
np.testing.assert_allclose(sr.min_l1_weights(anchors, queries).norm, abs(queries).sum(1))
assert len(used) == 2

used.clear()
with jax.default_device(chosen := jax.devices()[1]):
    sr.min_l1_weights(anchors, queries)
    used.update(devices([group.runs for group in runner.advance([runs, second.numbers])]))
assert used == {chosen}
"""


def python(*arguments, **variables):
    command, variables = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)


def test_signals_cost_nothing_but_the_piece_in_hand(
    undisturbed, ledger, tmp_path, capsys, monkeypatch
):
    out, calls = str(tmp_path / "out"), str(models.BUDGET.calls)
    command = ["plan", f"{models.__file__}:Drift", "--budget-calls", calls, "--out", out, "--json"]
    killed = python("-m", "steadyrl", *command, SIGNAL="SIGKILL", FAIL_AT="600")
    assert killed.returncode == -signal.SIGKILL
    ended = python("-m", "steadyrl", *command, SIGNAL="SIGTERM", FAIL_AT="9000")
    assert ended.returncode == 128 + signal.SIGTERM
    assert "the best policy so far" in ended.stderr
    assert "Traceback" not in ended.stderr

    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(SystemExit):
        main(command)
    printed = json.loads(capsys.readouterr().out)
    assert (printed["value"]["mean"], printed["samples"]) == (
        undisturbed.value.mean,
        undisturbed.samples,
    )
    assert ledger() < undisturbed.samples + 2100
    assert json.loads((tmp_path / "out/result.json").read_text())["device"] == printed["device"]


@pytest.mark.slow
def test_runs_and_solves_are_spread_over_devices():
    ran = python("-c", SHARDED, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
    assert ran.returncode == 0, ran.stderr
