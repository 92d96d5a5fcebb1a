"""The latest experience, as stretches of consecutive steps in one lane."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..networks.experience import Block
from ..simulation.noise import KeyedRng


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Replay:
    """A ring of stretches, on the first axis of its arrays."""

    kept: Block
    count: Any  # of the stretches in it
    place: Any  # of the next one
    batch: int = field(metadata={"static": True})  # the stretches that are drawn at once

    @classmethod
    def empty(cls, blank: Block, batch: int, batches: int) -> Self:
        """With room for whole blocks like this one, and at least so many batches."""
        size = batch * batches + -(batch * batches) % blank.ticks.reward.shape[1]
        stretches = _by_lanes(blank, lambda part, axis: np.moveaxis(part, axis, 0))
        kept = jax.tree.map(lambda part: np.zeros((size, *part.shape[1:]), part.dtype), stretches)
        return cls(kept, np.int32(0), np.int32(0), batch)

    def including(self, block: Block) -> Self:
        """With this block's stretches in the place of the oldest."""

        def written(kept: Any, new: Any) -> Any:
            return jax.lax.dynamic_update_slice_in_dim(kept, new.astype(kept.dtype), self.place, 0)

        stretches = _by_lanes(block, lambda part, axis: jnp.moveaxis(part, axis, 0))
        lanes, size = len(stretches.ticks.reward), len(self.kept.ticks.reward)
        kept = jax.tree.map(written, self.kept, stretches)
        count = jnp.minimum(self.count + lanes, size)
        return replace(self, kept=kept, count=count, place=(self.place + lanes) % size)

    def drawn(self, number: Any, batches: Any) -> Block:
        """Stretches spread over so many of the latest batches. Each `number` gives others."""
        [uniforms] = KeyedRng(jnp.full((1, 2), number, np.uint32)).random((1, self.batch))
        ages = (np.arange(self.batch) + uniforms) * jnp.minimum(self.count / self.batch, batches)
        places = (self.place - 1 - jnp.minimum(ages.astype(int), self.count - 1)) % len(
            self.kept.ticks.reward
        )
        return _by_lanes(
            self.kept,
            lambda kept, axis: jnp.moveaxis(kept.at[places].get(mode="promise_in_bounds"), 0, axis),
        )


def _by_lanes(block: Block, function: Callable[[Any, int], Any]) -> Block:
    """Apply a function to each array, and to the axis on which a block has its lanes there."""
    others = block._replace(ticks=block.ticks._replace(allowed=None))
    ticks, last = jax.tree.map(lambda part: function(part, -1), others)
    return Block(ticks._replace(allowed=function(block.ticks.allowed, 1)), last)
