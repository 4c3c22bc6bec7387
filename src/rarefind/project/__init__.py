"""Persistent projects: the annotation database, and the labelling loop that all front ends use."""
