"""Detects Reservations whose node no longer has room for them, and says why."""
