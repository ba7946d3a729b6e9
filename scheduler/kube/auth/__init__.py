"""Loads and renews the credentials for the API server."""
