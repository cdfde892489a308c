"""Status, alerts and lineage."""
