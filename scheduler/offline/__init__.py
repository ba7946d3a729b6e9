"""Runs the engine without an API server, on objects in memory and in virtual time."""
