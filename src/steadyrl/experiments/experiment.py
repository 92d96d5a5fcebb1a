"""An experiment is independent pieces of work, then claims and a figure made from their data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

from matplotlib.figure import Figure

from .claims import Claim
from .curves import Data

# The series of SteadyRL's own default method, which no claim concerns.
DEFAULT = "SteadyRL default (not in the paper)"


@dataclass(frozen=True)
class Piece:
    """Work that depends on no other piece, and can be pickled. Its name is unique."""

    name: str
    work: Callable[[], Data]

    def run(self) -> Data:
        return self.work()


class Experiment(ABC):
    """A frozen dataclass of sizes, whose defaults are the paper's."""

    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def quick(cls) -> Self:
        """A smaller form, which takes under a minute."""

    @abstractmethod
    def pieces(self) -> list[Piece]: ...

    @abstractmethod
    def claims(self) -> list[Claim]: ...

    @abstractmethod
    def draw(self, figure: Figure, data: Data) -> None: ...
