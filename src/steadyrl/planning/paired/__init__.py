"""Paired policy gradient: a network policy, trained by twins that share their noise."""
