"""The executors that need no Dask, and XLA's flags."""

import os
import signal
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import steadyrl as sr
from steadyrl import xla
from steadyrl.parallel import Processes, Threads, cpu_count


def settings(_):
    return (
        jnp.zeros(1).dtype,
        jax.random.key(0).dtype.name,
        "HIGHEST" in str(jax.make_jaxpr(jnp.dot)(np.ones(2), np.ones(2))),
        np.geterr()["divide"],
    )


def test_threads_inherit_the_callers_settings():
    threads = Threads(2)
    with (
        jax.enable_x64(),
        jax.default_prng_impl("rbg"),
        jax.default_matmul_precision("highest"),
        np.errstate(divide="raise"),
    ):
        assert set(threads.map(settings, range(2))) == {
            (np.dtype(float), "key<rbg>", True, "raise")
        }
    assert set(threads.map(settings, range(2))) == {(np.dtype("f4"), "key<fry>", False, "warn")}
    with jax.debug_nans(), pytest.raises(FloatingPointError):
        list(threads.map(jnp.log, [1.0, -1.0]))


def test_every_run_of_a_learner_keeps_the_callers_precision():
    seen = set()

    class Precise(sr.Model):
        num_actions, objective = 2, sr.Average()

        def reset(self, key):
            return jnp.zeros(())

        def step(self, key, state, action):
            seen.add(jnp.zeros(()).dtype)
            return sr.Step(state, action * 1.0)

    with jax.enable_x64():
        sr.learn(Precise(), steps=200, runs=2)
    assert seen == {np.dtype(float)}


def test_processes_inherit_settings_and_a_killed_one_is_reported(monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    before = dict(os.environ)
    with Processes(1) as processes:
        assert list(processes.map(os.getenv, ["JAX_PLATFORMS"])) == ["cpu"]
        assert os.environ == before
        with jax.enable_x64():
            assert list(processes.map(jax.dtypes.canonicalize_dtype, [float])) == [np.float64]
        with pytest.raises(ValueError, match="invalid literal"):
            list(processes.map(int, ["one"]))
        # It dies at some point in a stream of large results, most likely while it writes one.
        list(processes.map(signal.alarm, [1]))
        with pytest.raises(sr.SteadyError, match="ended abruptly"):
            sum(map(len, processes.map(bytes, [10**7] * 10_000)))


def test_busy_processes_end_with_their_block():
    began = time.perf_counter()
    with Processes(1) as processes:
        next(processes.map(time.sleep, [0, 600]))
    assert time.perf_counter() - began < 300


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity on this system")
def test_only_allowed_cores_count():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert cpu_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("in_file", [False, True])
def test_fusing_loops_keeps_the_users_flags(in_file, monkeypatch, tmp_path):
    own = "--xla_force_host_platform_device_count=1"
    (tmp_path / "flags").write_text(own)
    monkeypatch.setenv("XLA_FLAGS", str(tmp_path / "flags") if in_file else own)
    xla.fuse_loops()
    xla.fuse_loops()
    ours, theirs = os.environ["XLA_FLAGS"].split()
    assert "small_while_loop" in ours
    assert theirs == own
