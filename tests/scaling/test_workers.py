import os
import sys
import threading
import time
import traceback
from contextlib import nullcontext

import jax
import numpy as np
import psutil
import pytest
from scaling.models import BUDGET, Drift, assert_same_learning, assert_same_plan

import steadyrl as sr
from steadyrl.cli.sources import Source
from steadyrl.parallel import Executor, worker_pool
from steadyrl.planning.lavier.interpolator import AnchorSet
from steadyrl.policy import View
from steadyrl.simulation.host import HostSimulator
from steadyrl.simulation.managed import managed
from steadyrl.simulation.noise import draw_seeds

OWN_FILE = """
import os
import steadyrl as sr
from neighbour_of_own import reward

class Own(sr.NumpyModel):
    num_actions = 2
    objective = sr.FiniteHorizon(2)

    def reset(self, rng):
        return 0.0

    def step(self, rng, state, action):
        return sr.Step(state, reward(os.getpid()))
"""


@pytest.fixture(scope="module")
def cluster():
    with worker_pool(2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    return cluster._client


@pytest.fixture(params=["local", "joined"])
def workers(request, cluster, client, monkeypatch):
    """The same processes, as a job's own cluster and as a user's."""
    client.wait_for_workers(2)
    if request.param == "local":
        monkeypatch.setattr("steadyrl.jobs.job.worker_pool", lambda _: nullcontext(cluster))
    return client.scheduler.address


@pytest.fixture
def sharing_all(monkeypatch):
    """Workers get even the quick calls of these tests, unless a batch is tiny."""
    monkeypatch.setattr("steadyrl.simulation.managed._CHEAP_CALL", 1e-9)
    monkeypatch.setattr("steadyrl.simulation.managed._DISPATCH_SECONDS", 1e-3)


class Homesick(Drift):
    """Goes wrong only on a worker."""

    home = os.getpid()

    def attend(self):
        if os.getpid() != self.home:
            self.away()

    def away(self):
        raise LookupError("far from home")


def test_a_local_cluster_stays_on_loopback(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert sum(socket.status == "LISTEN" for socket in sockets) >= 3
    assert {end.ip for s in sockets for end in (s.laddr, s.raddr) if end} == {"127.0.0.1"}


def test_workers_start_on_the_cpu_and_take_the_callers_settings(cluster):
    def settings(_):
        return jax.config.jax_platforms, jax.numpy.zeros(1).dtype, np.geterr()["over"]

    with jax.enable_x64(), np.errstate(over="raise"):
        for run in (cluster.map, cluster.scatter):
            assert list(run(settings, range(2))) == [("cpu", np.float64, "raise")] * 2


def test_a_local_cluster_sets_no_variable_and_its_loss_is_reported(monkeypatch):
    for name in ("JAX_PLATFORMS", "OMP_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED"):
        monkeypatch.delenv(name, raising=False)
    before = dict(os.environ)
    with worker_pool(2) as cluster:
        [supervisor] = cluster.map(lambda _: os.getppid(), [0])
        assert os.environ == before
        with pytest.raises(sr.SteadyError, match="gone away"):
            list(cluster.map(lambda _: psutil.Process(supervisor).kill() or time.sleep(60), [0]))
    assert os.environ == before


def test_a_workers_exception_comes_back_with_its_frames_and_step(workers, sharing_all):
    with pytest.raises(LookupError) as caught:
        sr.plan(Homesick(), budget=BUDGET, workers=workers)
    assert "in state" in caught.value.__notes__[0]
    assert traceback.extract_tb(caught.tb)[-1].line == 'raise LookupError("far from home")'


def test_a_model_reaches_workers_without_its_files(client, sharing_all, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "own.py").write_text(OWN_FILE)
    mark = tmp_path / "called"
    (tmp_path / "neighbour_of_own.py").write_text(
        f"reward = lambda pid: (pid == {os.getpid()} or open({str(mark)!r}, 'w').close(), 1.0)[1]"
    )
    model = Source(f"{tmp_path}/own.py:Own", {}).model()
    for file in tmp_path.glob("*.py"):
        file.unlink()
    assert sr.evaluate(model, lambda _: 0, steps=20_000, workers=client).mean == 2
    assert mark.exists()


def test_runs_do_not_depend_on_workers(client, monkeypatch):
    monkeypatch.setattr("steadyrl.learning.measuring.default_steps", lambda *_: 500)
    job = {"method": sr.OlPomdp(), "steps": 200, "runs": 3}
    assert_same_learning(sr.learn(Drift(), workers=client, **job), sr.learn(Drift(), **job))


def test_a_jax_model_from_a_script_keeps_its_parameters_on_workers(client):
    class Till(sr.Model):
        price: float = 1.0
        num_actions = 1
        objective = sr.FiniteHorizon(5)

        def reset(self, key):
            return 0.0

        def step(self, key, state, action):
            return sr.Step(state, self.price)

    result = sr.learn(Till(9.0), sr.OlPomdp(), steps=20, runs=70, workers=client)
    assert (result.history[-1].values == 45).all()


def test_a_fault_in_a_workers_run_keeps_its_policy(client):
    class Spoilt(Drift):
        def step(self, rng, state, action):
            return sr.Step(state + 1, np.nan if state > 20 else 0.0)

    with pytest.raises(sr.LearningError, match="NaN") as caught:
        sr.learn(Spoilt(objective=sr.Average()), sr.OlPomdp(), steps=50, runs=2, workers=client)
    assert caught.value.policy.act([0.0]).shape == (1,)


def test_weights_do_not_depend_on_workers(client):
    rng = np.random.default_rng(0)
    anchors, queries = (
        View(rows, rows, rows < np.inf) for rows in np.split(rng.normal(size=(383, 1)), [50])
    )
    interpolator = AnchorSet.of(anchors, anchors.features).interpolator
    with worker_pool(client) as executor:
        shared = interpolator.locate(queries, executor).weights
    np.testing.assert_equal(shared.toarray(), interpolator.locate(queries).weights.toarray())


def test_a_plan_does_not_depend_on_a_killed_worker(workers, sharing_all, undisturbed, tmp_path):
    class Mortal(Homesick):
        def away(self):
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                return
            psutil.Process().kill()

    assert_same_plan(sr.plan(Mortal(), budget=BUDGET, workers=workers), undisturbed)
    assert (tmp_path / "killed").exists()


def test_cheap_calls_start_no_cluster(undisturbed, monkeypatch):
    monkeypatch.setattr("distributed.LocalCluster", None)
    monkeypatch.setattr("steadyrl.simulation.managed._CHEAP_CALL", 0.1)  # even on a busy machine
    assert_same_plan(sr.plan(Drift(), budget=BUDGET, workers=4), undisturbed)


class Ragged(Drift):
    def outcomes(self, state, action):
        count = 1 + int(state)
        return sr.Step(state + np.arange(count), np.ones(count)), np.full(count, 1 / count)

    def step_batch(self, rng, states, actions):
        return self.step(rng, states, actions)


class Seven(Executor):
    count, remote = 7, True


def test_cutting_a_batch_up_changes_nothing(monkeypatch):
    monkeypatch.setattr("steadyrl.simulation.managed._CHEAP_CALL", 1e-9)
    monkeypatch.setattr("steadyrl.simulation.managed._DISPATCH_SECONDS", 0)
    seeds, states = draw_seeds(np.random.default_rng(0), 20), np.arange(12.0)[:, None]
    actions, whole = np.arange(12) % 3, HostSimulator(Ragged())
    monkeypatch.setattr("steadyrl.simulation.managed._OWN_ROWS", 2)
    with managed(whole, Seven(), journalled=True) as cut:
        for ask in (
            lambda simulator: simulator.reset(seeds),
            lambda simulator: simulator.outcomes(states, actions),
            lambda simulator: simulator.branch(seeds, states, actions),
            lambda simulator: simulator.step(seeds[:0], states[:0], actions[:0]),
        ):
            np.testing.assert_equal(ask(cut), ask(whole))


@pytest.mark.parametrize(
    ("model", "workers", "message"),
    [
        (Drift(), 0, "at least 1"),
        (Drift(), 2.5, "whole number"),
        (Drift(), [2], "Dask Client"),
        (Drift(wait=threading.Lock()), 2, "cannot be sent to workers"),
    ],
)
def test_mistakes_are_explained(model, workers, message):
    with pytest.raises(sr.SteadyError, match=message):
        sr.plan(model, workers=workers)
