"""Runs plugins' controllers under kopf."""
