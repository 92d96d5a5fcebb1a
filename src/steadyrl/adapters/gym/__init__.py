"""Gymnasium environments as problems, and models as Gymnasium environments."""
