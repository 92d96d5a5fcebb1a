"""`act`, on files as spreadsheets save them."""

import csv
import io
import runpy
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import steadyrl as sr
from steadyrl import SteadyError
from steadyrl.cli.sheet import Sheet


@pytest.fixture
def act(steadyrl):
    steadyrl("plan shop.py:Shop --method exact --out shop")

    def run(text, options="", encoding="utf-8"):
        Path("in.csv").write_bytes(text.encode(encoding))
        return steadyrl(f"act shop in.csv --problem shop.py:Shop {options}")

    return run


def test_rows_come_back_with_the_action_and_the_extrapolation(act):
    out = act('store,stock,open\n"Leeds, north",0,1\nYork,2,TRUE\nHull,6,1\n').out
    header, *rows = csv.reader(io.StringIO(out))
    assert header == ["store", "stock", "open", "action", "extrapolation"]
    assert rows[:2] == [
        ["Leeds, north", "0", "1", "order", "1"],
        ["York", "2", "TRUE", "wait", "1"],
    ]
    assert float(rows[2][-1]) > 1


def test_a_header_alone_gives_a_header(act):
    assert act("stock,open\n").out == "stock,open,action\n"


def test_cells_pass_through_and_no_column_is_replaced(act):
    out = act("stock,open,action,change\n0,1,=1+1,-2.5\n").out
    assert out.splitlines()[0] == "stock,open,action,change,policy_action,extrapolation"
    assert out.splitlines()[1] == "0,1,'=1+1,-2.5,order,1"


def test_a_file_is_replaced_only_when_asked(act):
    assert act("stock,open\n0,1\n", "--out in.csv").code == 2
    assert act("stock,open\n0,1\n", "--out in.csv --overwrite").code == 0
    assert "order" in Path("in.csv").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stock,open\n1,1\n\n,1\n", "row 4, column stock: the cell is empty"),
        ("stock,open\n1\n", "row 2, column open: the cell is empty"),
        ("stock,open\nn/a,1\n", "row 2, column stock: 'n/a' is not a number"),
        ("stock,open\ninf,1\n", "row 2, column stock: 'inf' is not a number"),
        ("stock,open\n1,5,1\n", "row 2 has 3 cells"),
        ('stock,open,note\n1,1,"open\n2,1,b\n', "Check its quotes"),
        ("stock;open\n1.234;1\n", "row 2, column stock: '1.234' could mean thousands"),
        ("stock\topen\n1.500\t1\n", "'1.500' could mean thousands"),
        ("stock\topen\ta\tb\n1.500\t1\t2,5\t2.5\n", "'1.500' could mean thousands"),
        ("stock|open|day|host\n1.500|1|01.02|10.100.200.100\n", "'1.500' could mean thousands"),
        ('stock,open,cost\n1.500,1,"12,50"\n', "'1.500' could mean thousands"),
        ('stock,open\n"1,500",1\n', "'1,500' could mean thousands"),
        ("stock;open\n1.5;1\n2,5;1\n", "row 3, column stock: '2,5' is not a number"),
        ("stock,stock,open\n1,2,1\n", "two columns named stock"),
        ("stocks,open\n1,1\n", "has no column stock"),
        ("", "has no column open"),
    ],
)
def test_a_faulty_cell_is_named_by_row_and_column(tmp_path, text, message):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(SteadyError, match=message):
        numbers(tmp_path / "in.csv", ["open", "stock"])


def numbers(path, names):
    sheet = Sheet.read(path, names)
    return [sheet.numbers(name, sheet.decimal_mark(names)).tolist() for name in names]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfunit_price,b\r\n1234.5,-2\r\n",
        b"sep=;\nb;unit_price\n-2;1.234,5\n;\n",
        b"Caf\xe9 report\n\n Unit Price \tB\t\n1234,5\t-2\t\n",
        'unit_price, b\n"1,234.5", −2.0\n'.encode(),
        b"unit_price,b\r1.2345E+03,-2",
        "unit_price;b\r\n1\xa0234,5;-2\r\n".encode("cp1252"),
        "unit_price\tb\r\n1234,5\t−2\r\n".encode("utf-16"),
        b"sep=:\r\nunit_price:b\r\n1234.5:-2\r\n",
    ],
)
def test_ways_of_saving_give_the_same_numbers(tmp_path, saved):
    (tmp_path / "in.csv").write_bytes(saved)
    assert numbers(tmp_path / "in.csv", ["unit_price", "b"]) == [[1234.5], [-2]]


