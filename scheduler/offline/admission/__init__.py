"""Imitates what the API server and the controllers do to objects before a scheduler sees them."""
