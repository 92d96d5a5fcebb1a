"""Iterations of paired policy gradient: in one compiled loop, or with the steps on the host."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ... import xla
from ...arrays import take
from ...networks.experience import Lanes, Tick
from ...simulation.compiled import CompiledSimulator
from ...simulation.simulator import Simulator
from .training import TICKS, TWINS, Phase, Run, Trainer

# A jump is sought by so many halvings, and counts from this share of a typical change in return.
_HALVINGS, _JUMP = 13, 2e-3
_ROUNDING, _PROBING_GROUPS = 1e-5, 32
PROBING_CALLS = (_HALVINGS + 2) * _PROBING_GROUPS * TWINS * TICKS


def train(
    simulator: Simulator, trainer: Trainer, run: Run, phase: Phase, stop: int, pathwise: bool
) -> Run:
    """The run at iteration `stop`, or as soon as it has diverged. Its states are rows."""
    while run.iteration < stop and not diverged(run):
        if isinstance(simulator, CompiledSimulator):
            given = *_traced(simulator, trainer, run, phase), jnp.int32(stop)
            before, run = run, jax.device_get(_loop(*given, pathwise))
            run = _with_states(run, simulator.layout.pack(run.episodes.states))
            simulator.calls += int(run.iteration - before.iteration) * calls_each(run)
        # A compiled loop stops short of a bad number. The host says what is wrong, if anything is.
        if run.iteration < stop and not diverged(run):
            last, block = trainer.collect(run, phase)
            learner = replace(
                trainer, collector=replace(trainer.collector, env=None, observer=None)
            )
            improved = _improve(learner, run._replace(episodes=None), phase, last[1:], block)
            run = trainer.moved_on(
                jax.device_get(improved)._replace(episodes=run.episodes), phase, last
            )
    return run


def calls_each(run: Run) -> int:
    """In one iteration."""
    return len(run.episodes.age) * TWINS * TICKS


def diverged(run: Run) -> bool:
    return not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((run.actor, run.critic)))


def is_smooth(simulator: Simulator, trainer: Trainer, run: Run, phase: Phase) -> bool:
    """Whether a gradient through the model is right near this policy.

    It is not across a fixed cost, a rounding or an ending. Those make a return jump as the twins
    grow bolder, and halving the step shrinks any error but a jump's.
    """
    actions = simulator.spec.actions.leaves()
    if not isinstance(simulator, CompiledSimulator) or any(part.whole for part in actions):
        return False
    places = np.arange(_PROBING_GROUPS)
    episodes = take(run.episodes, places % len(run.episodes.age))
    run = run._replace(episodes=episodes._replace(number=places.astype(np.uint32)))
    try:
        smooth = bool(_has_no_jump(*_traced(simulator, trainer, run, phase)))
    except (ValueError, TypeError, NotImplementedError):  # JAX cannot differentiate the model
        return False
    simulator.calls += PROBING_CALLS
    return smooth


def _traced(simulator: CompiledSimulator, trainer: Trainer, run: Run, phase: Phase) -> Any:
    trainer = replace(trainer, collector=replace(trainer.collector, env=simulator.traced))
    return trainer, *jax.device_put(
        (_with_states(run, simulator.layout.unpack(run.episodes.states)), phase)
    )


def _with_states(run: Run, states: Any) -> Run:
    return run._replace(episodes=run.episodes._replace(states=states))


def _like(new: Any, old: Any) -> Any:
    return jax.tree.map(lambda leaf, before: leaf.astype(before.dtype), new, old)


@xla.jit
def _improve(trainer: Trainer, run: Run, phase: Phase, last: Any, block: Tick) -> Run:
    return _like(trainer.improve(run, phase, Lanes(None, *last), block), run)  # type: ignore[arg-type]


@xla.jit
def _loop(trainer: Trainer, run: Run, phase: Phase, stop: Any, pathwise: bool) -> Run:
    space = trainer.collector.interface.head.space

    def iterate(carry: tuple[Run, Any]) -> tuple[Run, Any]:
        run, slopes = carry[0], None
        if pathwise:
            slopes, (last, block) = jax.grad(trainer.path_gain, has_aux=True)(
                run.actor.network, run, phase
            )
        else:
            last, block = trainer.collect(run, phase)
        numbers = block.reward, block.choice, block.reached, last.readings, last.episodes.states
        sound = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(numbers)]).all()
        sound &= space.possible(block.allowed.reshape(-1, space.width)).all()

        def improved() -> Run:
            return _like(
                trainer.moved_on(trainer.improve(run, phase, last, block, slopes), phase, last), run
            )

        return jax.lax.cond(sound, improved, lambda: run), sound

    return jax.lax.while_loop(lambda c: c[1] & (c[0].iteration < stop), iterate, (run, True))[0]


@xla.jit
def _has_no_jump(trainer: Trainer, run: Run, phase: Phase) -> Any:
    def halve(ends: Any, turn: Any) -> tuple[Any, Any]:
        """`ends` holds the boldness, return and slope at each end of each lane's interval."""
        middle = jnp.where(turn < 2, 2.0 * turn, ends[:, 0].mean(0))
        returns, back = jax.vjp(lambda bold: trainer.path_returns(run, phase, bold)[0], middle)
        point = jnp.stack([middle, returns, back(jnp.ones_like(returns))[0]]).astype(ends.dtype)
        lower, upper = ends.at[1].set(point), ends.at[0].set(point)
        ends = jnp.where(jnp.where(turn < 2, turn, _error(lower) > _error(upper)), lower, upper)
        return ends, ends

    lanes = TWINS * len(run.episodes.age)
    last, every = jax.lax.scan(halve, jnp.zeros((2, 3, lanes)), jnp.arange(_HALVINGS + 2))
    first, other = every[1, :, 1]
    return (
        _error(last) <= _JUMP * jnp.median(abs(other - first)) + _ROUNDING * abs(last[0, 1])
    ).all()


def _error(ends: Any) -> Any:
    """How far the change in return is from what the slopes say."""
    width, change, _ = ends[1] - ends[0]
    return abs(change - width * ends[:, 2].mean(0))
