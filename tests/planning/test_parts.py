import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from planning.models import Regulator

import steadyrl as sr
from steadyrl.approximation.rows import RowIndex
from steadyrl.mdp.solvers import discounted_values, fixed_point
from steadyrl.planning.lavier.interpolator import AnchorSet
from steadyrl.planning.lavier.scenarios import choose_scenarios, try_seeds
from steadyrl.policy import View
from steadyrl.simulation.environments import environment_of

seeded = settings(max_examples=25, deadline=None, derandomize=True)


@seeded
@given(st.lists(arrays(float, (9, 2), elements=st.sampled_from([0.0, -0.0, 1, 2, -1, 0.5, 1e300]))))
def test_an_index_numbers_equal_rows_alike(batches):
    index = RowIndex(2)
    numbers = [index.add(batch) for batch in batches]
    assert all((index.rows[n] == batch).all() for n, batch in zip(numbers, batches, strict=True))
    assert len(index) == len({tuple(row) for batch in batches for row in batch})


@seeded
@given(st.integers(0, 1000), st.booleans())
def test_sweeps_reach_the_solution_of_a_linear_system(seed, endless):
    rng = np.random.default_rng(seed)
    flow = 0.999 * rng.dirichlet(np.full(20, 0.2), 20) * (1 if endless else 0.999)
    rewards = rng.normal(size=20)
    values, settled = discounted_values(
        lambda v: rewards + flow @ v,
        np.zeros(20),
        0.999,
        endless=endless,
        tolerance=1e-9,
        sweeps=400,
    )
    assert settled
    assert values == pytest.approx(np.linalg.solve(np.eye(20) - flow, rewards), abs=1e-5)


def test_sweeps_without_a_fixed_point_say_so():
    assert not fixed_point(lambda values: abs(values) * 1.5 + 1, np.zeros(2), 1e-6, 1000).settled


def scenario_steps(draw, count):
    class Drawn(Regulator):
        def reset(self, key):
            return 0 * draw(key)

        def step(self, key, state, action):
            return sr.Step(state + draw(key), 0.0)

    simulator, rng = environment_of(Drawn()), np.random.default_rng(0)
    states, actions = simulator.reset(np.zeros((1, 2), np.uint32)), np.zeros(1, int)
    seeds, weights = choose_scenarios(
        try_seeds(simulator, states, actions, 30_000, rng), count, rng
    )
    return simulator.branch(seeds, states, actions).states[0], weights


def test_a_few_scenarios_keep_the_moments_of_gaussian_noise():
    points, weights = scenario_steps(lambda key: jax.random.normal(key, (3,)), 48)
    assert weights @ points == pytest.approx(0, abs=0.02)
    assert points.T @ (points * weights[:, None]) == pytest.approx(np.eye(3), abs=0.04)


def test_a_rare_event_gets_a_scenario_of_its_own():
    def draw(key):
        usual, rare = jax.random.split(key)
        return jnp.array([jax.random.normal(usual) + 100 * jax.random.bernoulli(rare, 0.002)])

    points, weights = scenario_steps(draw, 16)
    assert weights[points[:, 0] > 50].sum() == pytest.approx(0.002, rel=0.3)


@pytest.mark.parametrize("dimensions", [2, 20])
def test_interpolation_reproduces_planes_and_mends_curvature(dimensions):
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(400, dimensions)), rng.normal(size=(100, dimensions)) / 2
    view = lambda rows: View(rows, rows, np.ones((len(rows), 1), bool))  # noqa: E731
    stencil = AnchorSet.of(view(points), points).interpolator.locate(view(queries))
    slopes = rng.normal(size=dimensions)
    assert stencil.extend(points @ slopes) == pytest.approx(queries @ slopes, abs=0.02)
    if dimensions == 2:
        bowl, truth = (points**2).sum(1), (queries**2).sum(1)
        plain = stencil.extend(bowl)
        assert abs(plain + stencil.curvature(bowl) - truth).max() < abs(plain - truth).max() / 10


def test_an_anchor_has_weight_one_on_itself_however_close_the_others():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.normal(size=(40, 2)), 5, 0) + 1e-9 * rng.normal(size=(200, 2))
    view = View(points, points, np.ones((200, 1), bool))
    stencil = AnchorSet.of(view, points).interpolator.locate(view)
    assert (stencil.weights.toarray() == np.eye(200)).all() and (stencil.norms == 1).all()
