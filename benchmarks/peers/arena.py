"""The referee: it installs an entrant, runs it in a process of its own, and judges its policies."""

import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import platformdirs

from .entrant import send

ROOT = Path(__file__).parents[2]
# PyPI's torch for Linux is the CUDA build, of several gigabytes. UV_FIND_LINKS overrides this.
CPU_TORCH = "https://download.pytorch.org/whl/cpu/torch/"


def environment(cache=""):
    """For a timed process: on the CPU, with Python's bytecode kept, and JAX's code in `cache`."""
    return os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PLATFORMS": "cpu",
        "PYTHONDONTWRITEBYTECODE": "",
    }


@dataclass(frozen=True)
class Entrant:
    """A module of this package. Without requirements, it runs in the present environment."""

    name: str
    module: str
    requirements: tuple[str, ...] = ()
    bare: tuple[str, ...] = ()  # installed without their dependencies

    @cached_property
    def command(self):
        python = self._install() if self.requirements else sys.executable
        module = f"{__package__}.{self.module}"
        # So that no timed run pays for writing bytecode.
        subprocess.run([python, "-c", f"import {module}"], cwd=ROOT, env=environment(), check=True)
        return [python, "-m", module]

    def _install(self):
        folder = platformdirs.user_cache_path("steadyrl") / "peers" / self.module.split("_")[0]
        install = ["pip", "install", "--python", folder]
        for arguments in (
            ["venv", "--allow-existing", "--python", sys.executable, folder],
            [*install, *self.requirements],
            *([*install, "--no-deps", name] for name in self.bare),
        ):
            env = {"UV_FIND_LINKS": CPU_TORCH} | os.environ
            subprocess.run(["uv", "--quiet", *arguments], env=env, check=True)
        return folder / "bin" / "python"


class Look(NamedTuple):
    """A judged policy. Times run from process start, and leave judging out."""

    steps: int
    wall: float
    cpu: float
    value: float
    error: float  # the standard error of the value


class Remote:
    """The policy that an entrant has on offer."""

    def __init__(self, process):
        self.process = process

    def act(self, observations, time=None):
        send(self.process.stdin, (observations, time))
        return pickle.load(self.process.stdout)


@dataclass(frozen=True)
class Match:
    title: str
    problem: dict  # the entrants' arguments
    entrants: tuple[Entrant, ...]
    judge: Callable  # from a policy to its value and a standard error
    table: Callable  # from the match and each entrant's runs to rows
    target: float = math.inf  # a run ends once it is met
    steps: float = math.inf  # or after this many
    imports: bool = True  # whether they count in the times
    spacing: float = 1.0  # offers go unjudged until the CPU time has grown by this factor

    def runs(self, entrant, seeds, seconds):
        """The first run finds JAX's compilation cache empty, and the others inherit it."""
        with tempfile.TemporaryDirectory() as cache:
            return [self._run(entrant, seed, seconds, cache) for seed in range(seeds)]

    def _run(self, entrant, seed, seconds, cache):
        command, pipe, env = entrant.command, subprocess.PIPE, environment(cache)
        began = time.perf_counter()
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=ROOT, env=env) as child:
            try:
                send(child.stdin, self.problem | {"seed": seed})
                return list(self._looks(child, began, seconds))
            except EOFError:
                sys.exit(f"{entrant.name} failed on {self.title}.")
            finally:
                child.kill()

    def _looks(self, child, began, seconds):
        due, imported = 0.0, pickle.load(child.stdout)
        began, imported = (began, 0) if self.imports else (time.perf_counter(), imported)
        while True:
            steps, cpu, last = pickle.load(child.stdout)
            wall, cpu = time.perf_counter() - began, cpu - imported
            last = last or cpu >= seconds or steps >= self.steps
            if last or cpu >= due:
                yield (look := Look(steps, wall, cpu, *self.judge(Remote(child))))
                if last or look.value >= self.target:
                    return
                due = cpu * self.spacing
            began = time.perf_counter() - wall
            send(child.stdin, None)
