"""Confines a process to a policy, by whichever means this machine has."""
