"""Planners: LAVIER, least squares and exact dynamic programming."""
