"""The reader of .pomdp and .mdp files, against published values and dense arrays."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve

import steadyrl as sr
from steadyrl.adapters.cassandra.parser import parse

PUBLIC = Path(__file__).parents[3] / "shared" / "pomdp"
EXPECTED = json.loads((PUBLIC / "expected.json").read_text())["files"] if PUBLIC.exists() else {}
READABLE = [name for name, entry in EXPECTED.items() if entry["status"] != "reject"]

SMALL = """\
discount: 0.5
values: reward
states: c a b
actions: go stay
observations: dim lit
start: 0.5 0.25 0.25
T: go uniform
T: stay identity
O: * : * 0.25 0.75
R: go : * : a : lit 8
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cassandra") / "model.pomdp"

    def write(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def dense(tables):
    """The chance and the reward of each (action, state, end state, observation)."""
    head, outcomes = tables.preamble, tables.outcomes
    shape = len(head.actions), len(head.states), len(head.states), tables.emissions.shape[1]
    chances, rewards = np.zeros((2, *shape))
    cells = *np.divmod(outcomes.pairs, shape[1]), outcomes.successors, tables.observed
    chances[cells], rewards[cells] = outcomes.probabilities, outcomes.rewards
    return chances, rewards


def reactive_value(tables, discount, follow):
    """The value of taking action (last observation mod actions) with probability `follow`."""
    outcomes, start = tables.outcomes, tables.preamble.start
    states, actions = len(start), len(tables.preamble.actions)
    pairs = states * actions

    def step(chances, action):
        cells = outcomes.pairs, action * states + outcomes.successors
        return sparse.csr_array((chances * outcomes.probabilities, cells), (pairs, pairs))

    flow = step(follow, tables.observed % actions)
    flow += sum(step((1 - follow) / actions, action) for action in range(actions))
    rewards = np.bincount(outcomes.pairs, outcomes.probabilities * outcomes.rewards)
    values = spsolve(sparse.eye_array(pairs, format="csr") - discount * flow, rewards)
    return np.tile(start, actions) @ values / actions


@pytest.mark.parametrize("name", READABLE)
def test_public_files_have_their_counts_and_values(name):
    entry = EXPECTED[name]
    model = sr.read_pomdp(
        PUBLIC / "files" / name, discount=entry["discount_used"], fully_observed=True
    )
    tables = parse(PUBLIC / "files" / name)
    head, discount = tables.preamble, entry["discount_used"]
    assert (len(head.states), len(head.actions)) == (entry["states"], entry["actions"])
    assert (head.observations and len(head.observations)) == entry["observations"]
    assert (head.discount, head.costs) == (entry["discount"], entry["values"] == "cost")
    assert reactive_value(tables, discount, 0) == pytest.approx(entry["random_value"], abs=1e-6)
    if entry["reactive_value"] is not None:
        found = reactive_value(tables, discount, 0.5)
        assert found == pytest.approx(entry["reactive_value"], abs=1e-6)
    if entry["states"] < 1000:  # benchmarks/pomdp.py solves the largest too
        optimum = sr.plan(model, sr.Exact()).value.mean
        assert optimum == pytest.approx(entry["mdp_optimal_value"], abs=1e-6)


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - set(READABLE)))
def test_public_files_with_faults_are_refused(name):
    with pytest.raises(sr.SteadyError, match=r"line \d+"):
        sr.read_pomdp(PUBLIC / "files" / name)


def test_names_keep_their_order_and_mix_with_indices(file):
    path = file(SMALL + "R: 1 : c : 0 : dim 3\nR: stay : 2 : b : 1 -4")
    assert sr.read_pomdp(path).state_names == ("c", "a", "b")
    rewards = dense(parse(path))[1]
    assert (rewards[1, 0, 0, 0], rewards[1, 2, 2, 1], rewards[0, 0, 1, 1]) == (3, -4, 8)
    assert np.count_nonzero(rewards) == 5


def test_rows_are_renormalised(file):
    chances = dense(parse(file(SMALL + "T: go : a 0.33333 0.33333 0.33333")))[0]
    assert chances.sum((2, 3)) == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + SMALL.replace("\n", "\r\n").encode(),
        SMALL.replace("\n", " # caf\xe9\r").encode("latin-1"),
        SMALL.replace(" : ", ":").replace("\n", " "),
    ],
)
def test_line_ends_and_encodings_change_nothing(file, saved):
    assert np.array_equal(dense(parse(file(saved))), dense(parse(file(SMALL))))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
