"""Write files so that a failure loses nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import SteadyError

# A name here, such as /dev/stdout, stands for an open stream, even if that leads to a file.
_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"))


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Explain a failure to write a file or a folder."""
    try:
        yield
    except OSError as error:
        raise SteadyError(
            f"Cannot write to {path}: {error.strerror}. Make room, or name another place."
        ) from None


def write_whole(path: Path, content: bytes) -> None:
    """Create or replace a file, whole or not at all.

    A link is followed, and an older file's permissions are obeyed and kept. A pipe or a device
    cannot be replaced, so it is written to.
    """
    with writing_to(path):
        if path.parent in _STREAM_FOLDERS or (path.exists() and not path.is_file()):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content)


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            if os.path.lexists(target):
                target.open("ab").close()  # A rename alone would replace a read-only file.
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
