"""Giving each row `is_valid`, `reason` and `reasons`."""
