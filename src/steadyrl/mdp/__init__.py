"""Finite decision problems: transitions and their Bellman backup, listing states, and solvers."""
