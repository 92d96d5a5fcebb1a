"""From a PROBLEM and its settings to a model."""

import importlib.util
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from ..adapters.cassandra.read import read_pomdp
from ..adapters.gym.convert import from_gymnasium
from ..adapters.gymnax import from_gymnax
from ..errors import SteadyError
from ..model import Model, NumpyModel
from ..problems import BUILT_IN
from ..simulation.environment import Environment
from ..storage.saving import load
from .settings import arguments, parameters, split, suggestion, value_of

_ENVIRONMENTS = {"gym": from_gymnasium, "gymnax": from_gymnax}
_MODELS = Model | NumpyModel | Environment


@dataclass(frozen=True)
class Source:
    """A problem as the command line names it. The settings are still text."""

    problem: str
    settings: Mapping[str, str]

    @classmethod
    def parse(
        cls, problem: str, settings: Sequence[str] | None, fully_observed: bool = False
    ) -> "Source":
        source = cls(problem, split([*(settings or ()), *["fully_observed=true"] * fully_observed]))
        if fully_observed and not source.is_table:
            raise SteadyError(f"--fully-observed is for .pomdp files, not {problem}.")
        return source

    @property
    def is_table(self) -> bool:
        return self.problem.lower().endswith((".pomdp", ".mdp"))

    @property
    def runs_code(self) -> bool:
        """Whether making the model imports code that it names, as `gym:module:ID` does too."""
        prefix, _, name = self.problem.partition(":")
        registered = prefix in _ENVIRONMENTS and ":" not in name
        return not (registered or self.problem in BUILT_IN or (self.is_table and prefix != "gym"))

    @property
    def identity(self) -> str:
        """The problem's name, whichever directory it is seen from."""
        return Path(self.problem).name

    def anchored(self) -> "Source":
        """The same source, in a form that works from any directory."""
        return Source(str(Path(self.problem).resolve()), self.settings) if self.is_table else self

    def model(self) -> Any:
        prefix, _, name = self.problem.partition(":")
        if prefix in _ENVIRONMENTS:
            options = {name: value_of(text) for name, text in self.settings.items()}
            return _ENVIRONMENTS[prefix](name, **options)
        if self.is_table:
            return self._made(partial(read_pomdp, self.problem))
        if self.problem in BUILT_IN:
            return self._made(BUILT_IN[self.problem])
        if own := re.fullmatch(r"(.+\.py)(?::(.*))?", self.problem):
            return self._own(_defined(Path(own[1]), own[2] or ""))
        raise SteadyError(
            f"There is no problem {self.problem!r}. {suggestion(self.problem, BUILT_IN)} Your own "
            "can be file.py:Name, gym:ID, gymnax:ID, or a .pomdp or .mdp file."
        )

    def _made(self, maker: Any) -> Any:
        defaults, has_fields = parameters(maker), hasattr(maker, "__dataclass_fields__")
        for name in self.settings.keys() - defaults.keys():
            plain = has_fields and isinstance(getattr(maker, name, None), Real)
            if plain and self.problem not in BUILT_IN:
                raise SteadyError(
                    f"In {self.problem}, {name} is a plain attribute, and --set sets only fields. "
                    f"Give it a type, as in `{name}: float = ...`."
                )
        return maker(**arguments(self.problem, defaults, self.settings))

    def _own(self, found: Any) -> Any:
        """A model from a user's class, function or instance, which may be Gymnasium's."""
        makes = callable(found) and not isinstance(found, _MODELS)
        if self.settings and not makes:
            raise SteadyError(f"{self.problem} is already made. Name its class, to use --set.")
        model = self._made(found) if makes else found
        if not isinstance(model, _MODELS) and hasattr(model, "observation_space"):
            return from_gymnasium(partial(self._made, found) if makes else model)
        return model

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={text}" for name, text in self.settings.items())
        return f"{self.problem} ({settings})" if settings else self.problem


def rule_from(text: str, model: Any) -> Any:
    """A function that is named as file.py:name, or the policy in a folder."""
    if Path(text).is_dir():
        return load(text, model)
    if not (named := re.fullmatch(r"(.+\.py):(.+)", text)):
        raise SteadyError(f"Name a rule as file.py:name, or a saved result's folder, not {text!r}.")
    return _defined(Path(named[1]), named[2])


def _defined(file: Path, name: str) -> Any:
    """Run a user's file, and return what it calls `name`; or without one, its only model."""
    if not file.is_file():
        raise SteadyError(f"There is no file {file}.")
    # Under its own name and first on the path, a file such as queue.py would hide Python's.
    spec: Any = importlib.util.spec_from_file_location(f"_problem_{file.stem}", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.resolve().parent))
    spec.loader.exec_module(module)
    if name in (found := vars(module)):
        return found[name]
    own = [key for key, item in found.items() if getattr(item, "__module__", "") == spec.name]
    classes = [key for key in own if isinstance(found[key], type) and _is_model(found[key])]
    models = classes or [key for key, item in found.items() if isinstance(item, _MODELS)]
    if not name and len(models) == 1:
        return found[models[0]]
    problem = f"{file} defines no {name}." if name else f"Name the model, as in {file}:Name."
    raise SteadyError(f"{problem} {suggestion(name, own if name else models or own)}")


def _is_model(cls: type) -> bool:
    return issubclass(cls, Model | NumpyModel) or (hasattr(cls, "reset") and hasattr(cls, "step"))
