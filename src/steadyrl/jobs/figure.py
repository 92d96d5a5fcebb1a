"""Figures that need no pyplot."""

import io

import matplotlib.figure


class Figure(matplotlib.figure.Figure):
    """Jupyter shows Matplotlib's own figures only once pyplot has drawn something."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()
