"""Holds what a run's Python and Node load first, so that they find the proxy, the packages and a browser."""
