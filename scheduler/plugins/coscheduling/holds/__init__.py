"""Room that is held for a gang, and the filter that keeps other pods out of it."""
