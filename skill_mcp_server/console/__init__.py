"""Is the face that a browser sees: a few pages, on a loopback port or on a team's server."""
