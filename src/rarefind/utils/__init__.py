"""General utilities: arrays, column names, size limits, threads, progress bars and redaction."""
