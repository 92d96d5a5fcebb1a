import os
from pathlib import Path

# Tests are mostly compilation, and many compile the same kernels. JAX reads these on import.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
# Test processes already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
