"""What belongs to the user and outlasts a process: workspaces and jobs."""
