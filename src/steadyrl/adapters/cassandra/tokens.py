"""A file as a sequence of words, which knows the line of each."""

import math
import re
from itertools import islice
from pathlib import Path

from ...errors import SteadyError
from ...files import read_text

# Reading takes about 25 bytes of memory for each byte of the file.
LARGEST_FILE = 50_000_000
# A message quotes this much of a word, which in a damaged file may be very long.
_QUOTED = 40

_LINE_END = re.compile(r"\r\n?")
_COMMENT = re.compile(r"#.*")
# A sign may stand apart from its number.
_WORD = re.compile(r"(?:[-+]\s*)?[^\s:]+|:")
_NUMBER = re.compile(r"([-+]?)\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", re.ASCII)


class Tokens:
    """A cursor over the words of a file. Past the end, every word is the empty string."""

    def __init__(self, path: Path) -> None:
        self.path, self.position = path, 0
        text = read_text(path, LARGEST_FILE).content
        self._text = _COMMENT.sub("", _LINE_END.sub("\n", text))
        self._words: list[str] = _WORD.findall(self._text)

    def peek(self, ahead: int = 0) -> str:
        position = self.position + ahead
        return self._words[position] if position < len(self._words) else ""

    def take(self) -> str:
        self.position += 1
        return self.peek(-1)

    def accept(self, word: str) -> bool:
        """Move past the next word if it is this one."""
        found = self.peek() == word
        self.position += found
        return found

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.unexpected(f"{word!r} after {self.peek(-1)!r}")

    def numbers(self) -> list[float]:
        """All the numbers that come next."""
        numbers = []
        while match := _NUMBER.fullmatch(self.peek()):
            numbers.append(float(match[1] + match[2]))
            if not math.isfinite(numbers[-1]):
                raise self.unexpected("a finite number")
            self.position += 1
        return numbers

    def unexpected(self, wanted: str) -> SteadyError:
        found = repr(self.peek()[:_QUOTED]) if self.peek() else "the end of the file"
        return self.error(f"expected {wanted}, but found {found}")

    def error(self, problem: str, position: int | None = None) -> SteadyError:
        """An error that names the line of a word; by default, of the next one."""
        position = min(self.position if position is None else position, len(self._words) - 1)
        word = next(islice(_WORD.finditer(self._text), max(position, 0), None), None)
        line = 1 + self._text.count("\n", 0, word.start() if word else 0)
        return SteadyError(f"{self.path}, line {line}: {problem}.")
