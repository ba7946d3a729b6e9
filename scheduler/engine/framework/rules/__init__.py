"""Per-node filters and scores with `@depends_on`, which are called once for each input."""
