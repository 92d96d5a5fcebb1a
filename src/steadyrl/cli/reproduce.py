"""`reproduce`: run a paper's experiments, and set each claim beside what was measured."""

import math
from pathlib import Path

from rich.text import Text

from ..errors import SteadyError
from ..experiments.catalogue import EXPERIMENTS
from ..experiments.claims import Finding
from ..experiments.reproduction import Reproduction, reproduce, reserve
from ..parallel import Processes, cpu_count, worker_pool
from ..storage.archive import Series
from ..storage.checkpoints import locked
from ..storage.journal import FileJournal
from ..xla import fuse_loops
from . import report
from .progress import showing_progress
from .settings import suggestion
from .text import duration

# Each process loads its own JAX, at about half a gigabyte.
_MAX_PROCESSES = 4
_STYLES = {"reproduced": "green", "not reproduced": "bold red", "inconclusive": "yellow"}


def run_reproduce(
    name: str, quick: bool, folder: Path, workers: int | str | None, as_json: bool
) -> None:
    if name not in (choices := [*EXPERIMENTS, "all"]):
        raise SteadyError(f"There is no experiment {name!r}. {suggestion(name, choices)}")
    # A quick run has files of its own, so that it never replaces a full one.
    names = list(EXPERIMENTS) if name == "all" else [name]
    stems = {each: folder / (f"{each}-quick" if quick else each) for each in names}
    files = {each: [str(path) for path in reserve(stem)] for each, stem in stems.items()}
    summaries = []
    fuse_loops()
    pool = Processes(min(cpu_count(), _MAX_PROCESSES)) if workers is None else worker_pool(workers)
    with locked(folder), pool as executor:
        kept = Series.within(folder).folder
        journals = [FileJournal(kept / f"{stem.name}.journal") for stem in stems.values()]
        for (each, stem), journal in zip(stems.items(), journals, strict=True):
            experiment = EXPERIMENTS[each].quick() if quick else EXPERIMENTS[each]()
            with showing_progress() as progress:
                result = reproduce(
                    experiment, mapper=executor.map, journal=journal, progress=progress
                )
            result.save(stem)
            summaries.append(result.summary() | {"quick": quick, "files": files[each]})
            if not as_json:
                _print(result, quick, files[each])
        for journal in journals:
            journal.clear()
    if as_json:
        report.print_json({"experiments": summaries} if name == "all" else summaries[0])


def _print(result: Reproduction, quick: bool, files: list[str]) -> None:
    size = ", in a quick run: smaller than the paper's" if quick else ""
    report.print_heading(f"{result.experiment.name}{size}")
    rows = []
    for finding in result.findings:
        verdict = Text(finding.verdict, _STYLES[finding.verdict])
        rows += [(verdict, Text(finding.claim, "bold")), ("", _measured(finding))]
    report.print_table(rows, "left", "left")
    report.print_facts({"Took": duration(result.seconds), "Saved in": ", ".join(files)})


def _measured(finding: Finding) -> str:
    low, high = finding.interval
    if math.isnan(finding.value):
        return f"{finding.measure}: these runs are too short to say"
    interval = "no interval" if math.isnan(low) else f"95%: {low:.4g} to {high:.4g}"
    return f"{finding.measure}: {finding.value:.4g} ({interval}); expected {finding.expected}"
