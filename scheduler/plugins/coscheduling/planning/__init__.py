"""Finding nodes for a whole gang, and making room when there are none."""
