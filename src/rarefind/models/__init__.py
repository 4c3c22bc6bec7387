"""Classifiers and density models that take and return arrays."""
