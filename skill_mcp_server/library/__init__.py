"""Keeps the user's own folder of skills: its lock, changes that happen whole, and the versions before them."""
