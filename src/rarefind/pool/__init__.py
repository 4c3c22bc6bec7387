"""Pool-based active learners, which select queries from a fixed set of items."""
