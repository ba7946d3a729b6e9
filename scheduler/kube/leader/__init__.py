"""Leader election, and the fence that stops a former leader's writes."""
