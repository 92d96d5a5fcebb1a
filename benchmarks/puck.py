"""Action-gradient SMD on Puck World, in CPU time per step and run, beside `puck.c`.

python benchmarks/puck.py
"""

import subprocess
import tempfile
import time
from pathlib import Path

import jax

from steadyrl import xla
from steadyrl.experiments.settings import published
from steadyrl.learning.training import Training
from steadyrl.problems import PuckWorld
from steadyrl.simulation.environments import environment_of

STEPS = 3_200_000


def in_c():
    source = Path(__file__).with_suffix(".c")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "puck"
        flags = ["-O3", "-march=native", "-ffast-math"]
        subprocess.run(["cc", *flags, source, "-lm", "-o", program], check=True)
        return float(subprocess.check_output([program, str(STEPS)]).split()[1])


def ours(runs, steps):
    """Compilation is left out, as it is for C."""
    model = PuckWorld()
    training = Training(environment_of(model), published("puck-world", "smd-pomdp"), steps, runs)
    driver, size = training.driver, training.driver.group_size
    groups = [driver.start(0, range(first, first + size)) for first in range(0, runs, size)]
    driver.advance(groups[0], 0, 1)
    began = time.process_time()
    for group in groups:
        driver.advance(group, 0, steps)
    return 1e9 * (time.process_time() - began) / (runs * steps)


if __name__ == "__main__":
    xla.fuse_loops()  # as `learn` does
    print(f"C, one run: {in_c():.0f} ns")
    print(f"JAX {jax.__version__}, 64 runs: {ours(64, STEPS // 64):.0f} ns")
    print(f"JAX {jax.__version__}, one run: {ours(1, STEPS // 8):.0f} ns")
