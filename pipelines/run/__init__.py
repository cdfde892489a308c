"""A run: its life, its steps, and how it ended."""
