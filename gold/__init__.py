"""Aggregating, reconciling, publishing and reading back."""
