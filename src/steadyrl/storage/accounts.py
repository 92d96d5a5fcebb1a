"""What a folder tells people about a job, as JSON."""

import dataclasses
import math
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from .. import xla
from ..model import NumpyModel, class_parameters
from ..simulation.environment import Environment
from .format import Json

_PACKAGES = ("steadyrl", "jax", "numpy")
# An account lists an array's numbers up to this many, and otherwise only names it.
_LISTED = 100


def heading(model: Any, method: Any, origin: Json) -> dict[str, Json]:
    """How a result or a checkpoint begins. `origin` is how the command line makes the model."""
    return {
        "versions": {package: version(package) for package in _PACKAGES},
        "device": device(),
        "origin": origin,
        "model": account(model),
        "method": account(method),
    }


def device() -> str:
    """What large work runs on, such as "cpu" or "2 × NVIDIA H100 80GB HBM3"."""
    with xla.placed(large=True):
        first, *others = xla.devices()
    return f"{len(others) + 1} × {first.device_kind}" if others else first.device_kind


def account(item: Any) -> Json:
    """A model's or a method's class and settings, for people to read."""
    fields, cls = item, type(item)
    built_in = cls.__module__.startswith("steadyrl.")
    if isinstance(item, Environment):
        fields = {"name": item.spec.name, "objective": item.spec.objective}
    elif isinstance(item, NumpyModel):
        fields = class_parameters(type(item)) | vars(item)
    return {"class": cls.__qualname__, "built_in": built_in, "fields": plain(fields)}


def plain(item: Any, depth: int = 4) -> Json:
    """JSON for people to read. NaN becomes null, and what is large or opaque is only named."""
    match item:
        case np.generic():
            return plain(item.item())
        case float():
            return item if math.isfinite(item) else None
        case None | bool() | int() | str():
            return item
        case _ if not depth or isinstance(item, type):
            pass
        case _ if dataclasses.is_dataclass(item):
            shown = (f for f in dataclasses.fields(item) if f.metadata.get("listed", True))
            return plain({f.name: getattr(item, f.name) for f in shown}, depth)
        case tuple() if hasattr(item, "_asdict"):
            return plain(item._asdict(), depth)  # type: ignore[attr-defined]
        case Mapping():
            public = (
                (str(key), part) for key, part in item.items() if not str(key).startswith("_")
            )
            return {key: plain(part, depth - 1) for key, part in public}
        case list() | tuple():
            return [plain(part, depth - 1) for part in item]
        case _ if hasattr(item, "__array__") and np.size(item) <= _LISTED:
            return plain(np.asarray(item).tolist(), depth)
    return f"<{type(item).__name__}>"
