import jax.numpy as jnp
import numpy as np
import pytest
from planning.models import Listed, random_tables

import steadyrl as sr
from steadyrl.approximation.rows import RowIndex
from steadyrl.learning.exact import ExactEvaluator
from steadyrl.mdp.transitions import expand
from steadyrl.simulation.environments import environment_of


class Masked(Listed):
    def allowed(self, observation):
        return (jnp.arange(3) + observation) % 3 > 0

    def starts(self):
        return jnp.zeros(1, int), jnp.ones(1)


def mask(states):
    return (np.arange(3) + np.arange(states)[:, None]) % 3 > 0


@pytest.mark.parametrize("states", [6, 300])  # the second takes more than one chunk
def test_a_backup_matches_the_arrays_of_a_masked_model(states):
    probabilities, rewards = random_tables(0, states, ending=0.3)
    simulator = environment_of(Masked(probabilities, rewards, sr.Discounted(0.7)))
    successors = RowIndex(1)
    transitions = expand(simulator, np.arange(float(states))[:, None], None, successors)
    wanted = mask(states) * (rewards + 0.7 * probabilities[..., :-1] @ np.sin(np.arange(states)))
    assert (transitions.allowed == mask(states)).all()
    assert transitions.backup(np.sin(successors.rows[:, 0])) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("states", [6, 300])  # a dense and a sparse solve
@pytest.mark.parametrize("objective", [sr.Discounted(0.9), sr.Average()])
def test_a_policy_is_valued_with_truncation_ending_its_episodes(states, objective):
    class Truncated(Masked):
        def outcomes(self, state, action):
            step, probabilities = super().outcomes(state, action)
            return sr.Step(step.state, step.reward, truncated=step.terminated), probabilities

    probabilities, rewards = random_tables(1, states, ending=0.3)
    policy = mask(states) / 2
    flow, earned = np.einsum("sa,san->sn", policy, probabilities), (policy * rewards).sum(1)
    flow, ends = flow[:, :-1], flow[:, -1]
    if objective.continuing:
        flow[:, 0] += ends
        wanted = np.linalg.matrix_power(flow, 256)[0] @ earned
    else:
        wanted = np.linalg.solve(np.eye(states) - 0.9 * flow, earned)[0]
    exact = ExactEvaluator.of(environment_of(Truncated(probabilities, rewards, objective)))
    assert exact.value(exact.view.allowed / 2) == pytest.approx(wanted, abs=1e-5)
