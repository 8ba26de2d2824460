"""Holds what a call produces, and the page that it has to fit."""
