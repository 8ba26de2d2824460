"""Measures this server beside the smallest one that the SDK allows. See docs/performance.md."""
