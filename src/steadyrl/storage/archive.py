"""A JSON document and its arrays, as two files under one checksum.

A result is one archive, and a job's checkpoints are a numbered series of them.
"""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ..errors import SteadyError
from ..files import writing_to
from .format import FORMAT
from .migration import migrated


@dataclass(frozen=True)
class Archive:
    """The files `name`.json and `name`.safetensors in a folder."""

    folder: Path
    name: str

    @property
    def paths(self) -> tuple[Path, Path]:
        return self.folder / f"{self.name}.json", self.folder / f"{self.name}.safetensors"

    def write(self, document: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """Both files are complete on disk before either replaces an older one."""
        document = {"format": FORMAT} | document
        data = safetensors.numpy.save(arrays)
        text = json.dumps(document | {"sha256": _digest(document, data)}, indent=1, allow_nan=False)
        drafts = [path.with_name(f"{path.name}.partial") for path in self.paths]
        with writing_to(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                for draft, content in zip(drafts, (f"{text}\n".encode(), data), strict=True):
                    _write_through(draft, content)
                # The document goes last, so a reader who finds it finds the arrays too.
                for draft, path in reversed(list(zip(drafts, self.paths, strict=True))):
                    draft.replace(path)
            finally:
                for draft in drafts:
                    draft.unlink(missing_ok=True)

    def read(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        try:
            text, data = (path.read_bytes() for path in self.paths)
        except OSError as error:
            raise SteadyError(
                f"Cannot read {error.filename}: {error.strerror}. Name a folder that was written "
                "by `result.save` or `--out`, with all its files."
            ) from None
        try:
            document = json.loads(text)
            version, digest = document["format"], document.pop("sha256")
        except (ValueError, TypeError, KeyError, RecursionError):
            raise self._damaged() from None
        if version not in (1, FORMAT):
            raise SteadyError(
                f"{self.paths[0]} has format {version!r}, and this version of SteadyRL reads "
                f"formats 1 and {FORMAT}. Load it with the version that wrote it."
            )
        if digest != _digest(document, data):
            raise self._damaged()
        try:
            arrays = safetensors.numpy.load(data)
        except safetensors.SafetensorError:
            raise self._damaged() from None
        return migrated(document, arrays) if version == 1 else (document, arrays)

    def _damaged(self) -> SteadyError:
        return SteadyError(
            f"{self.paths[0]} or {self.paths[1].name} was edited or cut short after it was saved. "
            "Copy the folder again from its source, or run the job again."
        )


@dataclass(frozen=True)
class Series:
    """The checkpoints in a folder. Writing one never touches the one before."""

    folder: Path

    @classmethod
    def within(cls, result_folder: Path) -> "Series":
        return cls(result_folder / "steadyrl-checkpoints")

    def latest(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        for number in reversed(self._numbers()):
            with suppress(SteadyError):
                return self._archive(number).read()
        return None

    def append(self, document: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        numbers = self._numbers()
        self._archive(max(numbers, default=0) + 1).write(document, arrays)
        self._remove(numbers[:-1])

    def paths(self) -> list[Path]:
        return [path for number in self._numbers() for path in self._archive(number).paths]

    def clear(self) -> None:
        self._remove(self._numbers())

    def _numbers(self) -> list[int]:
        return sorted(int(p.stem) for p in self.folder.glob("*.json") if p.stem.isdecimal())

    def _archive(self, number: int) -> Archive:
        return Archive(self.folder, str(number))

    def _remove(self, numbers: list[int]) -> None:
        with writing_to(self.folder):
            for number in numbers:
                for path in reversed(self._archive(number).paths):
                    path.unlink(missing_ok=True)


def _write_through(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _digest(document: dict[str, Any], data: bytes) -> str:
    """Depends on what the document says, not on its spacing or line ends."""
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    digest.update(data)
    return digest.hexdigest()
