"""Code that runs in or just before the sandbox. It imports only the standard library, and little of that."""
