"""A process-wide setting that speeds up learners, for programs that own their process."""

import os

# XLA fuses a whole loop into one kernel only below a size that it reads once for each process.
_FLAG = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"


def fuse_loops() -> None:
    """Make the published learners two to five times as fast. Call it before JAX computes."""
    os.environ.setdefault("XLA_FLAGS", _FLAG)