@pytest.mark.parametrize(
    ("text", "stock", "mark"),
    [
        ("stock\tcost\n1.500\t12,50\n", 1500, ","),
        ("stock;cost\n1.500;1.012,50 €\n", 1500, ","),
        ("stock;cost\n1,500;12.50\n", 1500, "."),
        ("stock\tcost\n1.500\t12.50\n", 1.5, "."),
        ("stock,cost\n1.500,12\n", 1.5, "."),
        ('stock,bays\n1.500,"1,2"\n2.25,3\n', 1.5, "."),
        ("stock;cost\n1.500E+03;1\n", 1500, "."),
        ("stock;cost\n7;12,5\n", 7, ","),
        ("stock;version\n7,5;1.2\n", 7.5, ","),
    ],
)
def test_every_column_helps_to_settle_the_decimal_mark(tmp_path, text, stock, mark):
    (tmp_path / "in.csv").write_bytes(text.encode())
    sheet = Sheet.read(tmp_path / "in.csv", ["stock"])
    assert sheet.decimal_mark(["stock"]) == mark
    assert sheet.numbers("stock", mark)[0] == stock


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        (1250000.25, "1250000,25"),
        (0.1 + 0.2, "0,30000000000000004"),
        (2.0, "2"),
        (np.float32(0.1), "0,1"),
        (np.float32(1 / 3), "0,33333334"),
        (np.array(1250000.25, np.float32), "1250000,25"),
        (np.int64(2**62 + 1), "4611686018427387905"),
        (Decimal("1.10"), "1,10"),
        ((np.int32(1), np.float64(1250000.25), "a"), "(1, 1250000.25, 'a')"),
        ("v1.5", "v1.5"),
        ('a;"b"', '"a;""b"""'),
        ("=1+1", "'=1+1"),
    ],
)
def test_labels_are_written_without_loss(tmp_path, label, cell):
    (tmp_path / "in.csv").write_text("a;b\n1;2\n")
    text = Sheet.read(tmp_path / "in.csv", ["a"]).with_columns({"c": [label]}, ",", titles=False)
    assert text == f"a;b;c\n1;2;{cell}\n"


@pytest.mark.parametrize(
    ("bom", "encoding", "end"),
    [("\ufeff", "utf-8", "\r\n"), ("", "cp1252", "\r"), ("\ufeff", "utf-16-be", "\n")],
)
def test_writing_over_the_input_only_adds_cells(act, bom, encoding, end):
    lines = [
        ("sep=;", ""),
        ("Café report", ""),
        ("stock; open;note", ";action;extrapolation"),
        ('"0";1; "Zürich\n€"', ";order;1"),
        (";;", ""),
        ("2;1", ";;wait;1"),
    ]
    before = bom + "".join(line + end for line, _ in lines)
    after = bom + "".join(line + added + end for line, added in lines)
    assert act(before, "--out in.csv --overwrite", encoding).code == 0
    assert Path("in.csv").read_bytes() == after.encode(encoding)


def test_a_copy_is_the_table_alone(act):
    out = act("Report\n\nstock,open\n\n0,1,\n").out
    assert out == "stock,open,,action,extrapolation\n0,1,,order,1\n"


def test_a_label_that_the_encoding_lacks_is_refused(tmp_path):
    (tmp_path / "in.csv").write_bytes(b"a,b\n1,caf\xe9\n")
    sheet = Sheet.read(tmp_path / "in.csv", ["a"])
    with pytest.raises(SteadyError, match=r"has '→', which the encoding .* CSV UTF-8"):
        sheet.encode(sheet.with_columns({"action": ["→"]}, ".", titles=False))


