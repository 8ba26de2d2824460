"""Ranks plain documents. It knows nothing of skills."""
