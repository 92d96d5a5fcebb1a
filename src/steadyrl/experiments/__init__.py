"""The papers' experiments, built on the public interface."""
