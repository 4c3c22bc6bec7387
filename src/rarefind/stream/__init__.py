"""Stream-based active learning: each item is queried or skipped on arrival."""
