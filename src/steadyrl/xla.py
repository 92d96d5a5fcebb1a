"""Which devices to use, and every option and flag of XLA's that SteadyRL sets."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import equinox as eqx
import jax
from jax.extend.backend import backends

Result = TypeVar("Result")

# XLA would split steps of a microsecond across the cores, which more than doubles their time.
_ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
# This takes a third off the time to compile. It loses only the vectorising of long loops.
_UNVECTORISED = {"xla_backend_optimization_level": 1}
# XLA fuses a whole loop into one kernel only below a size that it reads once for each process.
_FUSE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
_FOR_ACCELERATORS: dict[str, Any] = {}

_set_aside = ContextVar("whether `preferring_cpu` has set an accelerator aside", default=False)


def devices() -> list[Any]:
    """The local devices, or only those that the caller chose with `jax.default_device`."""
    chosen = _chosen()
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def on_cpu() -> bool:
    return devices()[0].platform == "cpu"


@contextmanager
def preferring_cpu() -> Iterator[None]:
    """Small jobs end sooner there. A device that the caller has chosen is kept."""
    if _chosen() is not None or on_cpu() or "cpu" not in backends():
        yield
        return
    token = _set_aside.set(True)
    try:
        with jax.default_device("cpu"):
            yield
    finally:
        _set_aside.reset(token)


def placed(*, large: bool) -> AbstractContextManager[Any]:
    """Where some work runs: if it is `large`, on an accelerator even where the CPU is preferred."""
    if not large:
        return preferring_cpu()
    return jax.default_device(None) if _set_aside.get() else nullcontext()


def has_accelerator() -> bool:
    """Whether large work would run on one."""
    return _set_aside.get() or not on_cpu()


def full_precision() -> AbstractContextManager[Any]:
    """For tracing. A GPU would otherwise round the factors of a matrix product to 11 bits."""
    chosen = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
    return jax.default_matmul_precision(chosen or "highest")


def _chosen() -> Any:
    return jax.config.jax_default_device  # type: ignore[attr-defined]


def jit(
    function: Callable[..., Result],
    *,
    vectorised: bool = True,
    transform: Callable[..., Any] = eqx.filter_jit,
) -> Callable[..., Result]:
    """Compile a loop of many small operations. On a CPU, each call keeps to one core.

    JAX takes compiler options only at the top level, so the result cannot be traced.

    Args:
        vectorised: false compiles sooner, for a function without long inner loops.
        transform: `jax.jit` is quicker to call, and traces Python numbers too.
    """
    options = _ONE_CORE if vectorised else _ONE_CORE | _UNVECTORISED
    for_cpu = transform(function, compiler_options=options)
    for_accelerator = transform(function, compiler_options=_FOR_ACCELERATORS)

    @wraps(function)
    def compiled(*args: Any, **kwargs: Any) -> Result:
        if on_cpu():
            return for_cpu(*args, **kwargs)
        with full_precision():
            return for_accelerator(*args, **kwargs)

    return compiled


def fuse_loops() -> None:
    """Make the published learners two to five times as fast, if JAX has not computed yet.

    XLA takes this from no compiler option, and the attribute that it stands for can crash it.
    The user's own flags come later, and so take precedence.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if os.path.isfile(flags):  # XLA also takes the name of a file of flags
        flags = Path(flags).read_text()
    if _FUSE_LOOPS not in flags:
        os.environ["XLA_FLAGS"] = f"{_FUSE_LOOPS} {flags}".rstrip()
