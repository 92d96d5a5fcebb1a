import jax
import jax.numpy as jnp
import numpy as np
import pytest
from planning.models import Regulator, Table, cycle, regulator_values

import steadyrl as sr
from benchmarks import newcomers, oracles
from benchmarks.stopping import Option
from steadyrl.approximation.rows import RowIndex
from steadyrl.mdp.transitions import expand
from steadyrl.planning.lavier import sweeps
from steadyrl.planning.lavier.interpolator import AnchorSet
from steadyrl.planning.lavier.scenarios import Scenarios
from steadyrl.problems import AmericanPut, LostSales, MountainCar
from steadyrl.simulation.environments import environment_of


def plan(model, calls=300_000, **options):
    return sr.plan(model, sr.Lavier(), budget=sr.Budget(calls=calls), **options)


@pytest.mark.parametrize("discount", [0.99, 0.999])
def test_two_state_values_match_their_closed_form(discount):
    flow, rewards = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([1.0, 3.0])
    chances = np.pad(flow, ((0, 0), (0, 1)))[:, None]
    model = Table(chances, rewards[:, None], sr.Discounted(discount))
    result = sr.plan(model, evaluation_steps=200_000)
    truth = np.linalg.solve(np.eye(2) - discount * flow, rewards)
    assert result.policy.q([0, 1])[:, 0] == pytest.approx(truth, rel=0.01)
    assert result.value.mean == pytest.approx(truth[0], rel=0.02)


@pytest.mark.parametrize("reward", [0.0, -2.5])
@pytest.mark.parametrize(
    ("objective", "steps"),
    [(sr.Discounted(0.9), 10), (sr.Average(), 1), (sr.Episodic(7), 7), (sr.FiniteHorizon(4), 4)],
)
def test_constant_rewards_between_anchors(reward, objective, steps):
    class Flat(Regulator):
        def step(self, key, state, action):
            return super().step(key, state, action)._replace(reward=reward)

    result = plan(Flat(objective=objective), 20_000)
    assert result.value.mean == pytest.approx(reward * steps)
    level = 0 if isinstance(objective, sr.Average) else reward * steps
    assert result.policy.q([[0.3], [500.0]], time=0) == pytest.approx(level, abs=1e-2)


@pytest.mark.slow
def test_a_periodic_chain_has_its_average_reward():
    value = plan(Table(*cycle([0, 0, 0, 0, 0, 0, 7]), sr.Average())).value
    assert value.low <= 1 <= value.high
    assert value.mean == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("unit", "money"), [(1, 1), (1e6, 1e-6), (1e-6, 1e6)])
def test_units_do_not_matter(unit, money):
    policy = plan(Regulator(jnp.array(unit, float), jnp.array(money, float))).policy
    optimum = regulator_values()
    assert regulator_values(policy, lambda x: unit * x[:, None]) == pytest.approx(optimum, 2e-3)
    assert policy.q([[2.0 * unit]]).max() / money == pytest.approx(optimum, 0.03)


@pytest.mark.slow
def test_constant_and_repeated_components_do_not_matter():
    class Padded(Regulator):
        def reset(self, key):
            return jnp.array([2.0, 1e6])

        def features(self, observation):
            return jnp.append(observation, 3 * observation[0])

    policy = plan(Padded()).policy
    value = regulator_values(policy, lambda x: np.column_stack([x, np.full(len(x), 1e6)]))
    assert value == pytest.approx(regulator_values(), 2e-3)


@pytest.mark.slow
def test_many_irrelevant_features_are_seen_through():
    class Noisy(Regulator):
        def reset(self, key):
            return jax.random.normal(key, (24,)).at[0].set(2)

        def step(self, key, state, action):
            after = super().step(key, state, action)
            return after._replace(state=after.state.at[1:].set(state[1:]))

    others = np.random.default_rng(0).normal(size=(241, 23))
    policy = plan(Noisy(), 200_000).policy
    value = regulator_values(policy, lambda x: np.column_stack([x, others]))
    assert value == pytest.approx(regulator_values(), 0.1)


class Runaway(sr.Model):
    """Zero absorbs. Anywhere else pays −1 and moves outward, past whatever anchors there are."""

    growth: jax.Array
    objective: object
    num_actions = 1

    def reset(self, key):
        return 1 + jax.random.uniform(key)

    def sample_state(self, key):
        return jnp.floor(2 * jax.random.uniform(key))

    def step(self, key, state, action):
        return sr.Step(jnp.minimum(self.growth * state, 1e30), -1.0 * (state > 0))


@pytest.mark.parametrize("growth", [1.5, *np.random.default_rng(0).uniform(1.01, 3, 3)])
@pytest.mark.parametrize("objective", [sr.Average(), sr.Discounted(0.95)])
def test_sweeps_settle_where_extrapolation_runs_away(growth, objective):
    result = plan(Runaway(jnp.array(growth), objective), 20_000)
    assert all(past.settled for past in result.history)
    q = result.policy.q([1.0, 1.5, 1e9])
    if isinstance(objective, sr.Average):
        assert result.value.mean == pytest.approx(-1)
        assert np.isfinite(q).all()
    else:
        assert q[:, 0] == pytest.approx(-20, abs=0.5)


