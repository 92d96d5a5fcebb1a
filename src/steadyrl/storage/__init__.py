"""Folders: the stored format, its migrations, and checkpoints."""
