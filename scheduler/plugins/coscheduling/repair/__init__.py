"""Looks after a gang that runs: room for lost members, and no half-dead gangs."""
