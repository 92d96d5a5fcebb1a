"""Kill jobs at random moments, resume them, and compare each with an undisturbed one.

python benchmarks/crashes.py [--kills 20] [JOB...]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODELS = Path(__file__).parents[1] / "tests/scaling/models.py"
JOBS = {
    "plan-python": f"plan {MODELS}:Drift --budget-calls 4e5",
    "plan-compiled": "plan lost-sales --set lead_time=6 --budget-calls 2e6",
    "learn-python": f"learn {MODELS}:Drift --steps 2e4 --runs 2",
    "learn-compiled": "learn puck-world --method smd-pomdp --steps 3e5 --runs 64",
}
# A kill comes within this share of an undisturbed job's time, so most jobs take several.
WINDOW = 0.4


def attempt(job, folder, patience=None):
    """Run a job, and kill it so long after it first reports. Its working seconds, if it ends."""
    command = [sys.executable, "-m", "steadyrl", *job.split(), "--out", str(folder), "--json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        first, began = process.stderr.readline(), time.perf_counter()
        try:
            _, rest = process.communicate(timeout=patience)
        except subprocess.TimeoutExpired:
            process.kill()
            return None
    if process.returncode:
        raise RuntimeError((first + rest).decode())
    return time.perf_counter() - began


def contents(folder):
    """All that a result holds, but for times."""

    def timeless(fields):
        return {name: part for name, part in fields.items() if name not in ("seconds", "sha256")}

    document = json.loads((folder / "result.json").read_text(), object_hook=timeless)
    return document, (folder / "result.safetensors").read_bytes()


def trial(job, wanted, root):
    seconds = attempt(job, root / "undisturbed")
    expected, rng = contents(root / "undisturbed"), random.Random(0)
    kills, same = 0, []
    while kills < wanted:
        folder = root / str(len(same))
        while not attempt(
            job, folder, rng.uniform(0, WINDOW * seconds) if kills < wanted else None
        ):
            kills += 1
        same.append(contents(folder) == expected)
    return kills, same


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--kills", type=int, default=20)
    options, faults = parser.parse_args(), 0
    for name in options.jobs:
        with tempfile.TemporaryDirectory() as root:
            kills, same = trial(JOBS[name], options.kills, Path(root))
        print(f"{name}: {kills} kills in {len(same)} jobs, of which {sum(same)} ended identically")
        faults += same.count(False)
    sys.exit(bool(faults))
