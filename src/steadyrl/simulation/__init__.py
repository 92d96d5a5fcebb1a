"""Batched calls to a model, rollouts and evaluation."""
