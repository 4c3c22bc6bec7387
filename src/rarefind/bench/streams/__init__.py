"""Simulations and benchmarks of streams and video."""
