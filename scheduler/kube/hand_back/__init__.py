"""Moves pending pods to another scheduler, by having their controllers replace them."""
