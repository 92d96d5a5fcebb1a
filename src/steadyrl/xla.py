"""Which devices to use, and every option of XLA's that SteadyRL sets."""

import re
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import equinox as eqx
import jax
from jax.experimental.xla_metadata import set_xla_metadata

Result = TypeVar("Result")

# XLA would split steps of a microsecond across the cores, which more than doubles their time.
_ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
# This takes a third off the time to compile. It loses only the vectorising of long loops.
_UNVECTORISED = {"xla_backend_optimization_level": 1}
# These make a call one kernel. XLA does that by itself only for the smallest loops.
_ONE_KERNEL = {"xla_cpu_small_call": "true", "inlineable": "false"}
# Such a kernel cannot hold these operations, which run in libraries.
_IN_LIBRARIES = re.compile(r" (custom-call|sort|scatter|fft|infeed|outfeed)\(|kind=kCustom")


def devices() -> list[Any]:
    """The local devices, or only those that the caller chose with `jax.default_device`."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def on_cpu() -> bool:
    return devices()[0].platform == "cpu"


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
    for_cpu = transform(function, compiler_options=_options(vectorised))
    for_accelerator = transform(function)

    @wraps(function)
    def compiled(*args: Any, **kwargs: Any) -> Result:
        return (for_cpu if on_cpu() else for_accelerator)(*args, **kwargs)

    return compiled


def fused(function: Callable[..., Result], *, vectorised: bool = True) -> Callable[..., Result]:
    """`jit`, with one kernel for the whole function if a CPU can run it so.

    A loop of tiny operations is then two to five times as fast. Calls must not change shape.
    """
    chosen: list[Callable[..., Result]] = []

    def compiled(*args: Any) -> Result:
        if not chosen:
            plain = cast(Any, eqx.filter_jit)(function, compiler_options=_options(vectorised))
            fits = on_cpu() and not _IN_LIBRARIES.search(
                plain.lower(*args).compile().compiled.as_text()
            )
            chosen.append(jit(_marked(function) if fits else function, vectorised=vectorised))
        return chosen[0](*args)

    return compiled


@cache
def _marked(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: set_xla_metadata(eqx.filter_jit(function)(*args), **_ONE_KERNEL)


def _options(vectorised: bool) -> dict[str, Any]:
    return _ONE_CORE if vectorised else _ONE_CORE | _UNVECTORISED
