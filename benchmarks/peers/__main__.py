"""SteadyRL beside its peers, one after the other, each peer in a uv environment of its own.

    python -m benchmarks.peers [JOB ...] [--seeds N] [--seconds S]

A job is named in full or by its beginning. Tables go to standard output, and every judged policy
to standard error. The defaults take hours.
"""

import argparse
import subprocess
import sys

from .arena import ROOT
from .matches import MATCHES

# These set a kernel beside its peers in scripts of their own, with fixed inputs.
SCRIPTS = {"weights": ("benchmarks.weights", "peers"), "puck-world": ("benchmarks.puck",)}
JOBS = [*SCRIPTS, *MATCHES]


def play(match, seeds, seconds, without):
    results = {}
    for entrant in (entrant for entrant in match.entrants if entrant.module not in without):
        results[entrant.name] = runs = match.runs(entrant, seeds, seconds)
        for seed, run in enumerate(runs):
            for look in run:
                figures = (f"{name} {round(figure, 4)}" for name, figure in look._asdict().items())
                print(entrant.name, f"seed {seed}", *figures, sep=", ", file=sys.stderr)
    head, *rows = match.table(match, results)
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(row), "|")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--seeds", type=int, default=5, help="runs of each entrant")
    parser.add_argument("--seconds", type=float, default=120, help="of CPU time for one run")
    parser.add_argument("--without", nargs="+", default=[], metavar="MODULE", help="of a peer")
    options = parser.parse_args()
    for start in options.jobs:
        if not any(job.startswith(start) for job in JOBS):
            parser.error(f"no job begins with {start!r}; choose from {', '.join(JOBS)}")
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    for job in (job for job in JOBS if job.startswith(tuple(options.jobs or [""]))):
        print(f"\n## {MATCHES[job].title if job in MATCHES else job}\n", flush=True)
        if job in SCRIPTS:
            subprocess.run([sys.executable, "-m", *SCRIPTS[job]], cwd=ROOT, check=True)
        else:
            play(MATCHES[job], options.seeds, options.seconds, options.without)


if __name__ == "__main__":
    main()
