"""Is the face that a browser sees: a few pages on a loopback port, for the person at this computer."""
