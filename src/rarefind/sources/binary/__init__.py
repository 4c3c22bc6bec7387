"""Readers for Parquet, Arrow, databases, workbooks and NumPy arrays."""
