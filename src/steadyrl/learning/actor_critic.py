"""The default learner (research form)."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .learner import Diagnostics, Learner
from .moments import Moments
from .networks import Mlp, flatten, standardise
from .smd import smd
from .task import Task, Transition

_SEGMENT, _SEGMENTS, _KEPT = 25, 8, 24


class State(NamedTuple):
    actor: Array
    anchor: Array
    critic: Array
    actor_smd: Any
    critic_smd: Any
    inputs: Moments
    rewards: Moments
    leaks: Moments
    residuals: Moments
    square: Array
    surprises: Array
    replay: Any
    blocks: Array
    key: Array


class SmdActorCritic(Learner):
    gain: float = 1e-3
    meta_gain: float = 0.1
    width: int = 32
    depth: int = 2
    decay: float = 0.99
    least: float = 1e-6
    most: float = 0.03
    lam: Any = 0.9
    pull: Any = 1.0
    follow: Any = 0.1
    entropy: Any = 0.01
    reuse: Any = 1000.0
    floor: Any = 0.01
    top: Any = 2.0
    reach: Any = 10.0
    first: Any = 1.0
    novelty: Any = 1.0
    cool: Any = 1e9

    lanes: ClassVar[int] = _SEGMENTS
    remembers: ClassVar[bool] = True

    def ticks(self, lanes: int) -> int:
        return _SEGMENT * -(-_SEGMENTS // lanes)

    def _flat(self, task: Task, outputs: int):
        return flatten(Mlp.zeros((task.input_size, *[self.width] * self.depth, outputs)))

    def _optimiser(self):
        return smd(
            self.gain, self.meta_gain, self.decay, least_gain=self.least, most_gain=self.most
        )

    def init(self, task: Task, lanes: int, key: PRNGKeyArray) -> State:
        keys = jax.random.split(key, 3)

        def draw(key, outputs):
            net = Mlp.zeros((task.input_size, *[self.width] * self.depth, outputs))
            scales = [np.full(w.shape, w.shape[0] ** -0.5) for w in net.weights]
            scales[-1] *= 0
            scales[0] = scales[0] * self.first
            biases = [b + 0.0 for b in net.biases]
            biases[0] = biases[0] + 0.5
            vector = flatten(Mlp(tuple(scales), tuple(biases)))[0]
            return vector * jax.random.normal(key, vector.shape)

        actor, critic = draw(keys[0], task.distribution.outputs), draw(keys[1], 1)
        shape = (_KEPT, self.ticks(lanes) * lanes // _SEGMENT, _SEGMENT)
        actions = task.distribution
        allowed = jnp.zeros((*shape, getattr(actions, "count", 0)), bool)
        choice = (
            jnp.zeros(shape, int)
            if hasattr(actions, "count")
            else jnp.zeros((*shape, len(actions.low)))
        )
        x, flag = jnp.zeros((*shape, task.input_size)), jnp.zeros(shape, bool)
        replay = (Transition(x, allowed, choice, jnp.zeros(shape), x, flag, flag), jnp.zeros(shape))
        opt = self._optimiser()
        return State(
            actor,
            actor,
            critic,
            opt.init(actor),
            opt.init(critic),
            Moments.empty((task.input_size,)),
            Moments.empty(),
            Moments.empty(),
            Moments.empty(),
            jnp.zeros(()),
            jnp.zeros(()),
            replay,
            jnp.zeros((), int),
            jax.random.key_data(keys[2]),
        )

    def _network(self, task, state, vector):
        net = self._flat(task, task.distribution.outputs)[1](vector)
        scale = jnp.where(state.inputs.batches > 0, state.inputs.deviation, 1)
        return dataclasses.replace(net, center=state.inputs.mean, scale=scale)

    def acting_network(self, task, state):
        return self._network(task, state, state.actor)

    def learned_network(self, task, state):
        return self._network(task, state, state.anchor)

    def diagnostics(self, state):
        return Diagnostics(state.actor_smd.gains, state.critic_smd.gains)

    def update(self, task, state, block, steps):
        actions = task.distribution
        n = block.reward.size
        block = jax.tree.map(
            lambda x: x.swapaxes(0, 1).reshape(n // _SEGMENT, _SEGMENT, *x.shape[2:]), block
        )
        outputs = actions.mask(self.acting_network(task, state)(block.inputs), block.allowed)
        logs = actions.log_probability(outputs, block.choice)
        slot = state.blocks % _KEPT
        replay = jax.tree.map(lambda kept, new: kept.at[slot].set(new), state.replay, (block, logs))
        leak = 1 - task.discount * ~block.terminal
        inputs = state.inputs.including(block.inputs.reshape(n, -1), 1000)
        rewards = state.rewards.including(block.reward.ravel(), 1000)
        leaks = state.leaks.including(leak.ravel(), 1000)
        level = rewards.mean / jnp.maximum(leaks.mean, 1 / (task.limit or 1e9))
        residuals = state.residuals.including((block.reward - level * leak).ravel(), 1000)
        spread = residuals.deviation + 1e-4 * abs(rewards.mean)
        surprises = state.surprises + jnp.sum(
            (
                block.reward
                != state.replay[0].reward[0, 0, 0] * (state.blocks > 0)
                + block.reward[0, 0] * (state.blocks == 0)
            )
            | block.terminal
        )
        novelty = self.novelty * jnp.maximum(0, 1 - surprises / 8)
        key, sub = jax.random.split(jax.random.wrap_key_data(state.key))
        state = state._replace(
            inputs=inputs,
            rewards=rewards,
            leaks=leaks,
            residuals=residuals,
            replay=replay,
            blocks=state.blocks + 1,
            key=jax.random.key_data(key),
            surprises=surprises,
        )
        count = jnp.clip(jnp.ceil(self.reuse / jnp.sqrt(steps)), 1, 32).astype(int)
        lanes = jnp.arange(n // _SEGMENT)
        offsets = jax.random.randint(sub, (32, len(lanes)), 0, 1 << 20).at[0].set(0)
        actor_of, critic_of = self._flat(task, actions.outputs)[1], self._flat(task, 1)[1]
        opt = self._optimiser()
        entropy = self.entropy / jnp.sqrt(1 + steps / self.cool)

        def step(i, carry):
            actor, anchor, critic, actor_smd, critic_smd, square = carry
            ages = (lanes * _KEPT // len(lanes) + offsets[i]) % jnp.minimum(state.blocks, _KEPT)
            b, old = jax.tree.map(
                lambda x: x[(slot - ages) % _KEPT, lanes].swapaxes(0, 1).reshape(n, *x.shape[3:]),
                replay,
            )
            x = standardise(b.inputs, inputs.mean, inputs.deviation)
            after = standardise(b.next_inputs, inputs.mean, inputs.deviation)
            discount = task.discount * ~b.terminal
            reward = (b.reward - level * (1 - discount)) / spread + novelty * (
                jnp.mean(after**2, -1) - 1
            )
            y, forward = jax.linearize(lambda p: actions.mask(actor_of(p)(x), b.allowed), actor)
            v, vforward = jax.linearize(lambda p: self.reach * critic_of(p)(x)[:, 0], critic)
            errors = reward + discount * self.reach * critic_of(critic)(after)[:, 0] - v
            ratio = jnp.exp(jnp.minimum(actions.log_probability(y, b.choice) - old, 10))
            clipped = jnp.minimum(ratio, 1)

            def back(later, now):
                error, carry, clipped = now
                advantage = error + carry * later
                return clipped * advantage, advantage

            parts = [
                p.reshape(_SEGMENT, -1) for p in (errors, self.lam * discount * ~b.cut, clipped)
            ]
            advantage = jax.lax.scan(back, jnp.zeros(len(lanes)), parts, reverse=True)[1].ravel()
            vback = jax.linear_transpose(vforward, critic)
            change, critic_smd = opt.update(
                vback(-clipped * advantage / n)[0],
                critic_smd,
                curvature_fn=lambda d: vback(vforward(d) / n)[0],
            )
            critic += change
            weight = jnp.minimum(ratio, self.top)
            centred = advantage - jnp.sum(weight * advantage) / (weight.sum() + 1e-9)
            square += (jnp.mean(weight * centred**2) - square) / jnp.minimum(critic_smd.count, 20)
            centred = weight * centred / (jnp.sqrt(square) + self.floor)
            reference = actions.mask(actor_of(anchor)(x), b.allowed)
            loss = lambda y: jnp.mean(
                self.pull * actions.divergence(reference, y)
                - entropy * actions.entropy(y)
                - centred * actions.log_probability(y, b.choice)
            )
            aback = jax.linear_transpose(forward, actor)
            change, actor_smd = opt.update(
                aback(jax.grad(loss)(y))[0],
                actor_smd,
                curvature_fn=lambda d: aback(
                    (self.pull + entropy) / n * actions.fisher(y, forward(d))
                )[0],
            )
            actor += change
            return (
                actor,
                anchor + self.follow * (actor - anchor),
                critic,
                actor_smd,
                critic_smd,
                square,
            )

        out = jax.lax.fori_loop(0, count, step, (*state[:5], state.square))
        return State(*out[:5], *state[5:])._replace(square=out[5])
