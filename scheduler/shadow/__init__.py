"""`berth shadow`: repeats another scheduler's decisions on the dry run, and compares them."""
