"""Ranks plain documents by their words and, with a model, by their meaning. It knows nothing of skills."""
