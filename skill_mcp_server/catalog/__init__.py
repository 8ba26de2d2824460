"""Sources to an immutable snapshot of skills, kept current."""
