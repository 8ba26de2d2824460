"""Serves Streamable HTTP, SSE and file transfer on one port, behind one gate."""