def test_a_compiled_model_gets_only_numbers_that_its_types_hold(steadyrl):
    Path("dial.py").write_text(
        """import jax.numpy as jnp, steadyrl as sr
class Dial(sr.Model):
    num_actions, objective = 2, sr.Discounted(0.5)
    action_values = property(lambda self: jnp.array([0.1, 1250000.25]))
    def reset(self, key): return {"n": jnp.int32(0), "x": jnp.float32(0)}
    def step(self, key, s, a): return sr.Step({"n": 1 - s["n"], "x": s["x"]}, 1.0 * (a == s["n"]))
    def outcomes(self, s, a):
        after = {"n": 1 - s["n"][None], "x": s["x"][None]}
        return sr.Step(after, 1.0 * (a == s["n"])[None]), jnp.ones(1)"""
    )
    steadyrl("plan dial.py:Dial --method exact --out dial")

    def act(rows):
        Path("in.csv").write_text(f"n,x\n{rows}\n")
        return steadyrl("act dial in.csv --problem dial.py:Dial")

    assert act("0,0\n1,0").out.splitlines()[1:] == ["0,0,0.1,1", "1,0,1250000.25,1"]
    assert "column n: '4294967297' is outside the range" in act("4294967297,0").err
    assert "column x: '1e39' is outside the range" in act("0,1e39").err


@pytest.mark.slow
def test_continuous_actions_come_back_exactly(steadyrl):
    Path("valve.py").write_text(
        """import jax.numpy as jnp, steadyrl as sr
class Valve(sr.Model):
    action_bounds, objective = (99.0, 100.0), sr.Discounted(0.5)
    def reset(self, key): return jnp.float32(1)
    def step(self, key, s, a): return sr.Step(s, jnp.sum(a - 99))"""
    )
    assert steadyrl("learn valve.py:Valve --steps 2000 --out valve").code == 0
    Path("in.csv").write_text("x\n0.3\n1\n")
    out = steadyrl("act valve in.csv --problem valve.py:Valve").out
    cells = [row["action"] for row in csv.DictReader(io.StringIO(out))]
    wanted = sr.load("valve", runpy.run_path("valve.py")["Valve"]()).act([0.3, 1]).ravel()
    assert np.array_equal(np.array(cells, wanted.dtype), wanted)


def test_stages_and_memory_follow_the_rows(steadyrl):
    Path("guess.pomdp").write_text(
        """discount: 1 states: 2 actions: low high observations: 2 T: * identity
        O: * 0.8 0.2 0.2 0.8   R: low : 0 : * : * 1   R: high : 1 : * : * 1.1"""
    )
    steadyrl("plan guess.pomdp --set horizon=4 --method exact --out guess")
    steps = ["a,0,-1,-1", "a,1,0,1", "a,2,0,0", "a,3,1,0", "b,0,-1,-1", "b,1,1,1"]
    Path("in.csv").write_text("\n".join(["episode,time,observation,last_action", *steps]))
    actions = [
        row["action"] for row in csv.DictReader(io.StringIO(steadyrl("act guess in.csv").out))
    ]
    assert actions == ["high", "low", "low", "low", "high", "high"]
    Path("in.csv").write_text("time,observation,last_action\n4,0,0")
    assert "column time: '4' is not a stage from 0 to 3" in steadyrl("act guess in.csv").err


GATE = """
import gymnasium as gym

class Gate(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, ()), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0.0, {"action_mask": [1, 1]}

    def step(self, action):
        return 0.0, 0.0, True, False, {}
"""


def test_a_mask_beside_the_observation_is_read_from_columns(steadyrl):
    Path("gate.py").write_text(GATE)
    steadyrl("learn gate.py:Gate --method ol-pomdp --steps 10 --out gate")

    def act(text):
        Path("in.csv").write_text(text)
        return steadyrl("act gate in.csv --problem gate.py:Gate")

    header = "x,action_mask.0,action_mask.1\n"
    assert act(header + "0,1,0\n0,0,1\n").out.splitlines()[1:] == ["0,1,0,0", "0,0,1,1"]
    assert "no allowed action" in " ".join(act(header + "0,0,0\n").err.split())
    assert "action_mask.0" in act("x\n0\n").err
