"""Dynamic resource allocation: the devices that pods claim."""
