"""Seeds of events that are too rare for stratified noise to hold, such as a catastrophe.

Millions of seeds are tried, and those are kept whose step lies far outside all ordinary ones. They
then stand for such events at every anchor, with the weight at which they were found.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ... import xla
from ...approximation.rows import distinct
from ...approximation.spread import sample_rows
from ...jobs.job import Job
from ...layout import Rows
from ...mdp.transitions import Scenarios
from ...simulation.noise import Seeds, draw_seeds, episode_seeds
from ...simulation.tracing import Traced
from ..measuring import spare_calls

# The search takes these nominal seconds, or this share of a budget.
_SECONDS, _SHARE = 0.6, 0.1
# It looks at so many state-action pairs, whose ordinary steps are those of so many draws.
_PROBES, _ORDINARY_DRAWS = 32, 4096
# Seeds that one compiled call tries on each pair, and how many rare ones are kept.
_CHUNK, _KEPT = 2**14, 8


class RareSeeds(NamedTuple):
    seeds: Seeds = np.zeros((0, 2), np.uint32)
    probability: float = 0.0  # of all such events together
    draws: int = 0  # that each pair was tried with

    @classmethod
    def find(cls, job: Job, seen: Rows) -> Self:
        """Near these states. Only a JAX model is quick enough, and `outcomes` need no search."""
        simulator, rng = job.simulator, job.rng(14)
        move = getattr(getattr(simulator, "traced", None), "move", None)
        calls = min(_SECONDS / simulator.cost, _SHARE * spare_calls(job))
        noisy = simulator.step_draws_noise() and not simulator.spec.has_outcomes
        if move is None or not noisy or calls < 2 * _PROBES * _CHUNK:
            return cls()
        seen = sample_rows(seen[distinct(seen)[0]], _PROBES, rng)
        rows, actions = sample_rows(np.argwhere(simulator.view(seen).allowed), _PROBES, rng).T
        steps = simulator.branch(draw_seeds(rng, _ORDINARY_DRAWS), seen[rows], actions)
        ordinary = np.dstack(steps[:3]).reshape(steps.rewards.size, -1)
        ends = np.stack(
            [ordinary.min(0) - np.ptp(ordinary, 0), ordinary.max(0) + np.ptp(ordinary, 0)]
        )

        def search(probes: np.ndarray, shared: bool) -> tuple[Seeds, np.ndarray, int]:
            """Rare seeds, the pairs that showed them, and the draws for each pair."""
            places, found, shown = np.resize(probes, _PROBES), [], []
            batch = simulator.layout.unpack(seen[rows[places]]), actions[places]
            streams = np.arange(_PROBES) // (len(probes) if shared else 1)
            given = jax.device_put((batch, streams, ends))
            origins = draw_seeds(rng, int(calls // (_PROBES * _CHUNK)))
            for origin in origins:
                lanes, turns = np.divmod(np.flatnonzero(_far_out(move, origin, *given)), _CHUNK)
                found.append(episode_seeds(origin, streams[lanes], turns))
                shown.append(places[lanes])
            simulator.calls += len(origins) * _PROBES * _CHUNK
            draws = len(origins) * _CHUNK * (_PROBES // len(probes))
            return np.unique(np.vstack(found), axis=0), np.concatenate(shown), draws

        _, shown, draws = search(np.arange(len(rows)), shared=False)
        if not len(shown):
            return cls(draws=draws)
        # The pairs that showed most are tried again, now all under the same seeds.
        exposed = np.argsort(-np.bincount(shown))[: min(len(np.unique(shown)), 2)]
        seeds, _, again = search(exposed, shared=True)
        return cls(rng.permutation(seeds)[:_KEPT], len(seeds) / again, draws)

    def added_to(self, scenarios: Scenarios | None) -> Scenarios | None:
        if scenarios is None or not len(self.seeds):
            return scenarios
        shares = np.full(len(self.seeds), self.probability / len(self.seeds))
        weights = np.append((1 - self.probability) * scenarios.weights, shares)
        return Scenarios(np.vstack([scenarios.seeds, self.seeds]), weights)


@xla.jit
def _far_out(
    move: Traced, origin: Seeds, pairs: tuple, streams: jax.Array, ends: jax.Array
) -> jax.Array:
    """For each pair and seed, whether any number of the step lies beyond these ends."""

    def one(seed: Seeds, state: object, action: jax.Array) -> jax.Array:
        after, reward, terminated, *_ = move(seed, state, action)
        kept = [jnp.where(terminated, 0, leaf).ravel() for leaf in jax.tree.leaves(after)]
        numbers = jnp.concatenate([*kept, reward[None], terminated[None]], dtype=ends.dtype)
        return ~((ends[0] <= numbers) & (numbers <= ends[1])).all()

    def each(given: tuple) -> jax.Array:
        stream, *pair = given
        seeds = episode_seeds(origin, jnp.full(_CHUNK, stream), jnp.arange(_CHUNK))
        return jax.vmap(one, (0, None, None))(seeds, *pair)

    return jax.lax.map(each, (streams, *pairs))
