"""`--set name=value`: from text to a model's arguments."""

import ast
import dataclasses
import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import jax
import numpy as np

from ..errors import SteadyError
from ..model import NumpyModel, class_parameters
from ..objectives import Objective

_OBJECTIVES = {cls.__name__: cls for cls in Objective.__subclasses__()}
_TRUTHS = {"true": True, "false": False}
REQUIRED = inspect.Parameter.empty


def split(settings: Iterable[str]) -> dict[str, str]:
    pairs = [setting.partition("=") for setting in settings]
    for name, sign, _ in pairs:
        if not sign:
            raise SteadyError(f"Write --set NAME=VALUE, as in lead_time=6, not {name!r}.")
    return {name.strip().replace("-", "_"): text.strip() for name, _, text in pairs}


def value_of(text: str) -> Any:
    """A Python literal, `true`, `false`, an objective such as `Discounted(0.9)`, or else text."""
    try:
        match node := ast.parse(text, mode="eval").body:
            case ast.Call(func=ast.Name(id=name)) if name in _OBJECTIVES:
                named = {str(word.arg): ast.literal_eval(word.value) for word in node.keywords}
                return _OBJECTIVES[name](*map(ast.literal_eval, node.args), **named)
        return ast.literal_eval(node)
    except (SyntaxError, ValueError, TypeError):
        return _TRUTHS.get(text.lower(), text)


def parameters(maker: Callable[..., Any]) -> dict[str, Any]:
    """The names that a model's class or function takes, with their defaults."""
    if isinstance(maker, type) and maker.__init__ is NumpyModel.__init__:
        annotated = {
            name: REQUIRED for cls in maker.__mro__ for name in inspect.get_annotations(cls)
        }
        return annotated | class_parameters(maker)
    factories = {}
    if dataclasses.is_dataclass(maker):
        made = ((field.name, field.default_factory) for field in dataclasses.fields(maker))
        factories = {name: factory for name, factory in made if callable(factory)}
        maker = maker.__init__  # Equinox's metaclass hides the signature of the class itself
    listed = inspect.signature(maker).parameters.values()
    named = (p for p in listed if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    defaults = {p.name: p.default for p in named if p.name != "self"}
    return defaults | {name: factories[name]() for name in factories.keys() & defaults.keys()}


def arguments(owner: str, defaults: Mapping[str, Any], settings: Mapping[str, str]) -> dict:
    """The settings as values, checked against the names and types of the defaults."""
    for name in settings.keys() - defaults.keys():
        raise SteadyError(f"{owner} has no parameter {name!r}. {suggestion(name, defaults)}")
    for name, default in defaults.items():
        if default is REQUIRED and name not in settings:
            raise SteadyError(f"{owner} needs a value for {name}. Add --set {name}=VALUE.")
    return {name: _like(defaults[name], name, text) for name, text in settings.items()}


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    if close := difflib.get_close_matches(word, choices, 1, cutoff=0.75):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none to choose from."


def _like(default: Any, name: str, text: str) -> Any:
    value = value_of(text)
    if isinstance(default, str):
        return value if isinstance(value, str) else text
    if isinstance(default, bool) and value not in (True, False):
        raise SteadyError(f"{name} must be true or false, not {text!r}.")
    if isinstance(default, np.ndarray | jax.Array):
        return _array(name, value)
    if type(default) is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(default, Real) and not isinstance(value, Real | None):
        raise SteadyError(f"{name} must be a number, such as {default}, not {text!r}.")
    return value


def _array(name: str, value: Any) -> np.ndarray:
    with suppress(ValueError):
        if (array := np.array(value)).dtype.kind in "biuf":
            return array
    raise SteadyError(f"{name} must be an array of numbers, such as [1, 2], not {value!r}.")
