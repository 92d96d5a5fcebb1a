"""What `plan` and `learn` have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..policy import Policy
from ..simulation.intervals import Estimate
from ..storage.saving import Folder, make_room, save

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class Result(ABC):
    """A policy, with its value from fresh simulation or an exact calculation."""

    policy: Policy = field(repr=False)
    value: Estimate
    samples: int  # simulator calls
    seconds: float
    history: Sequence[Any] = field(repr=False)
    model: Any = field(repr=False)
    method: Any
    seed: int
    resumed: bool  # whether it took up the work of an earlier process
    examples: tuple[Any, Any] = field(
        repr=False
    )  # some observations of the policy, and their stages

    @abstractmethod
    def plot(self) -> "Figure":
        """A figure of how the run went."""

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        """Write the policy, the settings, the value and the figure. `load` reads the policy back.

        A folder that already holds a result is refused, unless `overwrite` is set.
        """
        make_room(Path(folder), overwrite)
        save(self, Path(folder))
