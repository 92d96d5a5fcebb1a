"""Run an experiment, judge its claims, and write out the result."""

import csv
import dataclasses
import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..errors import SteadyError
from ..runs.archive import writing_to
from ..runs.progress import Progress, Reporter
from ..runs.saving import plain
from .claims import Finding
from .curves import Data, join
from .experiment import Experiment, Piece

# Like the built-in `map`, or an executor's: the results come back in order.
Mapper = Callable[[Callable[[Piece], Data], list[Piece]], Iterable[Data]]

_INCHES, _DOTS_PER_INCH = (8.0, 4.4), 100
_SUFFIXES = (".json", ".csv", ".png")


@dataclasses.dataclass(frozen=True)
class Reproduction:
    """An experiment's data, and each of the paper's claims beside what the data say."""

    experiment: Experiment
    data: Data = dataclasses.field(repr=False)
    findings: tuple[Finding, ...]
    seconds: float

    def plot(self) -> Figure:
        figure = Figure(_INCHES, _DOTS_PER_INCH, layout="constrained")
        self.experiment.draw(figure, self.data)
        figure.suptitle(f"{self.experiment.name}: means with 95% intervals")
        return figure

    def summary(self) -> dict[str, Any]:
        """The sizes and the findings, ready for JSON. What is not finite becomes null."""
        return {
            "experiment": self.experiment.name,
            "sizes": plain(self.experiment),
            "seconds": self.seconds,
            "claims": [plain(finding) | {"verdict": finding.verdict} for finding in self.findings],
        }

    def save(self, stem: Path) -> None:
        """Write the summary, every run's curve and the figure, as `stem`.json, .csv and .png."""
        summary, table, figure = reserve(stem)
        with writing_to(stem.parent):
            summary.write_text(json.dumps(self.summary(), indent=2) + "\n")
            with table.open("w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file)
                writer.writerow(["series", "run", "x", "y"])
                for name, (x, y) in self.data.items():
                    writer.writerows((name, at[0], x[at], y[at]) for at in np.ndindex(y.shape))
            self.plot().savefig(figure)


def reproduce(
    experiment: Experiment, *, mapper: Mapper = map, progress: Reporter | None = None
) -> Reproduction:
    """Run every piece of an experiment, through `mapper`, and judge the paper's claims."""
    started, pieces = time.perf_counter(), experiment.pieces()
    results, parts = iter(mapper(Piece.run, pieces)), []
    for piece in pieces:
        if progress is not None:
            progress(Progress(f"{experiment.name}: {piece.name}", 0, len(parts) / len(pieces)))
        parts.append(next(results))
    data = join(parts)
    findings = tuple(claim.judge(data) for claim in experiment.claims())
    return Reproduction(experiment, data, findings, time.perf_counter() - started)


def reserve(stem: Path) -> list[Path]:
    """The files of a reproduction, in a folder that now exists. Only earlier ones are replaced."""
    paths = [stem.with_name(stem.name + suffix) for suffix in _SUFFIXES]
    with writing_to(stem.parent):
        stem.parent.mkdir(parents=True, exist_ok=True)
        taken = [path for path in paths if path.exists()]
        if taken and not (paths[0] in taken and b'"claims"' in paths[0].read_bytes()):
            raise SteadyError(f"{taken[0]} exists and is not a reproduction. Name another folder.")
    return paths
