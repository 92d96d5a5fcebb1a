"""What a model's actions can be."""

from .choice import Choice
from .interval import LARGEST_WHOLE, Integers, Interval, Reals
from .parts import Parts, as_space
from .space import Space

__all__ = ["LARGEST_WHOLE", "Choice", "Integers", "Interval", "Parts", "Reals", "Space", "as_space"]
