"""From the text of a file to its checked tables."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from ...errors import SteadyError
from ..tabular import OutcomeTable
from .entries import Entries
from .preamble import SUM_TOLERANCE, Axis, Preamble, read_preamble
from .tokens import Tokens

# The limit on a table's entries, on its cells that are not 0, and on the outcomes
# (action, state, end state, observation) that can occur. This many take about 1 GB to read.
MOST_CELLS = 5_000_000


@dataclass(frozen=True, eq=False)
class Tables:
    """What a file says. Row a × states + s of each matrix is for action a and state s."""

    preamble: Preamble
    transitions: sparse.csr_array
    emissions: sparse.csr_array  # by end state; an MDP has one observation, which is certain
    outcomes: OutcomeTable  # by end state and observation; costs are negated
    observed: np.ndarray  # the observation of each outcome


def parse(path: Path) -> Tables:
    tokens = Tokens(path)
    preamble = read_preamble(tokens)
    actions, states, observations = preamble.actions, preamble.states, preamble.observations
    if len(actions) * len(states) > MOST_CELLS:
        raise _too_large(tokens, "pairs of a state and an action")
    seen = () if observations is None else (observations,)
    sections = {
        "T": _Section(tokens, preamble, "T", (actions, states, states)),
        "R": _Section(tokens, preamble, "R", (actions, states, states, *seen)),
    }
    if seen:
        sections["O"] = _Section(tokens, preamble, "O", (actions, states, *seen))
    while word := tokens.peek():
        if word not in sections:
            hint = "`T:`, `O:` or `R:`" if seen else "`T:` or `R:` (there is no `observations:`)"
            raise tokens.unexpected(hint)
        sections[word].read_entry()
    transitions = sections["T"].distributions()
    certain = sparse.csr_array(np.ones((len(actions) * len(states), 1)))
    emissions = sections["O"].distributions() if seen else certain
    return _joined(tokens, preamble, transitions, emissions, sections["R"].entries)


class _Section:
    """One of the tables T, O and R, while it is being read."""

    def __init__(
        self, tokens: Tokens, preamble: Preamble, letter: str, axes: tuple[Axis, ...]
    ) -> None:
        self.tokens, self.start, self.letter, self.axes = tokens, preamble.start, letter, axes
        self.entries = Entries(tuple(map(len, axes)))

    def read_entry(self) -> None:
        tokens, source = self.tokens, self.tokens.position
        tokens.take()
        tokens.expect(":")
        prefix = [self.axes[0].read(tokens)]
        while tokens.accept(":"):
            if len(prefix) == len(self.axes):
                # Files in the wild have a colon before the number, or `: *` to end an MDP's R.
                if self.letter == "R" and len(prefix) == 3:
                    tokens.accept("*")
                break
            prefix.append(self.axes[len(prefix)].read(tokens))
        self._read_values(prefix, source)
        if len(self.entries) > MOST_CELLS:
            raise _too_large(tokens, f"entries of {self.letter}")

    def distributions(self) -> sparse.csr_array:
        """The finished table of probabilities, with each row checked and renormalised."""
        if self.entries.count_written() > MOST_CELLS:
            raise _too_large(self.tokens, f"probabilities in {self.letter}")
        (action, state, column), values = self.entries.nonzero()
        actions, states, columns = self.entries.shape
        row = action * states + state
        sums = np.bincount(row, values, actions * states)
        if (wrong := abs(sums - 1) > SUM_TOLERANCE).any():
            raise self._bad_sum(*divmod(int(wrong.argmax()), states), sums[wrong][0])
        return sparse.csr_array((values / sums[row], (row, column)), (len(sums), columns))

    def _read_values(self, prefix: list[int], source: int) -> None:
        tokens, write = self.tokens, self.entries.write
        shape = self.entries.shape[len(prefix) :]
        if self.letter != "R" and shape and tokens.accept("uniform"):
            write(prefix, 1 / shape[-1], source)
        elif self.letter == "T" and len(shape) == 2 and tokens.accept("identity"):
            write(prefix, 0, source)
            for state in range(shape[0]):
                write([*prefix, state, state], 1, source)
        elif self.letter == "T" and len(shape) == 1 and tokens.accept("reset"):
            self._write_block(prefix, self.start, source)
        elif shape:
            self._write_block(prefix, np.reshape(self._numbers(shape, source), shape), source)
        else:
            write(prefix, self._numbers(shape, source)[0], source)

    def _write_block(self, prefix: list[int], block: np.ndarray, source: int) -> None:
        self.entries.write(prefix, 0, source)
        for cell, value in zip(np.argwhere(block).tolist(), block[block != 0], strict=True):
            self.entries.write(prefix + cell, value, source)

    def _numbers(self, shape: tuple[int, ...], source: int) -> list[float]:
        tokens, first = self.tokens, self.tokens.position
        numbers, count = tokens.numbers(), math.prod(shape)
        if len(numbers) < count and tokens.peek() not in ("T", "O", "R", ""):
            raise tokens.unexpected("a number")
        if len(numbers) != count:
            wanted = f"{' × '.join(map(str, shape))} numbers" if shape else "one number"
            problem = f"this {self.letter} entry needs {wanted}, but has {len(numbers)}"
            raise tokens.error(problem, source)
        if self.letter != "R" and not 0 <= min(numbers) <= max(numbers) <= 1 + SUM_TOLERANCE:
            tokens.position = first + int(np.argmax(np.abs(np.subtract(numbers, 0.5))))
            raise tokens.unexpected("a probability from 0 to 1")
        return numbers

    def _bad_sum(self, action: int, state: int, total: float) -> SteadyError:
        row = f"`{self.letter}: {self.axes[0].names[action]} : {self.axes[1].names[state]}`"
        cells = np.array(np.broadcast_arrays(action, state, np.arange(len(self.axes[2]))))
        source = self.entries.source(cells)
        if source < 0:
            return self.tokens.error(f"the file ends without any probabilities for {row}")
        return self.tokens.error(f"the probabilities of {row} sum to {total:.7g}, not 1", source)


def _joined(
    tokens: Tokens,
    preamble: Preamble,
    transitions: sparse.csr_array,
    emissions: sparse.csr_array,
    rewards: Entries,
) -> Tables:
    """Follow each transition by each observation, and look up only the rewards that can occur."""
    moves = transitions.tocoo()
    pairs, successors = moves.row.astype(int), moves.col.astype(int)
    action, state = np.divmod(pairs, len(preamble.states))
    arrivals = action * len(preamble.states) + successors
    if np.diff(emissions.indptr)[arrivals].sum() > MOST_CELLS:
        raise _too_large(tokens, "possible outcomes (action, state, end state, observation)")
    signals = emissions[arrivals].tocoo()
    move, observed = signals.row, signals.col
    cells = np.array([action[move], state[move], successors[move], observed])
    values = rewards.values(cells[: len(rewards.shape)])
    outcomes = OutcomeTable(
        pairs=pairs[move],
        probabilities=moves.data[move] * signals.data,
        successors=successors[move],
        rewards=0 - values if preamble.costs else values,
        terminated=np.zeros(len(move), bool),
    )
    return Tables(preamble, transitions, emissions, outcomes, observed)


def _too_large(tokens: Tokens, what: str) -> SteadyError:
    return SteadyError(
        f"{tokens.path} has more than {MOST_CELLS:,} {what}, which is the limit. Write a problem "
        "of this size as a steadyrl.Model."
    )
