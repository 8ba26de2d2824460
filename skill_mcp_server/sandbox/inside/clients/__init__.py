"""Holds what a run's Python and Node load first, so that their HTTP clients use the proxy."""
