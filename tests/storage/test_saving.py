"""Saving a result and loading its policy."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import steadyrl as sr
from steadyrl.planning.job import Round
from steadyrl.simulation.intervals import Estimate
from steadyrl.storage.archive import Archive
from steadyrl.storage.format import Decoder, Encoder


class Tank(sr.NumpyModel):
    """Keep a leaking tank half full."""

    num_actions = 3
    objective = sr.FiniteHorizon(3)
    leak = 0.5

    def reset(self, rng):
        return {"level": rng.random()}

    def step(self, rng, state, action):
        level = self.leak * state["level"] + action / 4
        return sr.Step({"level": level}, -abs(level - 0.5))


LEVELS = {"level": np.linspace(-1, 2, 50)}
GUESSING = """discount: 0.9 states: 2 actions: 2 observations: 2 T: * identity
    O: * 0.8 0.2 0.2 0.8   R: 0 : 0 : * : * 1   R: 1 : 1 : * : * 1"""


def planned(method):
    return sr.plan(Tank(), method, budget=sr.Budget(calls=30_000), evaluation_steps=100)


@pytest.fixture(scope="module")
def result():
    return planned(sr.LeastSquares(samples=300))


@pytest.fixture(scope="module")
def original(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "new" / "tank"
    result.save(folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


@pytest.mark.parametrize(
    "method", [sr.Lavier(), sr.PublishedLavier(samples=300), sr.Lstd(samples=300)]
)
def test_a_planned_policy_acts_exactly_as_before(method, tmp_path):
    before = planned(method)
    before.save(tmp_path)
    after = sr.load(tmp_path, Tank())
    for time in range(3):
        assert np.array_equal(after.q(LEVELS, time), before.policy.q(LEVELS, time))


def test_a_learned_policy_acts_exactly_as_before(tmp_path, monkeypatch):
    monkeypatch.setattr("steadyrl.learning.measuring.default_steps", lambda *_: 500)
    before = sr.learn(Tank(), steps=400)
    before.save(tmp_path)
    policies = before.policy, sr.load(tmp_path, Tank())
    assert np.array_equal(*(policy.probabilities(LEVELS, 1) for policy in policies))
    assert np.array_equal(*(policy.act(LEVELS, 1, key=0) for policy in policies))


def test_a_policy_over_beliefs_acts_exactly_as_before(tmp_path):
    (tmp_path / "guess.pomdp").write_text(GUESSING)
    before = sr.plan(sr.read_pomdp(tmp_path / "guess.pomdp", horizon=3), sr.Exact())
    before.save(tmp_path)
    after = sr.load(tmp_path, sr.read_pomdp(tmp_path / "guess.pomdp", horizon=3))
    steps = [policy.step(None, [(0, 0), (1, 0)], 1) for policy in (before.policy, after)]
    assert steps[0][0].tolist() == steps[1][0].tolist() == [0, 1]
    assert np.array_equal(steps[0][1], steps[1][1])


def test_the_folder_gives_an_account_of_the_run(result, original):
    document = json.loads((original / "result.json").read_text())
    assert (document["format"], document["seed"]) == (2, 0)
    assert document["value"]["mean"] == result.value.mean
    assert document["method"]["fields"]["samples"] == 300
    assert "jax" in document["versions"]
    assert (original / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_a_result_is_overwritten_only_when_asked(result, folder):
    other = replace(result, seed=7)
    with pytest.raises(sr.SteadyError, match="already holds"):
        other.save(folder)
    assert Archive(folder, "result").read()[0]["seed"] == 0
    other.save(folder, overwrite=True)
    assert Archive(folder, "result").read()[0]["seed"] == 7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_actions": 4}, "the actions were"),
        ({"objective": sr.FiniteHorizon(4)}, "the limit on steps was 3, but now 4"),
        ({"reset": lambda rng: {"level": np.zeros(2)}}, "size was 1, but now 2"),
        ({"reset": lambda rng: {"depth": 0.0}}, "parts were"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(original, changes, message):
    with pytest.raises(sr.SteadyError, match=message):
        sr.load(original, Tank(**changes))


def test_other_parameters_are_accepted(original, result):
    policy = sr.load(original, Tank(leak=0.6))
    assert np.array_equal(policy.act(LEVELS, 0), result.policy.act(LEVELS, 0))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("result.json", lambda data: data[:-20], "edited or cut short"),
        ("result.json", lambda data: b"[]", "edited or cut short"),
        ("result.json", lambda data: data.replace(b'"seed": 0', b'"seed": 1'), "edited"),
        ("result.json", lambda data: data.replace(b'"format": 2', b'"format": 3'), "format 3"),
        ("result.safetensors", lambda data: data[:-1], "edited or cut short"),
        ("result.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "edited"),
    ],
)
def test_a_damaged_folder_is_refused(folder, name, damage, message):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(sr.SteadyError, match=message):
        sr.load(folder, Tank())


def test_windows_line_ends_are_no_damage(folder):
    path = folder / "result.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert isinstance(sr.load(folder, Tank()), sr.Policy)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(sr.SteadyError, match="nowhere"):
        sr.load(tmp_path / "nowhere", Tank())


@pytest.mark.parametrize(
    "name",
    ["fractions:Fraction", "steadyrl.storage.saving:Path", "steadyrl.storage.saving:make_room"],
)
def test_only_this_packages_records_can_be_named(folder, name):
    archive = Archive(folder, "result")
    document, arrays = archive.read()
    archive.write(document | {"policy": {"tag": name, "fields": {}}}, arrays)
    with pytest.raises(sr.SteadyError, match="does not know"):
        sr.load(folder, Tank())


def test_data_of_every_kind_comes_back_the_same(tmp_path):
    shared = np.arange(6.0).reshape(2, 3)
    item = {
        "numbers": (1, 2.5, -np.inf, None, True, "text", np.float32(0.1), np.array(3)),
        "arrays": [shared, shared, shared.T, shared[:, ::2], np.zeros((0, 2), bool)],
        "record": Round(1, 2, 0.5, Estimate.exact(1.0)),
    }
    encode, archive = Encoder(describe=None), Archive(tmp_path, "data")
    archive.write({"item": encode(item, "item")}, encode.arrays)
    document, arrays = archive.read()
    back = Decoder(arrays, observer=None)(document["item"])
    assert repr(back) == repr(item)
    assert back["arrays"][0] is back["arrays"][1]
    assert back["arrays"][2].flags.f_contiguous


def test_code_is_never_stored():
    with pytest.raises(sr.SteadyError, match="never code"):
        Encoder(describe=None)([print], "policy")
