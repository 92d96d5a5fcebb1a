"""Run an experiment, judge its claims, and write out the result."""

import csv
import dataclasses
import io
import json
import time
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SteadyError
from ..figure import Figure
from ..files import write_whole, writing_to
from ..jobs.progress import Progress, Reporter
from ..simulation.managed import Arrays, Journal, request_key
from ..storage.accounts import device, plain
from .claims import Finding
from .curves import Curves, Data, join
from .experiment import Experiment, Piece

# Like the built-in `map`, or an executor's: the results come back in order.
Mapper = Callable[[Callable[[Piece], Arrays], list[Piece]], Iterable[Arrays]]

_INCHES, _DOTS_PER_INCH = (8.0, 4.4), 100
_SUFFIXES = (".json", ".csv", ".png")


@dataclasses.dataclass(frozen=True)
class Reproduction:
    """An experiment's data, and each of the paper's claims beside what the data say."""

    experiment: Experiment
    data: Data = dataclasses.field(repr=False)
    findings: tuple[Finding, ...]
    seconds: float
    device: str  # where its pieces ran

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
            "device": self.device,
            "claims": [plain(finding) | {"verdict": finding.verdict} for finding in self.findings],
        }

    def save(self, stem: Path) -> None:
        """Write the summary, every run's curve and the figure, as `stem`.json, .csv and .png."""
        table, picture = io.StringIO(), io.BytesIO()
        writer = csv.writer(table)
        writer.writerow(["series", "run", "x", "y"])
        for name, (x, y) in self.data.items():
            writer.writerows((name, at[0], x[at], y[at]) for at in np.ndindex(y.shape))
        summary_path, table_path, picture_path = reserve(stem)
        write_whole(summary_path, f"{json.dumps(self.summary(), indent=2)}\n".encode())
        write_whole(table_path, table.getvalue().encode())
        self.plot().savefig(picture, format="png")
        write_whole(picture_path, picture.getvalue())


def reproduce(
    experiment: Experiment,
    *,
    mapper: Mapper = map,
    journal: Journal = Journal(),  # noqa: B008
    progress: Reporter | None = None,
) -> Reproduction:
    """Run the pieces that `journal` lacks, through `mapper`, and judge the paper's claims."""
    started, pieces = time.perf_counter(), experiment.pieces()
    keys = [request_key(f"{version('steadyrl')} {experiment!r} {piece.name}") for piece in pieces]
    known = [journal.recall(key) for key in keys]
    missing = [piece for piece, records in zip(pieces, known, strict=True) if not records]
    results, parts = iter(mapper(_run, missing)), []
    for piece, key, records in zip(pieces, keys, known, strict=True):
        if progress is not None:
            progress(Progress(f"{experiment.name}: {piece.name}", 0, len(parts) / len(pieces)))
        parts.append(records[0] if records else next(results))
        if not records:
            journal.record(key, parts[-1])
    devices = ", ".join(sorted({part.pop("device").tobytes().decode() for part in parts}))
    data = join(map(_as_data, parts))
    findings = tuple(claim.judge(data) for claim in experiment.claims())
    return Reproduction(experiment, data, findings, time.perf_counter() - started, devices)


def _run(piece: Piece) -> Arrays:
    """A piece's data as a journal's record. That keeps no order, so names lead with their place."""
    data = piece.run()
    arrays = {f"{place:04} {name}": np.stack(data[name]) for place, name in enumerate(data)}
    return arrays | {"device": np.frombuffer(device().encode(), np.uint8)}


def _as_data(arrays: Arrays) -> Data:
    return {name.partition(" ")[2]: Curves(*arrays[name]) for name in sorted(arrays)}


def reserve(stem: Path) -> list[Path]:
    """The files of a reproduction, in a folder that now exists. Only earlier ones are replaced."""
    paths = [stem.with_name(stem.name + suffix) for suffix in _SUFFIXES]
    with writing_to(stem.parent):
        stem.parent.mkdir(parents=True, exist_ok=True)
        taken = [path for path in paths if path.exists()]
        if taken and not (paths[0] in taken and b'"claims"' in paths[0].read_bytes()):
            raise SteadyError(f"{taken[0]} exists and is not a reproduction. Name another folder.")
    return paths
