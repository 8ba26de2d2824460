"""Talks to the language model, and does nothing else."""
