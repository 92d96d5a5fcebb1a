"""What `plan` and `learn` have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import printable
from ..extras import needs_extra
from ..policy import Policy
from ..simulation.environments import environment_of
from ..simulation.intervals import Estimate
from ..simulation.managed import managed
from ..storage.saving import Folder, make_room, save

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..deployment.explaining import Explanation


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
    # Some observations that the policy meets, and their stages.
    examples: tuple[Any, Any] = field(repr=False)
    gain: Estimate | None = None  # of the policy that was found on the `start`, paired
    kept_start: bool = False  # whether nothing was shown to beat that, so that it is the `policy`

    def __str__(self) -> str:
        facts = {"Value": self.value, **{f"  {n}": own for n, own in self.value.metrics.items()}}
        facts |= self.facts() | {
            "Effort": f"{self.samples:,} simulator calls in {self.seconds:.1f} s"
        }
        width, method = max(map(len, facts)), type(self.method).__name__
        lines = [f"{name:<{width}}  {text}" for name, text in facts.items()]
        return printable("\n".join([f"{self.policy.observer.spec.name}, by {method}", *lines]))

    def facts(self) -> dict[str, str]:
        """What else a report says, by topic."""
        if self.kept_start:
            return {
                "Start": f"nothing beat it, so it is the policy. The best found gained {self.gain}"
            }
        return {"Start": f"the policy gains {self.gain}"} if self.gain else {}

    def explain(self) -> "Explanation":
        """A rule of a few lines that imitates the policy, with its `policy`, `value` and `loss`.

        It is a small decision tree for each number of an action, with lines for leaves.
        """
        from ..deployment.explaining import explain

        with managed(environment_of(self.model)) as environment:
            return explain(environment, self.policy)

    def export(self, path: Folder) -> Estimate | None:
        """Write the policy as an ONNX file, which needs neither SteadyRL nor the model.

        Its input "observations" has a float32 row for each observation, with the columns that
        `steadyrl act` reads. Its output is "actions". A network or a table is written as it is.

        Returns:
            For any other policy, the measured loss of the network that was distilled from it.

        Raises:
            SteadyError: if that loses over 0.5% of the value, or no graph can hold `allowed`.
        """
        with needs_extra("onnx"):
            from ..deployment.export import export

        with managed(environment_of(self.model)) as environment:
            return export(environment, self.policy, Path(path))

    @abstractmethod
    def plot(self) -> "Figure":
        """A figure of how the run went."""

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        """Write the policy, the settings, the value and the figure. `load` reads the policy back.

        A folder that already holds a result is refused, unless `overwrite` is set.
        """
        make_room(Path(folder), overwrite)
        save(self, Path(folder))
