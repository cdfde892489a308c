"""Writing each row to silver or to quarantine."""
