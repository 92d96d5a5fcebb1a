"""Results that were paid for, kept on disk so that they are never bought again."""

import os
import struct
import time
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import safetensors.numpy

from ..files import writing_to
from ..layout import Rows
from ..simulation.managed import Arrays, Journal

# A record is this header (its request, its length and a checksum), then arrays as safetensors.
_HEADER = struct.Struct("<32sQI")
# Every record reaches the operating system at once. A power cut loses this many seconds at most.
_SYNC_SECONDS = 1.0


class FileJournal(Journal):
    """A file that only grows. A last record that was cut short is dropped."""

    def __init__(self, path: Path) -> None:
        self._path, self._synced = path, time.monotonic()
        self._earlier: dict[bytes, list[bytes]] = defaultdict(list)
        with writing_to(path), path.open("a+b") as file:
            size, whole = file.tell(), file.seek(0)
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                key, length, checksum = _HEADER.unpack(header)
                data = file.read(min(length, size))
                if not data or zlib.crc32(key + data) != checksum:
                    break
                self._earlier[key].append(data)
                whole = file.tell()
            file.truncate(whole)

    def recall(self, key: bytes) -> list[Arrays]:
        return [safetensors.numpy.load(data) for data in self._earlier.get(key, ())]

    def calls(self) -> list[Rows]:
        records = (record for key in self._earlier for record in self.recall(key))
        return [record["calls"] for record in records if "calls" in record]

    def record(self, key: bytes, arrays: Arrays) -> None:
        data = safetensors.numpy.save(
            {name: np.asarray(a, order="C") for name, a in arrays.items()}
        )
        with writing_to(self._path), self._path.open("ab") as file:
            file.write(_HEADER.pack(key, len(data), zlib.crc32(key + data)) + data)
            if time.monotonic() > self._synced + _SYNC_SECONDS:
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()

    def clear(self) -> None:
        self._earlier.clear()
        with writing_to(self._path):
            self._path.write_bytes(b"")