@pytest.mark.parametrize("reach", [1.5, *np.random.default_rng(1).uniform(1.1, 5, 3)])
@pytest.mark.parametrize(("objective", "gap"), [(sr.Average(), 1e6), (sr.Discounted(0.95), 20)])
def test_two_anchors_and_a_successor_beyond_them(reach, objective, gap):
    """Linear extrapolation multiplies the second anchor's value by `reach` at every sweep."""
    simulator = environment_of(Runaway(jnp.array(reach), objective))
    anchors, successors = np.array([[0.0], [1.0]]), RowIndex(1)
    branches = expand(
        simulator, anchors, Scenarios(np.zeros((1, 2), np.uint32), np.ones(1)), successors
    )
    anchor_set = AnchorSet.of(simulator.view(anchors), anchors)
    sweep = sweeps.sweep_stationary(
        simulator, anchor_set, branches, successors.rows, np.zeros(2), 2e-4
    )
    assert sweep.settled
    assert np.ptp(sweep.policy.q([0.0, 1.0])) == pytest.approx(gap, 0.01)


def test_a_cap_on_sweeps_does_not_pass_for_convergence(monkeypatch):
    monkeypatch.setattr(sweeps, "_MOST_SWEEPS", 2)
    result = sr.plan(Regulator(), sr.Lavier(accuracy=0), budget=sr.Budget(calls=20_000))
    assert not any(past.settled for past in result.history)
    assert "not converged" in result.stopped


def test_a_forbidden_action_is_never_stepped_or_chosen():
    class Tempting(Regulator):
        num_actions = 4

        def allowed(self, observation):
            return jnp.array([True, True, True, observation[0] > 1])

        def step(self, key, state, action):
            prize = jnp.where(state[0] > 1, 100.0, jnp.nan)
            after = super().step(key, state, jnp.minimum(action, 2))
            return after._replace(reward=jnp.where(action == 3, prize, after.reward))

    policy = plan(Tempting(), 50_000).policy
    places = np.linspace(-9, 3, 120)[:, None]
    assert ((policy.act(places) == 3) == (places[:, 0] > 1)).all()
    assert (policy.q(places[:50])[:, 3] == -np.inf).all()


@pytest.mark.slow
def test_the_put_with_nan_after_exercise():
    class Careless(AmericanPut):
        def step(self, key, state, action):
            after = super().step(key, state, action)
            return after._replace(state=jnp.where(after.terminated, jnp.nan, after.state))

    result, option = plan(Careless(38.0, 0.4, 0.2), 3_000_000), Option.american_put(38, 0.4, 0.2)
    assert option.quadrature(result.policy.act) == pytest.approx(option.quadrature(), abs=0.005)
    # The payoff comes from the model, not from approximation.
    assert result.policy.q([[31.234], [1.0]], time=5)[:, 1] == pytest.approx([8.766, 39], 1e-6)


@pytest.mark.slow
def test_a_goal_that_random_actions_miss_is_found():
    class Unaided(MountainCar):
        sample_state = None

    assert plan(Unaided(), 6_000_000).value.mean > -130


def test_an_episodic_policy_keeps_its_clock_when_the_limit_matters():
    class Ripening(Regulator):
        def step(self, key, state, action):
            after = state + 1 + 0.1 * jax.random.normal(key)
            return sr.Step(
                after * jax.random.bernoulli(key, 0.9), state[0] * (action == 1), action == 1
            )

    result = plan(Ripening(objective=sr.Episodic(4)))
    assert result.policy.act([[3.0]], time=1) != 1
    assert result.policy.act([[3.0]], time=3) == 1


def test_lost_sales_by_interpolation():
    result = plan(LostSales(4), 150_000)
    assert len(result.history) > 1
    assert oracles.LostSalesChain(4).value(result.policy) == pytest.approx(-4.7285, 0.005)
    assert 1 <= result.extrapolation.mean <= result.extrapolation.largest
    assert len(result.plot().axes) == 3


@pytest.mark.parametrize(
    ("model", "chain"),
    [(newcomers.Machine(), oracles.MachineChain()), (newcomers.Lake(), oracles.LakeChain())],
)
def test_rare_events_and_categories_from_step_alone(model, chain):
    result = sr.plan(model, evaluation_steps=2000)
    assert "sampled every action" in result.stopped
    assert chain.value(result.policy) == pytest.approx(chain.optimum(), 0.01)


def test_a_seed_fixes_the_result():
    first, again, other = (plan(Regulator(), 50_000, seed=seed) for seed in (1, 1, 2))
    places = np.linspace(-3, 3, 50)[:, None]
    assert (first.value, first.samples) == (again.value, again.samples)
    assert (first.policy.q(places) == again.policy.q(places)).all()
    assert first.value != other.value


@pytest.mark.parametrize("calls", [8000, 30_000, 150_000])
@pytest.mark.parametrize(
    "model", [Regulator(), MountainCar(), AmericanPut(years=0.2), LostSales(5)]
)
def test_a_budget_of_calls_is_kept(model, calls):
    result = plan(model, calls)
    assert result.samples <= calls
    assert "budget" in result.stopped or "nothing measurable" in result.stopped


def test_a_budget_of_time_ends_planning():
    assert sr.plan(Regulator(), budget=sr.Budget(seconds=0.01)).stopped.startswith(
        "the time budget is spent"
    )


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"observe": lambda self, state: state}, "Set hidden_state"),
        ({"hidden_state": True}, "has hidden state"),
    ],
)
def test_what_cannot_be_planned_is_refused(members, message):
    with pytest.raises(sr.SteadyError, match=message):
        sr.plan(type("Odd", (Regulator,), members)(), sr.Lavier())


@pytest.mark.parametrize("budget", [sr.Budget(calls=10), 60])
def test_a_useless_budget_is_refused(budget):
    with pytest.raises(sr.SteadyError, match="budget"):
        sr.plan(Regulator(), budget=budget)
