"""What a lake remembers of erased subjects: enough to know their values again, and not the values."""
