"""Implements `berth shadow`, which repeats another scheduler's decisions and compares them."""
