"""The built-in network, and any Equinox network as a function of one flat vector."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from ..arrays import namespace

# A standardised input is clipped here, so that a rare value cannot saturate every unit.
FURTHEST_INPUT = 5.0


class Mlp(eqx.Module):
    """Layers with tanh between them, for one input or a batch, in NumPy or in JAX.

    A layer's bias may be None. Inputs are first standardised, if `center` and `scale` are set.
    """

    weights: tuple[Any, ...]  # each of shape (inputs, outputs)
    biases: tuple[Any, ...]
    center: Any = None
    scale: Any = None
    furthest: float = eqx.field(default=FURTHEST_INPUT, static=True)

    @classmethod
    def zeros(cls, sizes: Sequence[int], *, output_bias: bool = True) -> "Mlp":
        """A network with these numbers of inputs, hidden units and outputs."""
        biases: list[Any] = [np.zeros(size, np.float32) for size in sizes[1:]]
        biases[-1] = biases[-1] if output_bias else None
        return cls(tuple(np.zeros(shape, np.float32) for shape in pairwise(sizes)), tuple(biases))

    def __call__(self, inputs: Any) -> Any:
        tanh = namespace(inputs, self.weights[0]).tanh
        units = (
            inputs
            if self.center is None
            else standardise(inputs, self.center, self.scale, self.furthest)
        )
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            units = _product(tanh(units) if depth else units, weight)
            units = units if bias is None else units + bias
        return units


def _product(units: Any, weight: Any) -> Any:
    # For one input, products and sums fuse with what is around them, and a matrix product does not.
    return (units[..., None] * weight).sum(-2) if units.size == len(weight) else units @ weight


def standardise(inputs: Any, center: Any, scale: Any, furthest: float = FURTHEST_INPUT) -> Any:
    return ((inputs - center) / scale).clip(-furthest, furthest)


def flatten(network: Any) -> tuple[Array, Callable[[Array], Any]]:
    """A network's parameters as one vector, and the function from such a vector to a network."""
    parameters, rest = eqx.partition(network, eqx.is_inexact_array)
    vector, unravel = ravel_pytree(parameters)
    return vector.astype(float), lambda given: eqx.combine(
        unravel(given.astype(vector.dtype)), rest
    )


def apply(network: Any, inputs: Any) -> Any:
    """The outputs for a batch of inputs. Only an `Mlp` runs without JAX."""
    if isinstance(network, Mlp):
        return network(inputs)
    return jax.vmap(network)(inputs) if isinstance(inputs, jax.Array) else _on_host(network, inputs)


def _on_host(network: Any, inputs: np.ndarray) -> np.ndarray:
    """Pad the batch to a power of two, so that few shapes are ever compiled."""
    padded = np.resize(inputs, (1 << (len(inputs) - 1).bit_length(), inputs.shape[1]))
    return np.asarray(_compiled_apply(network, padded))[: len(inputs)]


_compiled_apply = eqx.filter_jit(apply)
