"""Lists and watches, which keep the scheduler's cache current."""
