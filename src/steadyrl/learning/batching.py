"""How independent runs share one compiled program."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True)
class RunsFirst:
    """Runs on the first axis of every array. Suits learners that multiply matrices."""

    def map(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of one run's arrays, as a function of all of them."""

        def mapped(*batches: Any) -> Any:
            if len(jax.tree.leaves(batches)[0]) > 1:
                return jax.vmap(function)(*batches)
            # A run on its own keeps its slices and conditions, which vmap makes gathers.
            one = function(*jax.tree.map(lambda leaf: leaf[0], batches))
            return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), one)

        return mapped

    def to_host(self, batch: Any) -> Any:
        """NumPy arrays, with runs on the first axis."""
        return jax.device_get(batch)


@dataclass(frozen=True)
class RunsLast:
    """Runs on the last axis, where a CPU's vector instructions span them. Suits tiny networks."""

    def map(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return jax.vmap(function, in_axes=-1, out_axes=-1)

    def to_host(self, batch: Any) -> Any:
        return jax.tree.map(lambda leaf: np.moveaxis(np.asarray(leaf), -1, 0), batch)


Batching = RunsFirst | RunsLast
