"""Iterations of paired policy gradient: in one compiled loop, or with the steps on the host."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ... import xla
from ...arrays import take, typed_like
from ...networks.experience import Block
from ...simulation.compiled import CompiledSimulator
from ...simulation.environment import are_durations
from ...simulation.simulator import Simulator
from .training import TICKS, TWINS, Phase, Run, Trainer

# A jump is sought by so many halvings, and counts from this share of a typical change in return.
_HALVINGS, _JUMP = 17, 1.5e-4
_ROUNDING, _PROBING_GROUPS = 1e-5, 32
_WIDE = 256
PROBING_CALLS = (_HALVINGS + 2) * _PROBING_GROUPS * TWINS * TICKS


def train(
    simulator: Simulator, trainer: Trainer, run: Run, phase: Phase, stop: int, pathwise: bool
) -> Run:
    """The run at iteration `stop`, or as soon as it has diverged. Its states are rows."""
    while run.iteration < stop and not diverged(run):
        if isinstance(simulator, CompiledSimulator):
            with xla.placed(large=is_wide(run.groups)):
                given = *_traced(simulator, trainer, run, phase), jnp.int32(stop)
                before, run = run, jax.device_get(_loop(*given, pathwise))
            run = _with_states(run, simulator.layout.pack(run.episodes.states))
            simulator.calls += int(run.iteration - before.iteration) * calls_each(run)
        # A compiled loop stops short of a bad number. The host says what is wrong, if anything is.
        if run.iteration < stop and not diverged(run):
            reached, block = trainer.collect(run, phase)
            alone = replace(trainer, collector=None)
            improved = jax.device_get(_improve(alone, run._replace(episodes=None), phase, block))
            run = trainer.moved_on(improved._replace(episodes=run.episodes), phase, reached, block)
    return run


def is_wide(groups: int) -> bool:
    """Whether so many would train on an accelerator."""
    return groups >= _WIDE


def calls_each(run: Run) -> int:
    """In one iteration."""
    return run.groups * TWINS * TICKS


def diverged(run: Run) -> bool:
    return not all(
        np.isfinite(leaf).all() for leaf in jax.tree.leaves((run.nets.actor, run.nets.critic))
    )


def is_smooth(simulator: Simulator, trainer: Trainer, run: Run, phase: Phase) -> bool:
    """Whether a gradient through the model is right near this policy.

    It is not across a fixed cost, a rounding or an ending. Those make a return jump as the twins'
    noise is scaled up, and halving the step shrinks any error but a jump's.
    """
    whole = any(part.whole for part in simulator.spec.actions.leaves())
    # Under `Average`, a path's return leaves out the price of the time that it takes.
    if whole or simulator.timed or not isinstance(simulator, CompiledSimulator):
        return False
    places = np.arange(_PROBING_GROUPS)
    episodes = take(run.episodes, places % run.groups)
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


@xla.jit
def _improve(trainer: Trainer, run: Run, phase: Phase, block: Block) -> Run:
    return typed_like(trainer.improve(run, phase, block), run)


@xla.jit
def _loop(trainer: Trainer, run: Run, phase: Phase, stop: Any, pathwise: bool) -> Run:
    space = trainer.update.interface.head.space

    def iterate(carry: tuple[Run, Any]) -> tuple[Run, Any]:
        run, slopes = carry[0], None
        if pathwise:
            climbing = jax.grad(trainer.path_gain, has_aux=True)
            slopes, (reached, block) = climbing(run.nets.actor.network, run, phase)
        else:
            reached, block = trainer.collect(run, phase)
        ticks = block.ticks
        numbers = ticks.reward, ticks.choice, ticks.reached, block.last, reached.states
        sound = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(numbers)]).all()
        sound &= space.possible(ticks.allowed.reshape(-1, space.width)).all()
        sound &= are_durations(ticks.duration).all()

        def improved() -> Run:
            after = trainer.improve(run, phase, block, slopes)
            return typed_like(trainer.moved_on(after, phase, reached, block), run)

        return jax.lax.cond(sound, improved, lambda: run), sound

    return jax.lax.while_loop(lambda c: c[1] & (c[0].iteration < stop), iterate, (run, True))[0]


@xla.jit
def _has_no_jump(trainer: Trainer, run: Run, phase: Phase) -> Any:
    def halve(ends: Any, turn: Any) -> tuple[Any, Any]:
        """`ends` holds the noise's scale, return and slope at each end of each lane's interval."""
        middle = jnp.where(turn < 2, 2.0 * turn, ends[:, 0].mean(0))
        returns, back = jax.vjp(lambda scale: trainer.path_returns(run, phase, scale)[0], middle)
        point = jnp.stack([middle, returns, back(jnp.ones_like(returns))[0]]).astype(ends.dtype)
        lower, upper = ends.at[1].set(point), ends.at[0].set(point)
        ends = jnp.where(jnp.where(turn < 2, turn, _error(lower) > _error(upper)), lower, upper)
        return ends, ends

    lanes = TWINS * run.groups
    last, every = jax.lax.scan(halve, jnp.zeros((2, 3, lanes)), jnp.arange(_HALVINGS + 2))
    first, other = every[1, :, 1]
    return (
        _error(last) <= _JUMP * jnp.median(abs(other - first)) + _ROUNDING * abs(last[0, 1])
    ).all()


def _error(ends: Any) -> Any:
    """How far the change in return is from what the slopes say."""
    width, change, _ = ends[1] - ends[0]
    return abs(change - width * ends[:, 2].mean(0))
