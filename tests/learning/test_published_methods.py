"""The published methods against plain float64 transcriptions, autodiff and exact gradients."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import steadyrl as sr
from steadyrl.arrays import Sum
from steadyrl.experiments.settings import published
from steadyrl.learning.exact import ExactEvaluator
from steadyrl.learning.published.distributions import Gaussian, Softmax
from steadyrl.learning.published.mlp import Mlp, flatten, unflatten
from steadyrl.learning.training import Training
from steadyrl.networks.experience import Interface, Seen, Tick
from steadyrl.simulation.environments import environment_of

KEY = jax.random.key(0)
TASK = Interface(sr.Average(), Softmax(3), features=2)
BETA, GAIN, MU, LAMBDA, EPSILON = 0.7, 0.05, 0.5, 0.9, 0.1
SHARED = {"network": Mlp.zeros((2, 4, 3), output_bias=False), "trace_decay": BETA, "spread": 1.0}


def transition(x, action, reward=0.0, cut=False):
    seen, choice = Seen(x[:, None], None), np.full((1, 1), action)
    return Tick(seen, np.ones((1, 3), bool), choice, None, np.array(reward), 1, False, cut, seen)


def softmax_and_jacobian(theta, x):
    """Of the 2-4-3 network, by hand."""
    first, second, bias = theta[:8].reshape(2, 4), theta[8:20].reshape(4, 3), theta[20:]
    hidden = np.tanh(x @ first + bias)
    back = second.T * (1 - hidden**2)
    jacobian = [
        np.concatenate([np.outer(x, back[a]).ravel(), np.outer(hidden, unit).ravel(), back[a]])
        for a, unit in enumerate(np.eye(3))
    ]
    weights = np.exp(hidden @ second)
    return weights / weights.sum(), np.array(jacobian)


def transcription(name, theta, experience):
    """The parameters after each step. "smd" follows Algorithm 1 line by line."""
    e, d, v, fisher, gamma = *np.zeros((3, len(theta))), 0, np.full(len(theta), GAIN)
    for t, (x, a, r) in enumerate(experience, 1):
        z, jacobian = softmax_and_jacobian(theta, x)
        u = np.eye(3)[a]
        delta, p = jacobian.T @ (u - z), jacobian @ v
        q = (u - z) * (delta @ v) + z * (z @ p) - z * p
        e = BETA * e + delta
        d = BETA * d + jacobian.T @ q - delta * (delta @ v)
        if name == "smd":
            gamma = gamma * np.maximum(0.5, 1 + MU * r * e * v)
            v = LAMBDA * v + r * gamma * ((1 + LAMBDA * e @ v) * e + LAMBDA * d)
        if name == "action-gradient":
            gamma = gamma * np.maximum(0.5, 1 + MU * delta * v)
            v = LAMBDA * v + gamma * (delta + LAMBDA * jacobian.T @ (z * (z @ p) - z * p))
        fisher = (1 - 1 / t) * fisher + (np.outer(delta, delta) + EPSILON * np.eye(len(e))) / t
        theta = theta + r * gamma * (np.linalg.solve(fisher, e) if name == "natural" else e)
        yield theta


METHODS = {
    "ol": sr.OlPomdp(GAIN, **SHARED),
    "natural": sr.NaturalPomdp(GAIN, EPSILON, **SHARED),
    "smd": sr.SmdPomdp(GAIN, MU, LAMBDA, **SHARED),
    "action-gradient": sr.ActionGradientSmd(GAIN, MU, LAMBDA, **SHARED),
}


@pytest.mark.parametrize("name", METHODS)
def test_every_step_matches_a_transcription(name):
    rng, method = np.random.default_rng(0), METHODS[name]
    experience = [(rng.normal(size=2), rng.integers(3), rng.normal()) for _ in range(150)]
    state, update = method.start(jnp.array(rng.uniform(-1, 1, 24))), eqx.filter_jit(method.learn)
    expected = transcription(name, np.array(state.parameters, float), experience)
    for t, (step, theta) in enumerate(zip(experience, expected, strict=True), 1):
        state = update(TASK, state, transition(*step), np.array(t, float))
        np.testing.assert_allclose(state.parameters, theta, atol=1e-4)
    if isinstance(method, sr.SmdPomdp):
        assert np.ptp(state.gains) > 0.2 * GAIN


def test_a_trace_outlives_an_ending_only_under_average_reward():
    method, step = METHODS["ol"], transition(np.ones(2), 0, cut=True)
    for objective, kept in [(sr.Average(), True), (sr.Episodic(9), False)]:
        task = Interface(objective, Softmax(3), features=2)
        state = eqx.filter_jit(method.learn)(
            task, method.start(jnp.ones(24) / np.arange(1, 25)), step, 1.0
        )
        assert np.any(state.trace) == kept


def test_curvature_is_the_hessian_of_the_linearised_network():
    network = eqx.nn.MLP(2, 3, 5, 2, jax.nn.softplus, key=KEY)
    theta, rebuild = flatten(network), partial(unflatten, network)
    x, v = jnp.array([0.3, -1.2]), np.random.default_rng(0).normal(size=theta.shape)

    @jax.jit
    def both():
        logits, linear = jax.linearize(lambda theta: rebuild(theta)(x), theta)
        hessian = jax.hessian(lambda move: jax.nn.log_softmax(logits + linear(move))[1])(0 * theta)
        found = sr.SmdPomdp(network=network).derivatives(TASK, theta, transition(x, 1))
        return found.curvature(jnp.asarray(v)), hessian @ v

    np.testing.assert_allclose(*both(), atol=1e-6)


@jax.jit
def instantaneous_hessians(logits):
    """Equation 18 for each action: from our parts, and by autodiff."""
    head, z = Softmax(4), jax.nn.softmax(logits)
    scores, fisher = (
        head.score(logits[:, None], jnp.arange(4)[None]).T,
        head.fisher(logits[:, None], jnp.eye(4)),
    )
    ours = scores[:, :, None] * scores[:, None] - fisher
    return z, ours, jax.hessian(jax.nn.softmax)(logits) / z[:, None, None]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.floats(-5, 5), min_size=4, max_size=4))
def test_equations_18_and_19(logits):
    z, ours, autodiff = map(np.asarray, instantaneous_hessians(np.array(logits)))
    np.testing.assert_allclose(ours, autodiff, atol=1e-5)
    np.testing.assert_allclose(np.tensordot(z, ours, 1), 0, atol=1e-6)
    assert np.linalg.eigvalsh(ours).max() <= 2 + 1e-5


def test_extreme_logits_stay_finite_and_right():
    for gap in (30.0, 2000.0):
        logits = jnp.array([[gap / 2], [-gap / 2]])
        np.testing.assert_allclose(Softmax(2).score(logits, jnp.ones((1, 1))), [[-1], [1]])
        np.testing.assert_allclose(Softmax(2).fisher(logits, logits), 0, atol=1e-9)


def test_samples_follow_the_probabilities_and_the_mask():
    head, allowed = Softmax(4), np.array([[False, True, True, False]])
    noise = np.append(np.linspace(0, 1, 10_000, endpoint=False), 1 - 1e-16)[None]
    logits = np.log([[5.0], [1], [3], [5]])
    [drawn] = head.sample(head.law(logits, allowed), noise)
    np.testing.assert_allclose(np.bincount(drawn, minlength=4), [0, 2500, 7501, 0], atol=1)
    assert allowed[0, head.sample(head.law(np.nan * logits, allowed), noise)].all()


def test_the_gaussian_score_and_fisher_matrix_are_those_of_its_density():
    head = Gaussian((-1.0,), (3.0,), ())
    law = head.law(np.array([[0.4], [-0.7]]), None)
    choices = head.sample(law, np.random.default_rng(0).normal(size=(1, 200_000)))
    scores = np.vstack(head.score(law, choices))
    density = jax.grad(lambda law: jax.scipy.stats.norm.logpdf(choices[0, 0], *law).sum())
    np.testing.assert_allclose(scores[:, 0], np.ravel(density(law)), 1e-4)
    np.testing.assert_allclose(np.cov(scores), np.vstack(head.fisher(law, np.eye(2))), 0.02, 0.1)
    actions = head.action(choices, None)
    assert (actions.min(), actions.max()) == (-1, 3)


HARD = sr.problems.ThreeStateHard()
LINEAR = Mlp((np.array([[0.05, -0.05], [0.3, -0.2]], np.float32),), (None,))


class DiscountedHard(sr.problems.ThreeStateHard):
    objective = sr.Discounted(0.9)


@pytest.mark.parametrize("model", [HARD, DiscountedHard()])
def test_the_exact_gradient_matches_finite_differences(model):
    chain, weight = ExactEvaluator.of(environment_of(model)), LINEAR.weights[0].astype(float)
    moves = 1e-3 * np.eye(4).reshape(4, 2, 2)
    ahead, behind = (
        np.array([chain.value(special.softmax(chain.view.features @ w, 1)) for w in weight + side])
        for side in (moves, -moves)
    )
    found = sr.exact_gradient(model, LINEAR).weights[0].ravel()
    np.testing.assert_allclose(found, (ahead - behind) / 2e-3, rtol=2e-3)


@pytest.mark.slow
def test_gpomdp_nears_the_exact_gradient_as_the_trace_lengthens():
    exact, errors = sr.exact_gradient(HARD, LINEAR).weights[0].ravel(), []
    for beta in (0.0, 0.95):
        # Until its first period ends, CONJPOMDP only adds up GPOMDP's estimate.
        method = sr.ConjPomdp(200_001, network=LINEAR, spread=None, trace_decay=beta)
        driver = Training(environment_of(HARD), method, 200_000, 32).driver
        runs, _ = driver.advance(driver.start(0, range(32)), 0, 200_000)
        estimate = np.mean(runs.learner.gradient.total, -1)
        errors.append(np.linalg.norm(estimate - exact) / np.linalg.norm(exact))
    assert errors[1] < min(0.1, errors[0] / 3)


@pytest.mark.parametrize("penalty", [0.0, 0.5])
def test_conjugate_gradient_solves_a_quadratic_in_as_many_searches_as_dimensions(penalty):
    rng = np.random.default_rng(0)
    root, target = rng.normal(size=(2, 4, 4)) + 2 * np.eye(4)
    curvature = root @ root.T
    method = sr.ConjPomdp(tolerance=1e-5, penalty=penalty, network=LINEAR)
    state, conclude, streams = method.start(jnp.zeros(4)), eqx.filter_jit(method.conclude), []
    for _ in range(60):
        gradient = jnp.asarray(target[0] - curvature @ np.asarray(state.parameters))
        state, stream = conclude(state._replace(gradient=Sum(gradient, state.gradient.lost)))
        streams.append(int(stream))
    best = np.linalg.solve(curvature + penalty * np.eye(4), target[0])
    np.testing.assert_allclose(state.search.origin, best, atol=2e-3)
    assert state.search.stopped
    assert state.search.iterations <= 4
    assert state.estimates < 60
    assert streams[0] == streams[1] != streams[-1]


@pytest.mark.slow
def test_smd_beats_plain_ascent_on_three_states_with_matched_noise():
    model = sr.problems.ThreeState()
    plain, adapted, searched = (
        sr.learn(model, published("three-state", name), steps=1000, runs=32)
        for name in ("ol-pomdp", "smd-pomdp", "conj-pomdp")
    )
    # Gains cannot move in the first step, so with the same noise the two methods agree on it.
    np.testing.assert_allclose(plain.history[0].values, adapted.history[0].values, rtol=1e-6)
    assert np.ptp(plain.history[0].values) > 0.01
    assert 0.79 < plain.history[-1].mean < adapted.history[-1].mean <= 0.8
    assert searched.history[-1].mean > 0.75
    assert (searched.history[-1].steps_used % 100 == 0).all()
    assert len(adapted.plot().axes) == 2


def test_a_compensated_sum_keeps_growing_where_float32_stalls():
    start = Sum(jnp.float32(2**31), jnp.float32(0))
    end = jax.lax.fori_loop(0, 2**20, lambda _, total: total.plus(jnp.float32(1)), start)
    assert float(end.total) == 2**31 + 2**20


@pytest.mark.parametrize(
    "make",
    [
        lambda: sr.OlPomdp(gain=-1),
        lambda: sr.SmdPomdp(decay=2),
        lambda: sr.SmdPomdp(trace_decay=float("nan")),
        lambda: sr.ConjPomdp(period=0),
        lambda: sr.learn(HARD, sr.OlPomdp(network=Mlp.zeros((3, 2))), steps=1),
        lambda: sr.learn(HARD, sr.OlPomdp(network=Mlp.zeros((2, 5))), steps=1),
        lambda: sr.exact_gradient(sr.problems.Cartpole(), LINEAR),
    ],
)
def test_wrong_settings_are_refused(make):
    with pytest.raises(sr.SteadyError):
        make()
