"""Words and numbers for people."""

import math
import re


def hyphenated(class_name: str) -> str:
    """A class's name on the command line: `SmdPomdp` is `smd-pomdp`."""
    return re.sub(r"(?<=.)(?=[A-Z])", "-", class_name).lower()


def number(value: float, margin: float = 0.0) -> str:
    """A value to the second digit of its margin of error, and to at most six digits in all."""
    if not math.isfinite(value) or value == 0:
        return f"{value + 0:g}"
    place = math.floor(math.log10(abs(value))) - 5
    if margin > 0:
        place = max(place, math.floor(math.log10(margin)) - 1)
    if not margin > 0 or not -9 < place < 9:
        return f"{value:,.6g}" if abs(value) < 1e6 or place >= 9 else f"{value:,.0f}"
    return f"{round(value, -min(place, 0)) + 0:,.{max(-place, 0)}f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{seconds:.1f} s" if seconds < 100 else f"{minutes} min {rest} s"
