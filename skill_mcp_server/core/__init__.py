"""Holds what every layer needs: values, errors, limits, text, files, and the path guard."""
