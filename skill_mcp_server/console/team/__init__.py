"""Serves the console over HTTP, where each person signs in with their token or through the issuer."""
