"""Planned policies depend only on what is saved with them, and act alike in compiled code."""

import dataclasses
import pickle
import pkgutil
from numbers import Real

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from storage.cases import FORMAT_1, MODELS, behaviour, observations

import steadyrl as sr
from steadyrl import approximation
from steadyrl.planning import lavier
from steadyrl.planning.greedy_policy import on_device
from steadyrl.planning.lavier.anchor_policy import AnchorPolicy, Stage
from steadyrl.planning.lavier.interpolator import AnchorSet, InterpolationSettings
from steadyrl.policy import View

pytestmark = pytest.mark.filterwarnings("error", "ignore:Some observations are not among")

KINDS = ["exact-average", "listed", "anchors", "anchors-stages", "anchors-wide", "regression"]
# These set how the simplex reaches its optimum, in what batches, and how closely.
SOLVER = {"simplex", "lanes", "batches", "TOLERANCES"}


def load(name):
    return sr.load(FORMAT_1 / name, MODELS[name]())


def changed(number):
    """The root makes even a tiny threshold large enough to matter."""
    return number // 2 + 1 if isinstance(number, int) else 0.37 * number**0.1


@pytest.mark.parametrize("name", KINDS)
def test_no_constant_changes_what_a_loaded_policy_does(name, monkeypatch):
    before = behaviour(name, load(name))
    for package in approximation, lavier:
        for found in pkgutil.iter_modules(package.__path__):
            module = pkgutil.resolve_name(f"{package.__name__}.{found.name}")
            for key, value in vars(module).items():
                numeric = key.isupper() and all(isinstance(x, Real) for x in jax.tree.leaves(value))
                if numeric and not SOLVER & {found.name, key}:
                    monkeypatch.setattr(module, key, jax.tree.map(changed, value))
    defaults = tuple(map(changed, dataclasses.astuple(InterpolationSettings())))
    monkeypatch.setattr(InterpolationSettings.__init__, "__defaults__", defaults)
    for key, found in behaviour(name, load(name)).items():
        np.testing.assert_allclose(found, before[key], rtol=1e-9, err_msg=key)


@eqx.filter_jit
def compiled(policy, view, time):
    """What a policy does inside a loop, with features in single precision as a model gives them."""

    def act(_):
        actions = policy.decide(view, jnp.zeros((len(view.allowed), 0)), time, None)[0]
        return actions, policy.norms(view, policy.stage(time)).astype(np.float32)

    return jax.lax.map(act, jnp.arange(1))


def placed(view):
    with jax.enable_x64():
        return jax.device_put(view._replace(features=view.features.astype(np.float32)))


@pytest.mark.parametrize("name", KINDS)
def test_a_policy_acts_in_a_trace_as_on_the_host(name):
    policy, rng = load(name), np.random.default_rng(0)
    twin = policy.for_rollouts() or on_device(policy.stacked)
    for time in range(3):
        view = policy.observer.read(observations(name, rng))
        view = view._replace(features=view.features.astype(np.float32).astype(float))
        [actions], [norms] = compiled(twin, placed(view), jnp.array(time))
        wanted = policy.decide(view, np.zeros((64, 0)), time, None)[0]
        wanted_norms = policy.norms(view, policy.stage(time))
        if hasattr(policy, "tables"):
            wanted[np.isinf(wanted_norms)] = -1
        np.testing.assert_array_equal(actions, wanted)
        np.testing.assert_allclose(norms, wanted_norms, rtol=1e-4)


def test_more_anchors_give_arrays_of_the_same_shapes():
    observer, rng = load("anchors").observer, np.random.default_rng(0)

    def stacked(count):
        rows = rng.normal(size=(count, 2))
        anchors = AnchorSet.of(View(rows, rows, np.ones((count, 3), bool)), rows)
        stage = Stage(rng.normal(size=(count, 3)), np.zeros(3, bool), -float(count))
        policy = on_device(AnchorPolicy(observer, (anchors,), (stage,)).stacked)
        return jax.tree.map(jax.typeof, eqx.filter(policy, eqx.is_array))

    assert eqx.tree_equal(stacked(40), stacked(4000))


@pytest.mark.parametrize("name", ["exact-average", "anchors", "regression"])
def test_a_policy_that_has_acted_survives_pickling(name):
    before = behaviour(name, policy := load(name))
    np.testing.assert_equal(behaviour(name, pickle.loads(pickle.dumps(policy))), before)
