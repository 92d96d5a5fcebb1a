"""Figures that need no pyplot."""

import io
from contextlib import AbstractContextManager

import matplotlib.figure


class Figure(matplotlib.figure.Figure):
    """Jupyter shows Matplotlib's own figures only once pyplot has drawn something."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def plain_text() -> AbstractContextManager:
    """A block in which names from a model are drawn as text, not as formulas."""
    return matplotlib.rc_context({"text.parse_math": False})
