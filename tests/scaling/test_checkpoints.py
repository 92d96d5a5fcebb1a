import errno
import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scaling.models import (
    BUDGET,
    STATES,
    CompiledDrift,
    Drift,
    assert_same_learning,
    assert_same_plan,
)

import steadyrl as sr
from steadyrl.experiments.reproduction import reproduce
from steadyrl.experiments.two_state import TwoStateExperiment
from steadyrl.simulation.managed import request_key
from steadyrl.storage.archive import Series
from steadyrl.storage.journal import FileJournal

# The share of the calls that is replayed, and the piece that was in hand.
REPLAYED, PIECE = 0.05, 1024
pytestmark = pytest.mark.filterwarnings("ignore:The job in .* (resumes|is reused)")


def interrupt_at(words="", fraction=0.0):
    def report(progress):
        if words in progress.activity and (progress.fraction or 0) >= fraction:
            raise KeyboardInterrupt

    return report


@pytest.fixture
def stopped(tmp_path):
    """A folder whose job was interrupted in its third round."""
    with pytest.raises(KeyboardInterrupt):
        sr.plan(Drift(), budget=BUDGET, out=tmp_path / "out", progress=interrupt_at("round 3: j"))
    return tmp_path / "out"


@pytest.fixture
def eager(monkeypatch):
    """Learning writes a checkpoint after every chunk."""
    monkeypatch.setattr("steadyrl.learning.schedule.Learning.interval", 0)
    monkeypatch.setattr("steadyrl.learning.measuring.default_steps", lambda *_: 500)


@pytest.mark.parametrize("share", [0.03, 0.6, 0.97])
def test_a_failed_job_resumes_without_buying_its_samples_again(
    share, undisturbed, ledger, tmp_path, monkeypatch
):
    monkeypatch.setenv("FAIL_AT", str(int(share * undisturbed.samples)))
    with pytest.raises(ZeroDivisionError):
        sr.plan(Drift(), budget=BUDGET, out=tmp_path / "out")
    assert_same_plan(sr.plan(Drift(), budget=BUDGET, out=tmp_path / "out"), undisturbed)
    assert ledger() <= (1 + REPLAYED) * undisturbed.samples + PIECE


def test_an_exception_names_its_step_and_carries_the_best_policy(undisturbed):
    class Fragile(Drift):
        armed = False

        def step(self, rng, state, action):
            if self.armed and action == 2:
                raise ValueError(repr(state))
            return super().step(rng, state, action)

    model = Fragile()
    with pytest.raises(ValueError) as caught:
        sr.plan(
            model,
            budget=BUDGET,
            progress=lambda p: setattr(model, "armed", "measuring" in p.activity),
        )
    assert f"action 2 in state {caught.value.args[0]}" in caught.value.__notes__[0]
    np.testing.assert_array_equal(caught.value.policy.q(STATES), undisturbed.policy.q(STATES))


def test_an_unfinished_folder_gives_its_best_policy(tmp_path):
    with pytest.raises(KeyboardInterrupt) as caught:
        sr.plan(Drift(), budget=BUDGET, out=tmp_path, progress=interrupt_at("round 2"))
    with pytest.warns(UserWarning, match="unfinished"):
        policy = sr.load(tmp_path, Drift())
    np.testing.assert_array_equal(policy.q(STATES), caught.value.policy.q(STATES))


def test_a_finished_job_is_not_done_again(undisturbed, ledger, tmp_path):
    sr.plan(Drift(), budget=BUDGET, out=tmp_path / "out")
    before = ledger()
    with pytest.warns(UserWarning, match="is reused, and its value was measured again"):
        again = sr.plan(Drift(), budget=BUDGET, out=tmp_path / "out")
    assert again.resumed
    assert_same_plan(again, undisturbed)
    assert ledger() < 1.25 * before


