"""Behaviour cloning: an actor that takes the actions which it is shown."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import xla
from ..arrays import typed_like
from ..policy import Policy
from ..simulation.environment import Environment
from ..simulation.rollout import sample_steps
from .encoding import Actor
from .experience import Interface
from .heads import Head
from .network import Network
from .optimiser import Gains, Optimiser
from .pilot import Scales

_BATCH = 512
_GAINS = Gains(*np.array([0.02, 0.0, 0.02, 0.02], np.float32))
# A normal law this narrow makes an error in its mean weigh about as much as a wrong option does.
_NOISE = 0.25
# A rule is only roughly imitated, and other actions keep some chance, since it is to be improved.
_STARTING_UPDATES, _STARTING_TEMPERATURE = 300, 0.1


def starting_from(
    rule: Policy,
    environment: Environment,
    interface: Interface,
    scales: Scales,
    hidden: tuple[int, ...],
    seed: np.random.SeedSequence,
    count: int,
) -> Scales:
    """With the units of so many steps under a rule, and a network that imitates it there."""
    steps, rng = sample_steps(environment, rule, seed, count), np.random.default_rng(seed)
    features = environment.observer.view(steps.observations, steps.allowed).features
    inputs = interface.inputs(features, np.zeros((len(features), interface.memory_size)), steps.age)
    encoding = scales.inputs.following(inputs, np.ones(len(features)), interface.adapting)
    actor = Actor(encoding, Network.new(encoding.size, hidden, interface.head.outputs, rng))
    actor = imitating(
        interface,
        actor,
        (inputs, steps.allowed, steps.actions),
        _STARTING_UPDATES,
        _STARTING_TEMPERATURE,
        rng,
    )
    return scales._replace(
        inputs=jax.device_get(typed_like(encoding, scales.inputs)),
        network=actor.network,
        steps=scales.steps + len(features),
    )


def imitating(
    interface: Interface,
    actor: Actor,
    examples: tuple[Any, Any, Any],
    updates: int,
    temperature: float,
    rng: np.random.Generator,
) -> Actor:
    """The actor after fitting these inputs, limits and actions by maximum likelihood.

    A `temperature` above 0 weighs the head's bonus, which leaves the other actions some chance.
    """
    head, (inputs, allowed, actions) = interface.head, examples
    # Examples are drawn to a power of two, so that few shapes are ever compiled.
    rows = np.resize(
        rng.permutation(len(actions)), max(1 << (len(actions) - 1).bit_length(), _BATCH)
    )
    columns = actor.read(inputs), allowed.T, head.choice(actions, allowed)
    batches = [part[:, rows].reshape(len(part), -1, _BATCH).swapaxes(0, 1) for part in columns]
    # What an example does not show, such as a memory, must not matter.
    unseen = ~columns[0].any(1)
    network = jax.tree.map(np.copy, actor.network)
    for first in (*network.hidden, network.output)[0], network.direct:
        first[:, unseen] = 0
    settings = np.int32(updates), np.float32(temperature)
    fitted = _fitted(
        head, network, Optimiser.new(network, _GAINS), batches, *map(np.asarray, settings)
    )
    return actor._replace(network=jax.device_get(fitted))


@xla.jit
def _fitted(
    head: Head, network: Network, optimiser: Optimiser, batches: Any, updates: Any, temperature: Any
) -> Network:
    def likelihood(network: Network, inputs: Any, allowed: Any, choice: Any) -> Any:
        law = head.law(network(inputs), allowed.T, np.full((head.size, 1), _NOISE, np.float32))
        return (head.log_probability(law, choice) + head.bonus(law, temperature)).mean()

    def update(number: Any, carry: tuple[Network, Optimiser]) -> tuple[Network, Optimiser]:
        network, optimiser = carry
        batch = (jnp.asarray(part[number % len(part)], np.float32) for part in batches)
        slopes = jax.grad(likelihood)(network, *batch)
        return optimiser.climb(network, slopes, _GAINS, np.float32(1) - number / updates)

    return jax.lax.fori_loop(0, updates, update, (network, optimiser))[0]
