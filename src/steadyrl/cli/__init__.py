"""The command line. Commands import the rest of the package when they run, so help is instant."""

from .app import main

__all__ = ["main"]
