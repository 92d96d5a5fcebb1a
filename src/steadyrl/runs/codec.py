"""This package's objects as JSON and named arrays, and back.

Stored data can name only this package's dataclasses and named tuples, so it cannot bring code.
"""

import dataclasses
import importlib
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from ..errors import SteadyError
from ..simulation.world import World

_PACKAGE = __name__.partition(".")[0]

Json = Any


class Encoder:
    """Turns objects into JSON, and collects their `arrays`.

    A world is not stored. `refer` gives the JSON by which a decoder will ask for it.
    """

    def __init__(self, refer: Callable[[World], Json]) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._refer = refer
        # An array that several objects share is stored once. Holding it keeps its id its own.
        self._seen: dict[int, tuple[str, Any]] = {}

    def __call__(self, item: Any, path: str) -> Json:
        match item:
            case np.ndarray() if item.flags.fnc:
                # Memory order is kept, since it decides how a matrix product rounds.
                return {"transposed": self._keep(item.T, path)}
            case np.ndarray() | np.generic():
                return {
                    "scalar" if isinstance(item, np.generic) else "array": self._keep(item, path)
                }
            case jax.Array():
                return {"jax": self._keep(item, path)}
            case float() if not math.isfinite(item):
                return {"float": str(item)}
            case None | bool() | int() | float() | str():
                return item
            case World():
                return {"world": self._refer(item)}
            case _ if _is_ours(type(item)):
                cls = type(item)
                fields = {
                    name: self(getattr(item, name), f"{path}.{name}") for name in _fields(cls)
                }
                return {"object": [class_name(cls), fields]}
            case list() | tuple() if type(item) in (list, tuple):
                parts = [self(part, f"{path}.{i}") for i, part in enumerate(item)]
                return {type(item).__name__: parts}
            case dict() if all(isinstance(key, str) for key in item):
                return {"dict": {key: self(part, f"{path}.{key}") for key, part in item.items()}}
        raise SteadyError(
            f"Cannot save {path}, a {type(item).__name__}: a folder holds data, never code. Use "
            "the built-in features and networks for a policy that is to be saved."
        )

    def _keep(self, array: Any, path: str) -> str:
        if id(array) not in self._seen:
            self._seen[id(array)] = path, array
            self.arrays[path] = np.asarray(array, order="C")
        return self._seen[id(array)][0]


@dataclasses.dataclass(frozen=True)
class Decoder:
    """The inverse of `Encoder`. `resolve` gives the world that some JSON refers to."""

    arrays: dict[str, np.ndarray]
    resolve: Callable[[Json], World]

    def __call__(self, stored: Json) -> Any:
        match stored:
            case None | bool() | int() | float() | str():
                return stored
            case {"array": str(name)} if name in self.arrays:
                return self.arrays[name]
            case {"transposed": str(name)} if name in self.arrays:
                return self.arrays[name].T
            case {"scalar": str(name)} if name in self.arrays:
                return self.arrays[name][()]
            case {"jax": str(name)} if name in self.arrays:
                return jax.device_put(self.arrays[name])
            case {"float": "inf" | "-inf" | "nan" as word}:
                return float(word)
            case {"world": reference}:
                return self.resolve(reference)
            case {"object": [str(name), dict(fields)]}:
                return _built(name, {field: self(part) for field, part in fields.items()})
            case {"list": list(parts)}:
                return [self(part) for part in parts]
            case {"tuple": list(parts)}:
                return tuple(self(part) for part in parts)
            case {"dict": dict(parts)}:
                return {key: self(part) for key, part in parts.items()}
        raise _unknown(f"the entry {stored!s:.60}")


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _is_ours(cls: Any) -> bool:
    record = dataclasses.is_dataclass(cls) or hasattr(cls, "_fields")
    return isinstance(cls, type) and record and cls.__module__.partition(".")[0] == _PACKAGE


def _fields(cls: Any) -> list[str]:
    if issubclass(cls, tuple):
        return list(cls._fields)  # type: ignore[attr-defined]
    return [field.name for field in dataclasses.fields(cls) if field.init]


def _built(name: str, fields: dict[str, Any]) -> Any:
    module, _, attribute = name.partition(":")
    if module.partition(".")[0] == _PACKAGE:
        with suppress(ImportError, AttributeError, TypeError):
            cls = getattr(importlib.import_module(module), attribute)
            if _is_ours(cls):
                return cls(**fields)
    raise _unknown(f"a {name!r} with the fields {list(fields)}")


def _unknown(what: str) -> SteadyError:
    return SteadyError(
        f"The folder holds {what}, which this version of SteadyRL does not know. Load it with the "
        "version that its JSON file names, or run the job again."
    )
