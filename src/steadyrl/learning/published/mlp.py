"""The published learners' network, and any Equinox network as a function of one flat vector."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from ...arrays import cut, namespace


class Mlp(eqx.Module):
    """Layers with tanh between them, for one input or a batch, in NumPy or in JAX.

    A layer's bias may be None. A network from a folder of format 1 may first standardise its
    inputs, and clip them at `furthest`.
    """

    weights: tuple[Any, ...]  # each of shape (inputs, outputs)
    biases: tuple[Any, ...]
    center: Any = None
    scale: Any = None
    furthest: float = eqx.field(default=np.inf, static=True)

    @classmethod
    def zeros(cls, sizes: Sequence[int], *, output_bias: bool = True) -> "Mlp":
        """A network with these numbers of inputs, hidden units and outputs."""
        biases: list[Any] = [np.zeros(size, np.float32) for size in sizes[1:]]
        biases[-1] = biases[-1] if output_bias else None
        return cls(tuple(np.zeros(shape, np.float32) for shape in pairwise(sizes)), tuple(biases))

    def __call__(self, inputs: Any) -> Any:
        tanh = namespace(inputs, self.weights[0]).tanh
        units = inputs
        if self.center is not None:
            units = ((inputs - self.center) / self.scale).clip(-self.furthest, self.furthest)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            units = _product(tanh(units) if depth else units, weight)
            units = units if bias is None else units + bias
        return units


def _product(units: Any, weight: Any) -> Any:
    # For one input, products and sums fuse with what is around them, and a matrix product does not.
    return (units[..., None] * weight).sum(-2) if units.size == len(weight) else units @ weight


def flatten(network: Any) -> Array:
    """A network's parameters as one vector."""
    return ravel_pytree(eqx.filter(network, eqx.is_inexact_array))[0].astype(float)


def unflatten(like: Any, vector: Any) -> Any:
    """A network like this one, with the parameters in a vector of NumPy's or of JAX's."""
    parameters, rest = eqx.partition(like, eqx.is_inexact_array)
    leaves, structure = jax.tree.flatten(parameters)
    pieces = zip(cut(vector, [leaf.size for leaf in leaves]), leaves, strict=True)
    shaped = [piece.reshape(leaf.shape).astype(leaf.dtype) for piece, leaf in pieces]
    return eqx.combine(structure.unflatten(shaped), rest)


def apply(network: Any, inputs: Any) -> Any:
    """The outputs, with the batch last as it is in the inputs. Only an `Mlp` runs without JAX."""
    rows = inputs.T.astype(np.float32) if isinstance(inputs, np.ndarray) else inputs.T
    if isinstance(network, Mlp):
        return network(rows).T
    return (jax.vmap(network)(rows) if isinstance(rows, jax.Array) else _on_host(network, rows)).T


def _on_host(network: Any, inputs: np.ndarray) -> np.ndarray:
    """Pad the batch to a power of two, so that few shapes are ever compiled."""
    padded = np.resize(inputs, (1 << (len(inputs) - 1).bit_length(), inputs.shape[1]))
    return np.asarray(_compiled_apply(network, padded))[: len(inputs)]


_compiled_apply = eqx.filter_jit(lambda network, rows: jax.vmap(network)(rows))
