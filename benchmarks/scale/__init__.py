"""How Berth behaves on large clusters and over time."""
