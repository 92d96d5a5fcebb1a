"""From a user's model to the interface that methods work with."""

from typing import Any

from ..errors import SteadyError
from ..model import Model, NumpyModel
from ..spec import ModelSpec
from .compiled import CompiledSimulator
from .environment import Environment
from .host import HostSimulator

# What the public functions take: a model, or what an adapter has made.
Problem = Model | NumpyModel | Environment


def environment_of(model: Any) -> Environment:
    """A model's environment. An adapter for an outside environment is one already."""
    if isinstance(model, Environment):
        return model
    if isinstance(model, Model):
        return CompiledSimulator(model)
    if isinstance(model, NumpyModel):
        return HostSimulator(model)
    name = ModelSpec.of(model).name
    raise SteadyError(f"{name} must subclass steadyrl.Model or steadyrl.NumpyModel.")
