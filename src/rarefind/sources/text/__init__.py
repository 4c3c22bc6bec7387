"""Parsers for rows and passages in text files and streams."""
