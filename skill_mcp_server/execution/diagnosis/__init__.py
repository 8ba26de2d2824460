"""Finds what a run lacked, by its proxy's record and from its output, and says what would mend it."""
