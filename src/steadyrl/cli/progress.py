"""A run's progress, on standard error."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from ..errors import printable
from ..jobs.progress import Progress, Reporter

# A log file gets a line at most this often, in seconds.
_LOG_INTERVAL = 2.0


@contextmanager
def showing_progress() -> Iterator[Reporter]:
    """A line that is redrawn on a terminal, and occasional plain lines anywhere else."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Log(console)
        return
    words = bars.TextColumn("{task.description}", markup=False)
    columns = bars.SpinnerColumn(), bars.TimeElapsedColumn(), words
    with bars.Progress(*columns, console=console, transient=True) as display:
        task = display.add_task("starting", total=None)
        yield lambda progress: display.update(task, description=_line(progress))


class _Log:
    def __init__(self, console: Console) -> None:
        self._console, self._began, self._last = console, time.perf_counter(), -math.inf

    def __call__(self, progress: Progress) -> None:
        seconds = time.perf_counter() - self._began
        if seconds >= self._last + _LOG_INTERVAL:
            self._last = seconds
            self._console.out(f"{seconds:5.0f} s  {_line(progress)}", highlight=False)


def _line(progress: Progress) -> str:
    parts = [printable(progress.activity)]
    if progress.fraction is not None:
        parts.append(f"{progress.fraction:.0%}")
    if progress.value is not None:
        parts.append(f"{'cost' if progress.value < 0 else 'reward'} {abs(progress.value):.4g}")
    if progress.samples:
        parts.append(f"{progress.samples:,} calls")
    return " · ".join(parts)
