"""The scheduling cycle: choosing a node for one pod or one plan, and reserving it."""
