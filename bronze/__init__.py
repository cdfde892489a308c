"""Finding, identifying, reading and typing deliveries."""
