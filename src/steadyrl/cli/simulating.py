"""`simulate`: a policy's steps, as a table and a picture."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path

from ..errors import SteadyError, printable
from ..files import write_whole
from ..simulation.trajectories import simulate
from ..storage.saving import Saved
from . import numerals
from .folders import model_for, require_free
from .sheet import csv_cell
from .sources import Source, rule_from


def run_simulate(
    source: str,
    problem: str | None,
    settings: Sequence[str] | None,
    sizes: tuple[int, int | None],
    seed: int,
    paths: tuple[Path | None, Path | None],
    overwrite: bool,
) -> None:
    out, figure = paths
    for path in paths:
        require_free(path, overwrite)
    if figure and figure.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise SteadyError(f"--figure must end in .png, .svg or .pdf, and {figure} does not.")
    if Path(source).is_dir() or ".py" not in source:
        saved = Saved.read(source)
        model = model_for([saved], problem, settings)[1]
        policy = saved.policy(model)
        sample = saved.document.get("value", {}).get("form") == "sampled actions"
    elif problem is None:
        raise SteadyError(f"Say which model the rule {source} is for, with --problem.")
    else:
        model = Source.parse(problem, settings).model()
        policy, sample = rule_from(source, model), False
    table = simulate(model, policy, *sizes, seed=seed, sample=sample)
    columns = [
        [name, *(numerals.spell(cell, ".") for cell in column)] for name, column in table.items()
    ]
    text = "".join(
        ",".join(csv_cell(cell, ",") for cell in row) + "\n" for row in zip(*columns, strict=True)
    )
    if out:
        write_whole(out, text.encode())
    elif not figure:
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
    if figure:
        table.plot().savefig(picture := io.BytesIO(), format=figure.suffix[1:].lower())
        write_whole(figure, picture.getvalue())
