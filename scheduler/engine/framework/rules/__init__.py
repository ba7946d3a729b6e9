"""Rules: per-node filters and scores with `@depends_on`, whose answers are cached by input."""
