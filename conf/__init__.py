"""Example contracts and the Spark settings."""
