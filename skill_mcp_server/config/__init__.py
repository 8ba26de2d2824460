"""Holds the settings, the file that stores them, and the commands that repeat them."""
