"""The scheduling cycle of an owner, and of a Reservation's own stand-in."""
