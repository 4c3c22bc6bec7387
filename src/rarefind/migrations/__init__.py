"""Conversions of files that earlier releases saved to the current format."""
