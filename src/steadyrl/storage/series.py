"""Numbered archives, of which the newest whole one counts."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SteadyError
from ..files import writing_to
from .archive import Archive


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
