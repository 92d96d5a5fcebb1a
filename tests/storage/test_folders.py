"""A folder never hands back a stale result, and never loses a file."""

import warnings

import jax.numpy as jnp
import numpy as np
import pytest

import steadyrl as sr
from steadyrl.planning.result import PlanResult
from steadyrl.storage.checkpoints import Out

pytestmark = pytest.mark.filterwarnings("ignore:The job in .* (resumes|is reused)")
QUICK = {"budget": sr.Budget(calls=20_000), "evaluation_steps": 500}
OUTSIDE = {"fine": 1.0, "calls": 0}


class Machine(sr.NumpyModel):
    """Pays a fine at a wear of 5, or 3 to renew before."""

    num_actions = 2
    objective = sr.Average()

    def reset(self, rng):
        return 0

    def step(self, rng, wear, renew):
        OUTSIDE["calls"] += 1
        if renew or wear == 5:
            return sr.Step(0, -3.0 if renew else -OUTSIDE["fine"])
        return sr.Step(wear + 1, 0.0)


class CompiledMachine(sr.Model):
    num_actions = 2
    objective = sr.Average()

    def reset(self, key):
        return 0

    def step(self, key, wear, renew):
        cost = jnp.where(renew, 3.0, OUTSIDE["fine"] * (wear == 5))
        return sr.Step(jnp.where(renew | (wear == 5), 0, wear + 1), -cost)


class Pick(sr.NumpyModel):
    num_actions = 2
    objective = sr.Discounted(0.5)
    good = 0

    def reset(self, rng):
        return 0

    def step(self, rng, state, action):
        return sr.Step(0, float(action == self.good))


def stop_before_measuring(progress):
    if "measuring" in progress.activity:
        raise KeyboardInterrupt


@pytest.mark.parametrize("model", [Machine(), CompiledMachine()])
@pytest.mark.parametrize("finished", [True, False])
def test_a_change_outside_the_model_is_noticed(model, finished, tmp_path, monkeypatch):
    if finished:
        sr.plan(model, out=tmp_path, **QUICK)
    else:
        with pytest.raises(KeyboardInterrupt):
            sr.plan(model, out=tmp_path, progress=stop_before_measuring, **QUICK)
    monkeypatch.setitem(OUTSIDE, "fine", 1000.0)
    with pytest.raises(sr.SteadyError, match="already holds another job"):
        sr.plan(model, out=tmp_path, **QUICK)
    assert sr.plan(model, out=Out(tmp_path, overwrite=True), **QUICK).policy.act([5]) == [1]


def test_an_interrupted_overwrite_gives_the_new_policy_and_keeps_the_old(tmp_path):
    sr.plan(Pick(good=0), out=tmp_path, **QUICK)
    with pytest.raises(KeyboardInterrupt):
        sr.plan(Pick(good=1), out=Out(tmp_path, True), progress=stop_before_measuring, **QUICK)
    with pytest.warns(UserWarning, match="unfinished"):
        assert sr.load(tmp_path, Pick()).act([0]) == [1]
    assert sr.load(tmp_path / "steadyrl-checkpoints" / "replaced", Pick()).act([0]) == [0]


def test_a_finished_job_restores_its_files(tmp_path):
    sr.plan(Pick(), out=tmp_path, **QUICK)
    (tmp_path / "result.safetensors").unlink()
    sr.plan(Pick(), out=tmp_path, **QUICK)
    assert sr.load(tmp_path, Pick()).act([0]) == [0]


def test_a_result_saved_over_a_job_is_set_aside(tmp_path):
    sr.plan(Pick(good=0), out=tmp_path, **QUICK)
    sr.plan(Pick(good=1), **QUICK).save(tmp_path, overwrite=True)
    with pytest.warns(UserWarning, match="is now in"):
        sr.plan(Pick(good=0), out=tmp_path, **QUICK)
    assert sr.load(tmp_path, Pick()).act([0]) == [0]
    assert sr.load(tmp_path / "earlier-1", Pick()).act([0]) == [1]


def test_a_users_own_figure_is_never_replaced(tmp_path):
    (tmp_path / "figure.png").write_bytes(b"mine")
    for good in 0, 1:
        sr.plan(Pick(good=good), out=Out(tmp_path, overwrite=True), **QUICK)
    assert (tmp_path / "figure.png").read_bytes() == b"mine"
    assert (tmp_path / "figure-steadyrl.png").read_bytes().startswith(b"\x89PNG")


def test_every_call_is_counted_and_saving_makes_none(tmp_path, monkeypatch):
    monkeypatch.setitem(OUTSIDE, "calls", 0)
    result = sr.plan(Machine(), out=tmp_path / "job", **QUICK)
    result.save(tmp_path / "copy")
    assert OUTSIDE["calls"] == result.samples <= 20_000
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_an_error_in_the_figure_does_not_fail_the_job(tmp_path, monkeypatch):
    monkeypatch.setattr(PlanResult, "plot", lambda _: 1 / 0)
    with pytest.warns(UserWarning, match="has no figure"):
        sr.plan(Pick(), out=tmp_path, **QUICK)
    assert sr.load(tmp_path, Pick()).act([0]) == [0]


def test_a_run_in_which_no_episode_ended_has_a_figure(tmp_path):
    with warnings.catch_warnings(action="error", category=UserWarning):
        sr.learn(Endless(), sr.OlPomdp(), steps=50, out=tmp_path)
    assert (tmp_path / "figure.png").exists()


class Endless(CompiledMachine):
    objective = sr.Episodic(100)


class Pair(sr.NumpyModel):
    num_actions = 2
    objective = sr.Episodic(1)
    order = "ab"

    def reset(self, rng):
        return {"a": rng.normal(), "b": rng.normal()}

    def features(self, state):
        return [state[name] for name in self.order]

    def step(self, rng, state, action):
        return sr.Step(state, action * state["a"] + 0.01 * rng.normal(), True)


@pytest.mark.parametrize("method", [sr.Lavier(), sr.LeastSquares(samples=300), sr.OlPomdp()])
def test_reordered_features_are_refused(method, tmp_path, monkeypatch):
    monkeypatch.setattr("steadyrl.learning.measuring.default_steps", lambda *_: 500)
    if isinstance(method, sr.OlPomdp):
        result = sr.learn(Pair(), method, steps=100, out=tmp_path)
    else:
        result = sr.plan(Pair(), method, out=tmp_path, **QUICK)
    rows = [{"a": 1.0, "b": -1.0}]
    assert np.array_equal(sr.load(tmp_path, Pair()).act(rows), result.policy.act(rows))
    with pytest.raises(sr.SteadyError, match="the features of"):
        sr.load(tmp_path, Pair(order="ba"))
