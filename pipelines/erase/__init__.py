"""`sluice erase`."""
