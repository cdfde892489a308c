"""Exact conversion of values: a value either fits its type, or is kept as text."""
