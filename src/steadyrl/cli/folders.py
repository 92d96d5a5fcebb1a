"""Which model a saved policy is for."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import SteadyError
from ..problems import BUILT_IN
from ..storage.accounts import account
from ..storage.saving import Saved
from .settings import split
from .sources import Source


def model_for(
    folders: Sequence[Saved], problem: str | None, settings: Sequence[str] | None
) -> tuple[Source, Any]:
    """The folders' problem or the one named, with its saved settings unless others are given."""
    source = Source(problem, {}) if problem else _common_origin(folders)
    first, *others = map(_origin, folders)
    if first and first.identity == source.identity and all(other == first for other in others):
        source = Source(source.problem, first.settings)
    source = Source(source.problem, {**source.settings, **split(settings or ())})
    model = source.model()
    for saved in folders:
        _note_changes(saved, model)
    return source, model


def require_free(path: Path | None, overwrite: bool) -> None:
    if path and path.exists() and not overwrite:
        raise SteadyError(f"{path} already exists. Name another file, or add --overwrite.")


def _origin(saved: Saved) -> Source | None:
    """A built-in problem with its fields, or else what the command line was given, if it ran."""
    model, origin = saved.document["model"], saved.document["origin"]
    for name, cls in BUILT_IN.items():
        if model["built_in"] and model["class"] == cls.__name__:
            return Source(name, {field: str(value) for field, value in model["fields"].items()})
    return origin and Source(origin["problem"], origin["settings"])


def _common_origin(folders: Sequence[Saved]) -> Source:
    first, *others = map(_safe_origin, folders)
    for saved, other in zip(folders[1:], others, strict=True):
        if other != first:
            raise SteadyError(
                f"{folders[0].folder} is for {first}, but {saved.folder} is for {other}. Say where "
                "to compare them, with --problem and --set."
            )
    return first


def _safe_origin(saved: Saved) -> Source:
    origin = _origin(saved)
    if origin is None or origin.runs_code:
        raise SteadyError(
            f"The policy in {saved.folder} is for a model of your own, and a folder never runs "
            f"code. Name the model: --problem {origin.problem if origin else 'file.py:Name'}."
        )
    return origin


def _note_changes(saved: Saved, model: Any) -> None:
    before, now = saved.document["model"]["fields"], account(model)["fields"]
    changes = [f"{name}={value}" for name, value in before.items() if now.get(name, value) != value]
    if changes:
        warnings.warn(f"{saved.folder} was made for {', '.join(changes)}.", stacklevel=1)
