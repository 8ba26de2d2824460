"""Adds, saves, updates, removes and restores the skills of the library.

A change is first staged as a proposal, with the files, facts and diff that a person sees. `deciding` applies it.
"""