def test_accented_names_survive_every_encoding(file, encoding):
    text = "# café\r\nstates: é è\r\nactions: œuf\r\nT: * identity\r\n"
    head = parse(file(text.encode(encoding))).preamble
    assert (head.states.names, head.actions.names) == (("é", "è"), ("œuf",))


@pytest.mark.parametrize(
    ("start", "wanted"),
    [
        ("", [1 / 3] * 3),
        ("start: uniform", [1 / 3] * 3),
        ("start: a", [0, 1, 0]),
        ("start: c b", [0.5, 0, 0.5]),
        ("start include: 0 a", [0.5, 0.5, 0]),
        ("start exclude: c", [0, 0.5, 0.5]),
    ],
)
def test_forms_of_start(file, start, wanted):
    tables = parse(file(SMALL.replace("start: 0.5 0.25 0.25", start)))
    assert tables.preamble.start == pytest.approx(wanted)


def test_an_index_starts_an_mdp(file):
    model = sr.read_pomdp(file("discount: 0.5 states: 3 actions: 1 start: 2 T: 0 identity"))
    assert model.starts()[1].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5 0.25 0.25", "0 0 0", "line 6: `start:` needs probabilities that sum to 1"),
        ("0.5 0.25 0.25", "0", "line 6: `start:` needs 3 probabilities"),
        ("c a b", "1000000000", "line 3: 1,000,000,000 states are outside the limits"),
        ("c a b", "c a c", "line 3: two states have the name 'c'"),
        ("values", "costs", "line 2: expected `states:`, but found 'costs'"),
        ("discount: 0.5", "discount: 1.5", "line 1: expected one discount from 0 to 1"),
        ("O: *", "OO: *", "line 9: expected `T:`, `O:` or `R:`, but found 'OO'"),
        ("0.25 0.75", "0.25 0.25 0.5", "line 9: this O entry needs 2 numbers, but has 3"),
        ("0.25 0.75", "0.25 0.7", "line 9: the probabilities of `O: go : c` sum to 0.95"),
        ("0.25 0.75", "1.25 -.25", "line 9: expected a probability from 0 to 1"),
        ("T: stay identity", "", "without any probabilities for `T: stay : c`"),
        (": a : lit", ": A : lit", "line 10: expected one of the states"),
        ("lit 8", "lit 1e999", "line 10: expected a finite number"),
        ("lit 8", "lit 8,5", "line 10: expected a number, but found '8,5'"),
    ],
)
def test_faults_are_named_with_their_line(file, old, new, message):
    with pytest.raises(sr.SteadyError, match=re.escape(message)):
        sr.read_pomdp(file(SMALL.replace(old, new)))


def test_a_small_file_cannot_ask_for_a_huge_table(file):
    with pytest.raises(sr.SteadyError, match="limit"):
        sr.read_pomdp(file("discount: 0.9 states: 100000 actions: 5 T: * uniform"))


def test_a_discount_of_one_is_read_but_needs_a_choice(file):
    path = file(SMALL.replace("discount: 0.5", "discount: 1"))
    model = sr.read_pomdp(path, fully_observed=True)
    with pytest.raises(sr.SteadyError, match="horizon"):
        sr.plan(model)
    three_steps = sr.read_pomdp(path, horizon=3, fully_observed=True)
    assert sr.plan(three_steps, sr.Exact()).value.mean == pytest.approx(3 * 8 / 3 * 0.75)


