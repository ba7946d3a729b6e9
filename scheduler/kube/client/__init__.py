"""Requests to the API server: sending, throttling and retrying them."""
