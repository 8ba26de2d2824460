"""Carries a skill out on the server: a workflow step by step, and any other skill by a model."""
