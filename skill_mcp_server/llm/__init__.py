"""Talks to the model, and nothing else."""
