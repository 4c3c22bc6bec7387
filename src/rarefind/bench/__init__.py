"""Benchmarks, baselines, ablations and parameter fitting. Only the entry point imports them."""
