"""Benchmarks of the pool methods, and the scripts that fit the default."""
