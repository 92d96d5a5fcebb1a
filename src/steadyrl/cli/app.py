"""The program: its commands, its process-wide settings, and how it ends in an error."""

import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from types import TracebackType
from typing import Any

import platformdirs
import typer

from ..errors import SteadyError, printable
from ..installed import is_installed
from . import commands
from .signals import Stopped, stopping_on_signals

app = typer.Typer(
    help="From a simulator to a good policy, with no step size to tune.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    commands.plan,
    commands.learn,
    commands.tune,
    commands.evaluate,
    commands.simulate,
    commands.act,
    commands.explain,
    commands.export,
    commands.check,
    commands.reproduce,
    commands.problems,
):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 2 after a user's mistake, and with 1 after an exception in their simulator."""
    _cache_compilations()
    try:
        with warnings.catch_warnings(), stopping_on_signals():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="steadyrl")
    except Stopped as stop:
        words = [f"Stopped by {stop.signal.name}.", *getattr(stop, "__notes__", ())]
        print(printable(" ".join(words)), file=sys.stderr)
        sys.exit(128 + stop.signal)
    except SteadyError as error:
        place = _user_frames(error.__cause__) if error.__cause__ else None
        where = "".join(traceback.format_tb(place)).rstrip() if place else ""
        print(printable(f"Error: {error}\n{where}".rstrip()), file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        if (frames := _user_frames(error)) is None:
            raise
        print(
            "".join(traceback.format_exception(type(error), error, frames, chain=False)),
            end="",
            file=sys.stderr,
        )
        sys.exit(1)


def _cache_compilations() -> None:
    """Short jobs are mostly compilation. JAX reads these on import. The user's own values win."""
    folder = platformdirs.user_cache_path("steadyrl") / "jax"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(printable(f"Warning: {message}"), file=sys.stderr)


def _user_frames(error: BaseException) -> TracebackType | None:
    """The traceback from its first frame that is not in a library, if it has one."""
    frames = error.__traceback__
    while frames:
        module, file = frames.tb_frame.f_globals.get("__name__"), frames.tb_frame.f_code.co_filename
        if not file.startswith("<") and not is_installed(module or "", file):
            break
        frames = frames.tb_next
    return frames
