"""What belongs to the user and outlasts a process: workspaces, jobs, transcripts and usage records."""
