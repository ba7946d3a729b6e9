"""Runs the `prefetch` hook in the background, so that only the pods that need an answer wait."""
