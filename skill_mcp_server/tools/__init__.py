"""One module for each family of tools: description, arguments and handler together."""
