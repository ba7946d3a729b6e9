"""Sends, throttles and retries requests to the API server."""
