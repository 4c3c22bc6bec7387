"""Readers that convert files, directories and databases to tables of items."""
