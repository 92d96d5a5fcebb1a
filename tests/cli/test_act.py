"""`act`, on files as spreadsheets save them."""

import csv
import io
from pathlib import Path

import pytest

from steadyrl import SteadyError
from steadyrl.cli.sheet import Sheet


@pytest.fixture
def act(steadyrl):
    steadyrl("plan shop.py:Shop --method exact --out shop")

    def run(text, options=""):
        Path("in.csv").write_bytes(text.encode())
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


def test_cells_stay_text_and_no_column_is_replaced(act):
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
    ],
)
def test_ways_of_saving_give_the_same_numbers(tmp_path, saved):
    (tmp_path / "in.csv").write_bytes(saved)
    assert numbers(tmp_path / "in.csv", ["unit_price", "b"]) == [[1234.5], [-2]]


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
