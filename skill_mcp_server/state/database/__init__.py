"""Keeps what several servers must agree on, in SQLite or in PostgreSQL, through the same SQL."""
