"""`plan`, `learn`, `evaluate` and `problems`, as a user runs them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import steadyrl as sr
from steadyrl.cli.text import number
from steadyrl.problems.heuristics import heuristics
from steadyrl.problems.references import references

PLAN_SHOP = "plan shop.py:Shop --method exact"


def test_help_does_not_import_jax():
    command = [sys.executable, "-X", "importtime", "-m", "steadyrl", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "plan" in done.stdout
    assert "typer" in done.stderr
    assert not re.search(r"\| +(jax|numpy)$", done.stderr, re.MULTILINE)


def test_json_is_one_object_of_rewards(steadyrl):
    run = steadyrl(f"{PLAN_SHOP} --set price=4 --json")
    printed = json.loads(run.out)
    value = printed["value"]
    assert [value["low"], value["mean"], value["high"]] == pytest.approx([-4] * 3)
    assert printed["samples"] > 0
    assert printed["seconds"] > 0
    assert "calls" in run.err


def test_people_see_a_cost_beside_the_optimum_and_the_heuristic(steadyrl):
    out = steadyrl("plan lost-sales --set lead_time=1 --method exact").out
    assert "Average cost" in out
    assert re.search(r"This policy +4\.0407\d* +exact", out)
    assert re.search(r"Optimum +4\.0407 +within noise", out)
    assert re.search(r"base-stock +4\.\d+ +\S+ to ", out)
    assert re.search(r"order up to \d+ ", out)


def test_the_search_finds_the_published_capped_base_stock_cost():
    model = sr.problems.LostSales(lead_time=6)
    level, cap = heuristics(model)[0].rule.keywords.values()
    value = sr.evaluate(model, lambda state: (level - state.sum()).clip(0, cap))
    assert value.mean == pytest.approx(-5.04, abs=0.03)


def test_references_are_only_for_the_exact_model():
    class Dearer(sr.problems.Perishable):
        pass

    assert references(sr.problems.Perishable(life=3, issuing="fifo"))[0].low == -1479.059
    assert references(sr.problems.Perishable(life=6)) == references(Dearer()) == []


def test_a_policy_is_evaluated_in_another_process_with_its_settings(steadyrl):
    steadyrl(f"{PLAN_SHOP} --set price=4 --out a")
    arguments = ["evaluate", "a", "--problem", "shop.py:Shop", "--steps", "100", "--json"]
    done = subprocess.run([sys.executable, "-m", "steadyrl", *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["value"]["mean"] == pytest.approx(-4)


def test_several_policies_are_compared(steadyrl):
    steadyrl(f"{PLAN_SHOP} --out good")
    steadyrl(f"{PLAN_SHOP} --set price=0 --out idle")
    run = steadyrl("evaluate good idle --problem shop.py:Shop --steps 100")
    assert re.search(r"good +6\.0+ .* best", run.out)
    assert re.search(r"idle +10\.0+ .* worse by 4", run.out)
    assert "idle was made for price=0" in run.err


def test_a_folder_never_runs_the_users_code(steadyrl):
    steadyrl(f"{PLAN_SHOP} --out a")
    Path("shop.py").write_text("raise AssertionError")
    run = steadyrl("evaluate a")
    assert run.code == 2
    assert "--problem shop.py:Shop" in run.err


@pytest.mark.parametrize("problem", ["gym:FrozenLake-v1", "two.mdp"])
def test_data_and_registered_environments_need_no_naming_again(steadyrl, problem):
    Path("two.mdp").write_text("discount: 0.5 states: 2 actions: 1 T: 0 uniform R: 0 : 1 : * 1")
    planned = json.loads(steadyrl(f"plan {problem} --method exact --out a --json").out)
    measured = json.loads(steadyrl("evaluate a --steps 20000 --json").out)
    assert measured["value"]["mean"] == pytest.approx(planned["value"]["mean"], abs=0.08)


def test_a_built_in_saved_from_python_needs_no_naming_again(steadyrl):
    sr.plan(sr.problems.LostSales(lead_time=1), sr.Exact()).save("a")
    assert (
        json.loads(steadyrl("evaluate a --steps 1000 --json").out)["settings"]["lead_time"] == "1"
    )


def test_learn_uses_the_papers_settings_on_the_papers_problem(steadyrl):
    run = steadyrl("learn three-state --method smd-pomdp --steps 1e3 --runs 2 --out a")
    assert "as in the paper" in run.out
    assert json.loads(Path("a/result.json").read_text())["method"]["fields"]["meta_gain"] == 1


def test_an_existing_result_is_refused_before_any_work(steadyrl):
    steadyrl(f"{PLAN_SHOP} --out a")
    refused = steadyrl(f"{PLAN_SHOP} --out a --seed 1")
    assert refused.code == 2
    assert refused.err.startswith("Error: a already holds another job: seed was 0, not 1")
    assert steadyrl(f"{PLAN_SHOP} --out a --overwrite").code == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("plan lost-sale", "Did you mean lost-sales?"),
        ("plan lost-sales --set leadtime=2", "Did you mean lead_time?"),
        ("plan lost-sales --set lead_time", "NAME=VALUE"),
        ("plan lost-sales --set lead_time=two", "must be a number"),
        ("plan lost-sales --set lead_time=0", "at least 1"),
        ("plan lost-sales --method smd-pomdp", "Choose from: auto, exact, lavier"),
        ("plan lost-sales --budget-seconds 0", "must be positive"),
        ("plan lost-sales --fully-observed", ".pomdp"),
        ("plan shop.py:Store", "Choose from: Shop."),
        ("plan absent.py:Shop", "no file absent.py"),
        ("plan absent.pomdp", "Cannot read absent.pomdp"),
        ("plan gym:CartPole-v1", "Use `learn`"),
        ("plan shop.py:Shop --out shop.py", "Cannot write to shop.py"),
        ("plan \x1b[31m.pomdp", "Cannot read \N{REPLACEMENT CHARACTER}[31m"),
        ("evaluate absent", "Cannot read absent"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(steadyrl, command, message):
    run = steadyrl(command)
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err


def test_an_exception_in_the_simulator_shows_the_users_frames(steadyrl):
    Path("shop.py").write_text(Path("shop.py").read_text().replace("self.price *", "1 / 0 *"))
    run = steadyrl(PLAN_SHOP)
    assert run.code == 1
    assert re.findall(r'File ".*?(\w+\.py)"', run.err) == ["shop.py"]
    assert "ZeroDivisionError" in run.err


def test_problems_lists_every_built_in_with_its_parameters(steadyrl):
    out = steadyrl("problems").out
    assert all(name in out for name in sr.problems.BUILT_IN)
    assert "lead_time=4" in out


@pytest.mark.parametrize(
    ("value", "margin", "shown"),
    [
        (4.88712, 0.0153, "4.887"),
        (-1603.597, 12.0, "-1,604"),
        (1603.5971, 0, "1,603.6"),
        (12_345_678.9, 0, "12,345,679"),
        (3e-12, 1e-13, "3e-12"),
        (-0.0, 0, "0"),
    ],
)
def test_numbers_show_the_digits_that_count(value, margin, shown):
    assert number(value, margin) == shown
