"""The only code that knows which engine runs a job."""
