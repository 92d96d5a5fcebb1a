"""Minimum-ℓ1 weights and the choice of anchors. Arrays only: nothing here knows an MDP."""
