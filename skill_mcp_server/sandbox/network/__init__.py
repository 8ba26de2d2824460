"""Is the only way out of a sandbox that lacks the whole network: a proxy that lets granted hosts through."""
