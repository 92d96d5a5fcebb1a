"""Finite decision problems: transitions, listing states, Bellman backups and fixed points."""
