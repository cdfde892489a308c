"""Input gates, which judge totals before anything is written."""
