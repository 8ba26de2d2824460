"""Carries out one run of a skill's code, from its plan to the account of what it did."""
