"""Read text however it was saved, and write files so that a failure loses nothing."""

import math
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from .errors import SteadyError

# A name here, such as /dev/stdout, stands for an open stream, even if that leads to a file.
_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"))
# What editors and spreadsheets save, likeliest first. These codecs keep a byte-order mark as a
# character. Latin-1 takes any bytes, so text in another code page is written back unchanged.
_NARROW = ["utf_8", "cp1252", "latin_1"]
_WIDE = ["utf_16_le", "utf_16_be"]
_BOM = "\ufeff"


class Text(NamedTuple):
    """A file's characters, with their own line ends, and how they were encoded."""

    content: str
    encoding: str
    bom: str  # empty if the file has no byte-order mark

    def encode(self, content: str) -> bytes:
        """Other content, in the form that this came in."""
        return (self.bom + content).encode(self.encoding)


def read_text(path: Path, largest: int) -> Text:
    """A text file of at most `largest` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
    except OSError as error:
        raise SteadyError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > largest:
        raise SteadyError(f"{path} is larger than the limit of {largest:,} bytes.")
    # Left to itself, the library takes short tables for Chinese prose. Our formats are mostly
    # ASCII: in UTF-16 every line has zero bytes, and the right reading has the most of it.
    encodings = _WIDE if data.count(0) > data.count(b"\n") else _NARROW
    best = min(
        charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=math.inf),
        key=lambda r: (-len(str(r).encode("ascii", "ignore")), encodings.index(r.encoding)),
        default=None,
    )
    if best is None or "\0" in str(best):
        raise SteadyError(f"{path} holds bytes that are not text. Save it as text or CSV UTF-8.")
    content = data.decode(best.encoding)
    return Text(content.removeprefix(_BOM), best.encoding, _BOM * content.startswith(_BOM))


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