class Writer:
    """Writes random entries in every form, and applies each to dense arrays."""

    def __init__(self, random, is_mdp):
        self.random = random
        self.sizes = {axis: random.randint(1, 3) for axis in ("actions", "states", "observations")}
        self.named = {axis: random.random() < 0.5 for axis in self.sizes}
        self.axes = {"T": ["actions", "states", "states"], "R": ["actions", "states", "states"]}
        if is_mdp:
            del self.sizes["observations"]
        else:
            self.axes["O"] = ["actions", "states", "observations"]
            self.axes["R"].append("observations")
        self.tables = {k: np.zeros([self.sizes[a] for a in axes]) for k, axes in self.axes.items()}
        self.start = self.distributions((self.sizes["states"],))
        self.lines = ["discount: 0.9", *map(self.declaration, self.sizes)]
        random.shuffle(self.lines)
        self.lines.append(f"start: {self.numbers(self.start)}")

    def declaration(self, axis):
        names = " ".join(f"start-{9 - i}" for i in range(self.sizes[axis]))
        return f"{axis}: {names if self.named[axis] else self.sizes[axis]}"

    def distributions(self, shape):
        weights = np.reshape([self.random.randint(0, 2) for _ in range(np.prod(shape))], shape)
        weights[..., 0] += weights.sum(-1) == 0
        return weights / weights.sum(-1, keepdims=True)

    def numbers(self, values):
        return self.random.choice(" \n").join(map(repr, np.ravel(values).tolist()))

    def write(self, letter, indices, values, text=None):
        words = [
            "*"
            if i is None
            else f"start-{9 - i}"
            if self.named[a] and self.random.random() < 0.5
            else str(i)
            for a, i in zip(self.axes[letter], indices, strict=False)
        ]
        colon = self.random.choice([":", " : "])
        self.lines.append(f"{colon.join([letter, *words])} {text or self.numbers(values)}")
        self.tables[letter][tuple(slice(None) if i is None else i for i in indices)] = values

    def add_entry(self):
        letter = self.random.choice(sorted(self.axes))
        shape = self.tables[letter].shape
        depth = self.random.randint(len(shape) - 2, len(shape))
        indices = [self.random.choice([None, *range(size)]) for size in shape[:depth]]
        rest = shape[depth:]
        if letter == "R" or not rest:
            choices = [0, -2.5, 1e-7, 3] if letter == "R" else [0, 0.5, 1]
            values = [self.random.choice(choices) for _ in range(int(np.prod(rest)))]
            self.write(letter, indices, np.reshape(values, rest))
            return
        forms = [(self.distributions(rest), None), (1 / rest[-1], "uniform")]
        if letter == "T":
            forms.append((np.eye(rest[0]), "identity") if depth == 1 else (self.start, "reset"))
        self.write(letter, indices, *self.random.choice(forms))

    def mend_rows(self):
        for letter in sorted(self.axes.keys() - {"R"}):
            for row in np.argwhere(abs(self.tables[letter].sum(-1) - 1) > 1e-9).tolist():
                for column, value in enumerate(self.distributions(self.tables[letter].shape[2:])):
                    self.write(letter, [*row, column], value)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True), st.booleans(), st.integers(0, 15))
def test_a_model_written_in_any_form_reads_back(file, random, is_mdp, entries):
    writer = Writer(random, is_mdp)
    for _ in range(entries):
        writer.add_entry()
    writer.mend_rows()
    tables = parse(file("\n".join(writer.lines)))
    chances, rewards = dense(tables)
    wanted = writer.tables["T"][..., None] * (1 if is_mdp else writer.tables["O"][:, None])
    assert chances == pytest.approx(wanted)
    assert np.array_equal(rewards, writer.tables["R"].reshape(wanted.shape) * (wanted > 0))
    assert tables.preamble.start == pytest.approx(writer.start)


WORDS = [*SMALL.split(), "", "-", "1e400", "1e-320", "-1", "7", "9" * 30, "reset", "exclude", "#"]
DAMAGE = st.tuples(
    st.integers(0, len(SMALL.split()) - 1), st.sampled_from(WORDS) | st.text(max_size=3)
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(DAMAGE, min_size=1, max_size=3), st.none() | st.integers(0, len(SMALL)))
def test_a_damaged_file_gives_a_message_or_a_valid_model(file, damage, length):
    words = SMALL.split()
    for place, word in damage:
        words[place] = word
    path = file(" ".join(words)[:length])
    try:
        chances, rewards = dense(parse(path))
    except sr.SteadyError as error:
        assert path.name in str(error)
    else:
        assert chances.min() >= 0
        assert chances.sum((2, 3)) == pytest.approx(1)
        assert np.isfinite(rewards).all()
