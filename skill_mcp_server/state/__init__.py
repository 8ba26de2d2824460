"""Keeps what belongs to the user and outlasts a process: workspaces, jobs, transcripts, proposals and records."""
