"""Plugins as the engine sees them: profiles, their hooks, and the work that runs beside cycles."""
