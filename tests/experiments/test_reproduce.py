import csv
import json
import pickle
from functools import cache

import numpy as np
import pytest

from steadyrl.cli import main
from steadyrl.experiments.catalogue import EXPERIMENTS
from steadyrl.experiments.experiment import DEFAULT
from steadyrl.experiments.reproduction import reproduce

TINY = {
    "two-state": {"runs": 8, "default_runs": 1, "stages": 20},
    "chain": {"runs": 3, "length": 8, "budgets": (16, 4000)},
    "bandit-chain": {"runs": 3, "bandits": 20},
    "three-state": {"runs": 16, "steps": 3000, "periods": (4,)},
}


def tiny(name):
    return EXPERIMENTS[name](**{"default_runs": 0} | TINY[name])


@cache
def result_of(name):
    return reproduce(tiny(name))


@pytest.mark.parametrize(
    ("name", "claim", "first", "second"),
    [
        ("bandit-chain", 1, "LAVIER, C = 1.05", "least squares"),
        ("bandit-chain", 3, "LAVIER, C = 1.05", "LAVIER, C = 1.5"),
    ],
)
def test_a_verdict_turns_when_the_methods_results_are_swapped(name, claim, first, second):
    result = result_of(name)
    swapped = {**result.data, first: result.data[second], second: result.data[first]}
    assert result.findings[claim].verdict == "reproduced"
    assert result.experiment.claims()[claim].judge(swapped).verdict == "not reproduced"


def test_least_squares_and_lstd_grow_by_root_two_along_the_bandits():
    for method in ("least squares", "LSTD"):
        errors = result_of("bandit-chain").data[method].y
        np.testing.assert_allclose(errors[:, 0] / errors[:, 1], np.sqrt(2), rtol=0.02)


def test_losses_on_the_chain_fall_with_samples():
    losses = result_of("chain").data["least squares"].mean
    assert losses[0] > losses[1] >= 0


@pytest.mark.slow
def test_the_line_searches_of_conjpomdp_count_as_steps():
    data = result_of("three-state").data
    steps, searches = data["CONJPOMDP"].x, data["iterations of CONJPOMDP"].y
    assert searches.max() > 0
    assert (steps >= 4 * (1 + 3 * searches)).all()  # a gradient, and two probes at the least


@pytest.mark.slow
def test_smd_and_ol_approach_the_optimum_and_the_gains_move():
    data = result_of("three-state").data
    assert 0.79 < data["OLPOMDP"].mean[-1] < data["SMDPOMDP"].mean[-1] <= 0.8
    assert data["SMD gains, median"].mean[-1] > 2 * data["SMD gains, median"].mean[0]


@pytest.mark.parametrize("name", TINY)
def test_the_files_hold_the_figure_the_claims_and_every_run(name, tmp_path):
    result = result_of(name)
    result.save(tmp_path / name)
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    claims = json.loads((tmp_path / f"{name}.json").read_text())["claims"]
    assert [claim["verdict"] for claim in claims] == [f.verdict for f in result.findings]
    with (tmp_path / f"{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    for series, curves in result.data.items():
        stored = [float(row["y"]) for row in rows if row["series"] == series]
        assert stored == curves.y.ravel().tolist()


def test_the_default_is_an_extra_curve():
    labels = [line.get_label() for line in result_of("two-state").plot().axes[0].lines]
    assert f"{DEFAULT}, 1 run" in labels


@pytest.mark.parametrize("kind", EXPERIMENTS.values())
def test_pieces_have_their_own_names_and_can_be_sent_elsewhere(kind):
    pieces = pickle.loads(pickle.dumps(kind().pieces()))
    assert len({piece.name for piece in pieces}) == len(pieces) > 3


def test_pieces_can_run_in_any_order():
    def backwards(run, pieces):
        return [run(piece) for piece in reversed(pieces)][::-1]

    again = reproduce(tiny("chain"), mapper=backwards)
    assert again.findings == result_of("chain").findings


@pytest.fixture
def tiny_quick(monkeypatch):
    small = EXPERIMENTS["two-state"](runs=2, default_runs=0, stages=10)
    monkeypatch.setattr(EXPERIMENTS["two-state"], "quick", lambda: small)


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["reproduce", *map(str, arguments)])
    return ended.value.code


@pytest.mark.slow
def test_the_command_prints_verdicts_and_replaces_its_own_files(tiny_quick, tmp_path, capsys):
    assert command("two-state", "--quick", "--out", tmp_path) == 0
    assert "The error of least squares rapidly diverges" in capsys.readouterr().out
    assert command("two-state", "--quick", "--out", tmp_path, "--json") == 0
    printed = json.loads(capsys.readouterr().out)
    here = reproduce(EXPERIMENTS["two-state"].quick())
    assert printed["claims"] == here.summary()["claims"]
    assert sorted(printed["files"]) == sorted(map(str, tmp_path.glob("*.*")))


def test_the_command_refuses_a_wrong_name_and_someone_elses_file(tmp_path, capsys):
    assert command("two-states", "--out", tmp_path) == 2
    assert "Did you mean two-state?" in capsys.readouterr().err
    (tmp_path / "chain.csv").write_text("mine")
    assert command("all", "--out", tmp_path) == 2
    assert (tmp_path / "chain.csv").read_text() == "mine"
