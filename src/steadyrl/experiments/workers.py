"""Run an experiment's pieces on this machine's cores."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from ..learning.fusing import fuse_loops
from ..simulation.workers import hired
from .reproduction import Mapper

# Each process loads its own JAX, at about half a gigabyte.
_MOST_WORKERS = 4


@contextmanager
def mapper_for(workers: int | str | None) -> Iterator[Mapper]:
    """The workers that were asked for. Without any, a few processes that need no Dask."""
    if workers is None:
        with local_processes() as mapper:
            yield mapper
    else:
        with hired(workers) as team:
            yield team.map


@contextmanager
def local_processes() -> Iterator[Mapper]:
    """A mapper for `reproduce`. Its processes end with the block, finished or not."""
    workers = min(os.cpu_count() or 1, _MOST_WORKERS)
    with multiprocessing.get_context("spawn").Pool(workers, _prepare) as pool:
        yield pool.imap


def _prepare() -> None:
    """Leave Ctrl-C to the parent. Pieces are too small for a GPU, and would fight over it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        # A signal to the whole group would kill an idle worker with the pool's lock in hand.
        os.setpgrp()
    fuse_loops()
    jax.config.update("jax_platforms", "cpu")
