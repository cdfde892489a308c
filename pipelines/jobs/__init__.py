"""The entry points for spark-submit."""
