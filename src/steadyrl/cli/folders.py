"""Which model a saved policy is for."""

import warnings
from collections.abc import Sequence
from typing import Any

from ..errors import SteadyError
from ..problems import BUILT_IN
from ..runs.codec import class_name
from ..runs.saving import Saved, account
from .settings import split
from .sources import Source


def model_for(
    folders: Sequence[Saved], problem: str | None, settings: Sequence[str] | None
) -> tuple[Source, Any]:
    """The folders' problem or the one named, with its saved settings unless others are given."""
    origins = [_origin(saved) for saved in folders]
    shared = origins[0] if all(origin == origins[0] for origin in origins) else None
    if problem is None:
        _require_known(folders, origins)
        problem = origins[0].problem  # type: ignore[union-attr]
    same = shared and shared.identity == Source(problem, {}).identity
    source = Source(
        problem, {**(shared.settings if shared and same else {}), **split(settings or ())}
    )
    model = source.model()
    for saved in folders:
        _note_changes(saved, model)
    return source, model


def _origin(saved: Saved) -> Source | None:
    """What the command line was given; or for a result saved from Python, a built-in's fields."""
    if origin := saved.document["origin"]:
        return Source(origin["problem"], origin["settings"])
    model = saved.document["model"]
    for name, cls in BUILT_IN.items():
        if model["class"] == class_name(cls):
            return Source(name, {field: str(value) for field, value in model["fields"].items()})
    return None


def _require_known(folders: Sequence[Saved], origins: Sequence[Source | None]) -> None:
    for saved, origin in zip(folders, origins, strict=True):
        if origin is None or origin.runs_code:
            example = origin.problem if origin else "file.py:Name"
            raise SteadyError(
                f"The policy in {saved.folder} is for a model of your own, and a folder never "
                f"runs code. Name the model: --problem {example}."
            )
        if (
            saved.document["model"] != folders[0].document["model"]
            or origin.problem != origins[0].problem
        ):  # type: ignore[union-attr]
            raise SteadyError(
                f"{folders[0].folder} is for {origins[0]}, but {saved.folder} is for {origin}. Say "
                "where to compare them, with --problem and --set."
            )


def _note_changes(saved: Saved, model: Any) -> None:
    before, now = saved.document["model"]["fields"], account(model)["fields"]
    changes = [f"{name}={value}" for name, value in before.items() if now.get(name, value) != value]
    if changes:
        warnings.warn(f"{saved.folder} was made for {', '.join(changes)}.", stacklevel=1)