def test_a_compiled_model_resumes_after_its_last_round(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        sr.plan(CompiledDrift(), budget=BUDGET, out=tmp_path, progress=interrupt_at("round 3"))
    reports = []
    resumed = sr.plan(CompiledDrift(), budget=BUDGET, out=tmp_path, progress=reports.append)
    assert reports[0].activity.startswith("round 3")
    assert_same_plan(resumed, sr.plan(CompiledDrift(), budget=BUDGET))


def test_another_job_is_refused(stopped, monkeypatch):
    with pytest.raises(sr.SteadyError, match="seed was 0, not 1"):
        sr.plan(Drift(), budget=BUDGET, seed=1, out=stopped)
    with pytest.raises(sr.SteadyError, match=r"model.noise was 0.3, not 0.4"):
        sr.plan(Drift(noise=0.4), budget=BUDGET, out=stopped)
    with pytest.raises(sr.SteadyError, match="method was Auto"):
        sr.learn(Drift(), steps=1000, out=stopped)
    monkeypatch.setattr(Drift, "step", lambda self, rng, state, action: sr.Step(state, 1.0))
    with pytest.raises(sr.SteadyError, match="other results for the same seeds"):
        sr.plan(Drift(), budget=BUDGET, out=stopped)


def test_a_saved_result_is_not_replaced(undisturbed, tmp_path):
    undisturbed.save(tmp_path)
    with pytest.raises(sr.SteadyError, match="already holds a result"):
        sr.plan(Drift(), budget=BUDGET, out=tmp_path)


def test_a_folder_takes_one_job_at_a_time(tmp_path):
    def intrude(_):
        sr.plan(Drift(), budget=BUDGET, out=tmp_path)

    with pytest.raises(sr.SteadyError, match="Another process is at work"):
        sr.plan(Drift(), budget=BUDGET, out=tmp_path, progress=intrude)


def test_a_full_disk_leaves_the_last_checkpoint_whole(stopped, undisturbed, monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = Series.within(stopped).latest()[0]
    with monkeypatch.context() as patch, pytest.raises(sr.SteadyError, match="No space") as caught:
        patch.setattr(os, "fsync", refuse)
        sr.plan(Drift(), budget=BUDGET, out=stopped)
    assert caught.value.policy is not None
    assert Series.within(stopped).latest()[0] == before
    assert_same_plan(sr.plan(Drift(), budget=BUDGET, out=stopped), undisturbed)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(stopped, undisturbed):
    newest = max(Series.within(stopped).folder.glob("*.safetensors"))
    newest.write_bytes(newest.read_bytes()[:100])
    reports = []
    resumed = sr.plan(Drift(), budget=BUDGET, out=stopped, progress=reports.append)
    assert reports[0].activity.startswith("round 2")
    assert_same_plan(resumed, undisturbed)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(cut=st.floats(0, 1))
def test_a_journal_cut_anywhere_keeps_its_whole_records(tmp_path_factory, cut):
    path, key = tmp_path_factory.mktemp("journal") / "journal", request_key("a request")
    journal = FileJournal(path)
    for number in range(4):
        journal.record(key, {"number": np.array(number)})
    size = path.stat().st_size
    os.truncate(path, kept := int(cut * size))
    FileJournal(path).record(key, {"number": np.array(9)})
    recalled = [record["number"].item() for record in FileJournal(path).recall(key)]
    assert recalled == [*range(4 * kept // size), 9]
    shutil.rmtree(path.parent)


@pytest.mark.parametrize(
    ("model", "method", "runs"),
    [(Drift(), sr.SmdActorCritic(), 2), (CompiledDrift(), sr.OlPomdp(), 70)],
)
def test_learning_resumes_exactly(model, method, runs, eager, tmp_path):
    def learn(**options):
        return sr.learn(model, method, steps=1000, runs=runs, **options)

    for fraction in 0.3, 0.95:
        with pytest.raises(KeyboardInterrupt) as caught:
            learn(out=tmp_path, progress=interrupt_at(fraction=fraction))
        assert caught.value.policy.act(STATES).shape == STATES.shape
    reports = []
    assert_same_learning(learn(out=tmp_path, progress=reports.append), learn())
    assert reports[0].fraction > 0.95


def test_an_outside_environment_resumes_at_a_new_episode(eager, tmp_path):
    def learn(**options):
        return sr.learn(
            sr.from_gymnasium("CartPole-v1"), sr.OlPomdp(), steps=100, out=tmp_path, **options
        )

    with pytest.raises(KeyboardInterrupt):
        learn(progress=interrupt_at(fraction=0.5))
    reports = []
    with pytest.warns(UserWarning, match="resumes at a new episode"):
        assert learn(progress=reports.append).samples == 100
    assert reports[0].fraction > 0.5


def test_an_experiment_runs_only_the_pieces_that_it_lacks(tmp_path):
    experiment, ran = TwoStateExperiment(runs=2, default_runs=0, stages=4, samples=20), []

    def noting(function, pieces):
        ran.extend(piece.name for piece in pieces)
        return map(function, pieces)

    with pytest.raises(KeyboardInterrupt):
        reproduce(
            experiment, journal=FileJournal(tmp_path / "j"), progress=interrupt_at(fraction=0.75)
        )
    resumed = reproduce(experiment, mapper=noting, journal=FileJournal(tmp_path / "j"))
    assert ran == [experiment.pieces()[-1].name]
    np.testing.assert_equal(resumed.data, reproduce(experiment).data)
